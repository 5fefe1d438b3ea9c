import json
import signal
import socket
import subprocess
import sys
import threading

import pytest

from tests.support.credentials import aws_key

BUG = "return total / 0"


@pytest.fixture
def staged(project, model):
    model.finds("mean.py", BUG)
    project.stage({"mean.py": f"{BUG}\n"})
    return project


def adopt(project, **review):
    project.write({"quality-gates.json": json.dumps({"review": review})})
    project.git("add", "quality-gates.json")
    project.git("commit", "-qm", "Policy", "quality-gates.json")


def test_model_findings_warn_by_default_and_block_on_request(staged):
    assert staged.run("hook", "pre-commit").returncode == 0
    assert staged.run("review", "--fail-on", "major").returncode == 1
    staged.write({"githarness.toml": "[hooks]\nblock_on_critical = true\n"})
    assert staged.run("hook", "pre-commit").returncode == 1


def test_a_flag_cannot_loosen_what_the_policy_states(staged):
    adopt(staged, blockOn={"commit": "critical"})
    report = staged.report("--fail-on", "never")
    assert report["exit"] == 1
    assert "cannot loosen" in report["notes"][0]


def test_without_a_model_the_checks_decide_and_say_so(project):
    project.stage({"mean.py": f"{BUG}\n"})
    result = project.run("review")
    assert result.returncode == 0
    assert "not reviewed by a model" in result.stdout
    assert "DEEPSEEK_API_KEY" in result.stdout
    project.stage({"keys.py": f'KEY = "{aws_key()}"\n'})
    assert project.run("hook", "pre-commit", env={"GITHARNESS_SKIP": "model"}).returncode == 1


def test_offline_the_hook_warns_unless_the_policy_requires_a_model(staged):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"GITHARNESS_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}
        result = staged.run("hook", "pre-commit", env=env)
        assert (result.returncode, "not reviewed" in result.stdout) == (0, True)
        assert staged.run("review", env=env).returncode == 3
        adopt(staged, requireModel=True)
        assert staged.run("hook", "pre-commit", env=env).returncode == 3
    assert staged.run("hook", "pre-commit", env={"GITHARNESS_SKIP": "model"}).returncode == 3


def test_the_token_ceiling_stops_the_review(staged, model):
    report = staged.report(env={"GITHARNESS_COST_PER_TASK_TOKENS": "100"})
    assert (report["exit"], report["reasons"], model.requests) == (3, ["budget-spent"], [])


def test_a_dry_run_shows_the_request_and_sends_nothing(staged, model):
    result = staged.run("review", "--dry-run")
    assert all(text in result.stdout for text in (f"1+{BUG}", model.url, "price unknown"))
    assert (result.returncode, model.requests) == (0, [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_cancels(staged, model):
    asked, released = threading.Event(), threading.Event()
    model.script["critique"] = lambda _: (asked.set(), released.wait(60), "")[2]
    process = subprocess.Popen(
        [sys.executable, "-m", "githarness", "review"],
        cwd=staged.root,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    released.set()
