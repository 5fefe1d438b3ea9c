"""GitHub on loopback, and an Actions runner for it. A conftest imports the fixtures it needs from here.

def test_something(github, runner):
    pull = github.open_pull({"pay.py": "..."})
    result = runner.job(pull).run("pr")
    assert result.outputs["status"] == "SUCCEEDED" and len(pull.issue_comments) == 1
"""

from tests.support.github.hub import BOT, READ_ONLY, WRITE, GitHub
from tests.support.github.runner import Job, Runner, github, runner

__all__ = ["BOT", "READ_ONLY", "WRITE", "GitHub", "Job", "Runner", "github", "runner"]
