"""Fixtures and helpers for scenarios that run on any host."""

import re
import shutil
from contextlib import chdir

import pytest
from click.testing import CliRunner

from githarness.cli import cli
from githarness.report.model import EXIT_CODES
from tests.support.gitea import running_gitea
from tests.support.gitlab import GitLab


@pytest.fixture(scope="session")
def gitea():
    if not shutil.which("gitea"):
        pytest.skip("gitea is not installed")
    with running_gitea() as server:
        yield server


@pytest.fixture
def gitlab(tmp_path):
    with GitLab(tmp_path / "gitlab") as project:
        yield project
    assert project.violations == []


def run_job(job, *arguments, env=None):
    checkout, variables = job
    with chdir(checkout.root):
        return CliRunner().invoke(cli, ["pr", *arguments], env=variables | (env or {}))


def expect(status, pull, *arguments, comment=None, env=None):
    result = run_job(pull.job(comment), *arguments, env=env)
    assert result.exit_code == EXIT_CODES[status], result.output
    return result.output


def summary(pull):
    (comment,) = [seen for seen in pull.general() if seen.body.startswith("<!-- githarness:summary ")]
    assert comment.author == "bot"
    return comment


def finding_id(thread):
    return re.search(r"dismiss ([0-9a-f]{8})", thread.body)[1]
