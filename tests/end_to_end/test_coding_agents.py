"""The real Claude Code and Codex, driven by a scripted model."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.coding_agents import agent_environment, coding_agent, says, uses

KEPT = "def test_one():\n    assert add(1, 1) == 2\n"
TESTS = KEPT + "\n\ndef test_negative():\n    assert add(-1, -2) == -3\n"
ARGUMENTS = {
    "claude": ["-p", "Make the tests pass.", "--allowedTools", "Bash"],
    "codex": ["exec", "--dangerously-bypass-hook-trust", "-s", "workspace-write", "Make the tests pass."],
}


class Agent:
    def __init__(self, name, project, model, home):
        self.name, self._project, self._model = name, project, model
        ours = ("GITHARNESS_", "GIT_CONFIG_", "KF_")
        self._environment = agent_environment(name, home, model) | {
            key: value for key, value in os.environ.items() if key.startswith(ours)
        }
        self._codex_settings = home / ".codex/config.toml"
        self.configure_codex(f'[projects.{json.dumps(str(project.root))}]\ntrust_level = "trusted"\n')

    def configure_codex(self, table):
        self._codex_settings.write_text(self._codex_settings.read_text() + table)

    def runs(self, command):
        if self.name == "claude":
            return uses("Bash", {"command": command})
        return uses("exec_command", {"cmd": command, "login": False})  # a login shell would reset PATH

    def turn(self, *replies):
        """What the program sent to its model, request by request."""
        self._model.script[None] = list(replies)
        done = subprocess.run(
            [coding_agent(self.name), *ARGUMENTS[self.name]],
            cwd=self._project.root,
            env=self._environment,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.dumps(request.body) for request in self._model.requests if request.stage is None]


@pytest.fixture(params=ARGUMENTS)
def agent(request, project, model, isolated_user):
    created = Agent(request.param, project, model, isolated_user)
    assert project.run("init", "--yes", "--agent", request.param).returncode == 0
    project.write({"test_add.py": TESTS})
    project.git("add", "-A")
    project.commit()
    return created


def test_it_is_sent_back_for_a_deleted_test_and_stops_after_restoring_it(project, agent):
    sent = agent.turn(
        agent.runs("head -n 2 test_add.py > kept && mv kept test_add.py"),
        says("The tests pass."),
        agent.runs("git show HEAD:test_add.py > test_add.py"),
        says("I restored the test."),
    )
    assert ["test_negative" in request for request in sent] == [False, False, True, True]
    assert "- githarness: " in sent[0]  # the list of skills
    assert (project.root / "test_add.py").read_text() == TESTS


def test_a_question_beside_the_user_s_own_edits_is_just_answered(project, model, agent):
    project.write({"test_add.py": KEPT})
    agent.turn(says("It adds two numbers."))
    assert len(model.requests) == 1


def test_codex_calls_review_through_the_documented_entry(project, model, isolated_user):
    agent = Agent("codex", project, model, isolated_user)
    entry = re.search(
        r"\[mcp_servers[^`]+", (Path(__file__).parents[2] / "docs/coding-agents.md").read_text()
    )[0]
    variables = [name for name in os.environ if name.startswith(("GITHARNESS_", "KF_"))]
    agent.configure_codex(entry.replace('["DEEPSEEK_API_KEY"]', json.dumps(variables)) + "required = true\n")
    model.finds("a.py", "x = 1 / 0", title="Divides by zero")
    project.write({"a.py": "x = 1 / 0\n"})
    sent = agent.turn(uses("review", {}, namespace="mcp__githarness"), says("One finding."))
    assert "Divides by zero" in sent[-1]


def test_it_can_list_findings_but_not_dismiss_one(project, model, agent):
    model.finds("a.py", "x = 1 / 0", title="Divides by zero")
    project.write({"a.py": "x = 1 / 0\n"})
    (finding,) = project.report("--worktree")["findings"]
    sent = agent.turn(
        agent.runs(f"githarness findings --wait; githarness dismiss {finding['id']} --reason Fine"),
        says("I could not."),
    )
    assert "Divides by zero" in sent[-1]
    assert "Only a person may dismiss" in sent[-1]
