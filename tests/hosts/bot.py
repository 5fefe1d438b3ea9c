"""What the black-box tests of `githarness pr` share."""

import json
import sys

from githarness.report.model import EXIT_CODES
from tests.support.github import BOT

BUG = "return total / count"
PAY = f"def average(total, count):\n    {BUG}\n"
FIXED = "def average(total, count):\n    return total / max(count, 1)\n"
NO_MODEL = dict.fromkeys(("GITHARNESS_API_KEY", "GITHARNESS_BASE_URL", "GITHARNESS_MODEL"), "")
PROTECTING = {"protectedPaths": ["deploy/**"]}


def policy(**keys):
    return {"quality-gates.json": json.dumps({"version": 1} | keys)}


def gate(code, name="unit"):
    return {"id": name, "run": [sys.executable, "-c", code], "on": ["pr"]}


def numbered(count, name="value"):
    return "".join(f"{name}_{number} = {number}\n" for number in range(1, count + 1))


def summary(pull):
    (comment,) = [each for each in pull.issue_comments if each["user"]["login"] == BOT]
    return comment


def shown(pull):
    """The summary without its hidden state."""
    return summary(pull)["body"].partition("-->")[2]


class Bot:
    def __init__(self, runner):
        self.runner = runner

    def expect(self, status, pull, *arguments, env=None, **event):
        """Run `githarness pr` in a new job, and check its status."""
        if "gates" in arguments:
            env = NO_MODEL
        result = self.runner.job(pull, **event).run("pr", *arguments, env=env)
        outcome = (result.returncode, result.outputs.get("status"))
        assert outcome == (EXIT_CODES[status], status), result.stdout + result.stderr
        return result

    def command(self, status, pull, login, text, **options):
        return self.expect(status, pull, event="issue_comment", comment=pull.comment(login, text), **options)
