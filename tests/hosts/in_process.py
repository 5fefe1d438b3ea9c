"""A pull request's runs inside the test's process, which is much quicker than a job for each."""

import pytest

from githarness.git import selectors
from githarness.hosts.github.api import GitHubApi
from githarness.hosts.github.host import GitHubHost
from githarness.hosts.review import Trigger, run_pull_request_review
from githarness.pipeline.job import Job
from tests.support.github import BOT
from tests.support.project import Project


@pytest.fixture
def review(github, tmp_path):
    clone = Project(tmp_path / "clone")

    def run(pull, **trigger):
        clone.git("fetch", "-q", str(tmp_path / "github/remote.git"), "main", f"refs/pull/{pull.number}/head")
        job = Job.of(selectors.branch(clone.repository, github.tip(), pull.head), trusts_clone=False)
        host = GitHubHost(GitHubApi(github.api_url, github.token(), github.full_name, BOT), pull.number)
        result = run_pull_request_review(job, host, Trigger(**trigger))
        assert result.posted, result.report.notes
        return result

    return run


def replies(pull):
    """What the bot answered, in threads and then in general comments, without the markers."""
    bodies = [comment["body"] for comment in pull.review_comments + pull.issue_comments]
    return [body.partition("\n")[2] for body in bodies if body.startswith("<!-- githarness:answer ")]
