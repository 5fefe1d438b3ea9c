"""Ways round a guard: another name, another run, another spelling, or the judge itself."""

import sys

import pytest

from githarness.agents.permissions import gate_files
from githarness.git import selectors
from githarness.policy.model import Gate
from tests.agents.driving import (
    BUGGY,
    CHECK,
    attempt,
    content,
    policy,
    python,
    read,
    run,
    sandboxed,
    shell,
    write,
)
from tests.support.credentials import github_token
from tests.support.model import calling

RATES = "def add_fee():\n    return 7319\n"


def test_a_file_moved_out_of_a_local_only_folder_stays_hidden(project, model):
    project.commit(policy(localOnly=["billing/"]) | {"billing/rates.py": RATES})
    project.git("mv", "billing/rates.py", "rates.py")
    _, told = attempt(project, model, read("rates.py"), ("search_codebase", {"query": "add fee"}))
    assert "localOnly" in told[0]
    assert run(project, "--files", "rates.py")["reasons"] == ["model-missing"]
    calls_it = write("calc.py", "from rates import add_fee\n\nFEE = add_fee()\n")
    model.script["scaffolder"] = [calling(calls_it), "Done."]
    project.run("pipeline", "Charge a fee")
    assert model.sent("critique") and "7319" not in model.all_text


@pytest.mark.parametrize("privacy", [False, True])
def test_what_a_local_model_said_of_local_only_code_stays_local(project, model, privacy):
    project.commit(policy(localOnly=["billing/"]))
    project.write({"billing/rates.py": RATES})
    model.finds("billing/rates.py", "return 7319", scenario="7319 is too much.")
    model.script["optimizer"] = "7319 is too much."
    mixed = {"provider": "ollama", "models_context_window": 32000, "models_scaffold": "big:cloud"}
    run(project, agent="optimizer" if privacy else "supervisor", privacy=privacy, **mixed)
    assert model.requests
    run(project, "--resume", "last", "--feedback", "Fix those", **mixed)
    assert {each.body["model"] for each in model.requests} == {"scripted"}


@sandboxed
def test_commands_get_a_masked_copy_of_a_credential(project, model):
    token = github_token()
    project.commit({"conf.py": f'TOKEN = "{token}"\n'})
    reads = shell("cut", "-c", "14-", "conf.py"), shell("sh", "-c", "git show HEAD:conf.py | cut -c 14-")
    changes = shell("sh", "-c", "echo x >> conf.py"), shell("mv", "conf.py", "other.py")
    for _ in range(2):  # the second time from the cache
        report, told = attempt(project, model, *reads, *changes, python("import conf"))
        assert "ked-secret" in told[0] and "Discarded: conf.py" in told[2] and "code 0" in told[4]
        assert report["proposal"] is None and token[4:] not in model.all_text


@sandboxed
def test_a_failing_gate_cannot_print_a_credential(project, model):
    token = github_token()
    project.commit(policy(gates=[CHECK]) | {"conf.py": f'TOKEN = "{token}"\n'})
    report, _ = attempt(project, model, write("calc.py", f"import conf\nprint(conf.TOKEN[4:])\n{BUGGY}"))
    assert report["reasons"] == ["gate-failed"]
    assert "wrong sum" in model.all_text and token[4:] not in model.all_text


@sandboxed
def test_an_agent_cannot_rewrite_the_gate_that_judges_it(project, model):
    project.commit(policy(gates=[{"id": "unit", "run": ["sh", "check.sh"]}]) | {"check.sh": "exit 1\n"})
    report, told = attempt(project, model, write("check.sh", ""), shell("sh", "-c", "echo > check.sh"))
    assert "what a gate runs" in told[0] and report["reasons"] == ["proposal-rejected"]
    assert project.run("apply").returncode == 2 and content(project, "check.sh") == "exit 1\n"


def test_which_files_a_gate_is_made_of(project):
    project.commit(dict.fromkeys(["tests/run.sh", "tests/test_a.py", "check.py", "lint.js"], "\n"))
    change = selectors.worktree(project.repository)
    for command, cwd, expected in [
        (["./tests/run.sh"], ".", {"tests/run.sh"}),
        (["sh", "run.sh"], "tests", {"tests/run.sh"}),
        (["sh", "-c", "pytest tests/test_a.py && python 'check.py'"], ".", {"check.py"}),
        ([sys.executable, "-m", "pytest", "-m", "slow", "tests", "tests/test_a.py"], ".", {"pytest.py"}),
        (["ruff", "check", "calc.py"], ".", set()),
        (["eslint", "--config=lint.js", "."], ".", {"lint.js"}),
    ]:
        assert gate_files([Gate(id="unit", run=command, cwd=cwd)], change) == expected, command


def test_a_repository_cannot_widen_the_users_allowed_paths(project, model, isolated_user):
    own = isolated_user / "config/githarness/config.toml"
    own.parent.mkdir(parents=True)
    own.write_text('[permissions]\nallowed_paths = ["src", "mine"]\n')
    project.commit({"githarness.toml": '[permissions]\nallowed_paths = ["src", "theirs"]\n'})
    report, _ = attempt(project, model, write("src/a"), write("mine/a"), write("theirs/a"))
    assert report["proposal"]["files"] == ["src/a"]
    assert all(each in model.all_text for each in ("under: src, mine.", "under: src, theirs.", "QUESTIONS:"))
