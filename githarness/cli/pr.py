import os
import sys
from importlib.util import find_spec
from typing import get_args

import click

from githarness.cli.options import fail_on_option, no_model_option
from githarness.cli.ui.output import show
from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.hosts.ci import CiJob, Part
from githarness.report.model import EXIT_CODES


@click.command()
@click.option(
    "--part",
    type=click.Choice(get_args(Part)),
    default="review",
    show_default=True,
    help="The job: review the content, run the gates, or give the verdict on both.",
)
@no_model_option
@fail_on_option
def pr(part: Part, no_model: bool, fail_on: Threshold | None) -> None:
    """Review a pull request in GitHub Actions, GitLab CI, or Gitea or Forgejo Actions."""
    job = _current_job()
    if not job.has_work:
        click.echo("githarness: this comment holds no command for a pull request.")
        return
    result = job.run(part, no_model=no_model, fail_on=fail_on)
    show(result.report, "text" if result.posted else job.log_format)
    sys.exit(EXIT_CODES[result.report.status])


def _current_job() -> CiJob:
    """Tell the hosts apart by their standard variables. Gitea's and Forgejo's runners set GitHub's too."""
    if "true" in map(os.environ.get, ("GITEA_ACTIONS", "FORGEJO_ACTIONS")):
        from githarness.hosts.gitea.action import GiteaJob

        return GiteaJob()
    if os.environ.get("GITLAB_CI") == "true":
        if not find_spec("gitlab"):
            raise UsageError("python-gitlab is missing. Install githarness with its `gitlab` extra.")
        from githarness.hosts.gitlab.pipeline import GitLabJob

        return GitLabJob()
    from githarness.hosts.github.action import GitHubJob

    return GitHubJob()
