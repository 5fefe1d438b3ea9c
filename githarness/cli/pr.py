import sys
from typing import get_args

import click

from githarness.cli.ui.output import show
from githarness.findings import Threshold
from githarness.hosts.github.action import ActionEvent, Part, run_action
from githarness.report.model import EXIT_CODES


@click.command()
@click.option(
    "--part",
    type=click.Choice(get_args(Part)),
    default="review",
    show_default=True,
    help="The job: review the content, run the gates, or give the verdict on both.",
)
@click.option("--no-model", is_flag=True, help="Run only the built-in checks.")
@click.option(
    "--fail-on", type=click.Choice(get_args(Threshold)), help="Fail on findings of this severity or worse."
)
def pr(part: Part, no_model: bool, fail_on: Threshold | None) -> None:
    """Review a pull request in GitHub Actions. Reads the standard GITHUB_* variables."""
    event = ActionEvent.from_environment()
    if event.is_comment_without_command:
        click.echo("githarness: this comment holds no command for a pull request.")
        return
    report, posted = run_action(event, part, no_model=no_model, fail_on=fail_on)
    show(report, "text" if posted else "github")
    sys.exit(EXIT_CODES[report.status])
