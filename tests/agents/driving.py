"""What the tests of agents share."""

import json
import sys

import pytest

from githarness.settings import load_settings
from githarness.workspace.sandbox import find_sandbox
from tests.support.model import calling

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
CHECK = {"id": "unit", "run": [sys.executable, "-c", "import calc; assert calc.add(2, 3) == 5, 'wrong sum'"]}

sandboxed = pytest.mark.skipif(
    not find_sandbox(load_settings(lambda _: None)), reason="no sandbox works here"
)


def write(path, content="text\n"):
    return "write_file", {"path": path, "content": content}


def edit(path, old, new):
    return "edit_file", {"path": path, "old": old, "new": new}


def read(path):
    return "read_file", {"path": path}


def shell(*command):
    return "run_shell", {"command": command}


def python(code):
    return shell(sys.executable, "-c", code)


FIX = calling(write("calc.py", FIXED))


def policy(**keys):
    return {"quality-gates.json": json.dumps(keys)}


def run(project, *arguments, agent="scaffolder", **settings):
    """`permissions_max_files=1` sets `permissions.max_files`."""
    env = {f"GITHARNESS_{key.upper()}": str(value) for key, value in settings.items()}
    task = [] if {"--resume", "--contract"} & set(arguments) else ["Fix add"]
    chosen = ["--agent", agent] if agent else []
    return project.report(*task, *chosen, *arguments, command="run", env=env)


def results(model, agent="scaffolder"):
    """What the tools told the agent, as of its last request."""
    return [each["content"] for each in model.sent(agent)[-1].body["messages"] if each["role"] == "tool"]


def attempt(project, model, *calls, agent="scaffolder", **settings):
    """Make the calls in one turn of an auto-approved run. Returns the report and each call's result."""
    model.script[agent] = [calling(*calls), "Done."]
    report = run(project, "--auto-approve", agent=agent, **settings)
    return report, results(model, agent)


def snapshot(project):
    """Every byte of the working tree and the index, and where HEAD is."""
    files = (each for each in project.root.rglob("*") if ".git" not in each.parts and each.is_file())
    contents = {each: each.read_bytes() for each in [*files, project.root / ".git/index"]}
    return contents, project.git("rev-parse", "HEAD")


def content(project, path="calc.py"):
    return (project.root / path).read_bytes().decode()


def events(project, report):
    record = project.root / ".git/githarness/runs" / f"{report['runId']}.jsonl"
    return [json.loads(line) for line in record.read_text().splitlines()]
