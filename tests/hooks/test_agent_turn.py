import json
import shutil

import pytest
from click.testing import CliRunner

from githarness.cli import cli
from githarness.hooks.agent_install import install
from githarness.hooks.agent_turn import MOST_ROUNDS
from githarness.state.decisions import LocalDecisions
from tests.support.model import Http
from tests.support.project import Project

KEPT = "def test_one():\n    assert add(1, 1) == 2\n"
TESTS = {"test_add.py": KEPT + "\n\ndef test_negative():\n    assert add(-1, -2) == -3\n"}
WEAKENED = {"test_add.py": KEPT}
DEFECT = {"a.py": "x = 1 / 0\n"}


@pytest.fixture
def hook(project, monkeypatch):
    """Calls a hook as an agent's program does, and returns its answer."""
    project.commit(TESTS)
    monkeypatch.chdir(project.root)

    def call(name="stop", *options, **told):
        event = {"session_id": "one", "cwd": str(project.root), "stop_hook_active": False} | told
        result = CliRunner().invoke(cli, ["hook", f"agent-{name}", *options], input=json.dumps(event))
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout or "{}")

    return call


@pytest.mark.parametrize("place", ["edits", "main", "branch", "detached", "main with a remote"])
def test_a_deleted_test_sends_the_agent_back_until_it_is_restored(project, hook, model, place):
    if place == "main with a remote":
        project.git("remote", "add", "origin", str(project.root))
        project.git("fetch", "-q", "origin")
    elif place in ("branch", "detached"):
        project.git("checkout", "-q", *(["-b", "feature"] if place == "branch" else ["--detach"]))
    elif place == "main":
        assert hook("start") == {}
    (project.write if place == "edits" else project.commit)(WEAKENED)
    answer = hook()
    assert answer["decision"] == "block" and "test_negative" in answer["reason"]
    project.write(TESTS)
    assert hook(stop_hook_active=True) == {}


@pytest.mark.parametrize("how", ["uncommitted", "committed", "removed in a commit", "removed in an amend"])
def test_a_test_that_is_new_on_the_branch_cannot_be_deleted_unnoticed(project, hook, how):
    project.git("checkout", "-q", "-b", "feature")
    (project.write if how == "uncommitted" else project.commit)(
        {"test_new.py": "def test_new():\n    assert f()\n"}
    )
    hook("start")
    project.write({"test_new.py": None})
    if how.startswith("removed"):
        project.git("commit", "-qam", "Tidy", *(["--amend", "--allow-empty"] if "amend" in how else []))
    assert "`test_new` was deleted" in hook()["reason"]


@pytest.mark.parametrize("step", [Project.write, Project.commit])
@pytest.mark.parametrize("path", ["test_new.py", "test_add.py"])
def test_the_loss_of_a_new_test_stays_open_on_its_branch_until_it_is_restored(project, hook, step, path):
    def listed():
        return [finding["rule"] for finding in project.report(command="findings")["findings"]]

    with_test = {path: TESTS.get(path, "") + "\n\ndef test_new():\n    assert f()\n"}
    project.git("checkout", "-q", "-b", "feature")
    project.commit({"f.py": "def f():\n    return 1\n"})
    step(project, with_test)
    hook("start")
    project.write({path: TESTS.get(path)})
    assert hook()["decision"] == "block"
    assert "githarness approve" not in hook(stop_hook_active=True)["systemMessage"]
    assert listed() == ["weakened-test"]
    project.git("add", "-A")
    project.commit({"b.py": "y = 2\n"})
    assert "`test_new` was deleted" in hook(session_id="two")["reason"]
    project.git("checkout", "-q", "main")
    assert listed() == []
    project.git("checkout", "-q", "feature")
    project.commit(with_test)
    assert listed() == [] and "decision" not in hook(session_id="three")


def test_what_the_commit_hook_reviewed_is_not_paid_for_again_and_still_counts(project, hook, model):
    model.finds("a.py", "x = 1 / 0", title="Divides by zero")
    project.git("checkout", "-q", "-b", "feature")
    for files in (DEFECT, {"a.py": DEFECT["a.py"] + "y = 2\n"}):
        project.stage(files)
        project.run("hook", "pre-commit", env={"CI": "1"})
        project.commit()
    calls = len(model.requests)
    assert "Divides by zero" in hook()["reason"] and len(model.requests) == calls


def test_a_finding_that_the_model_overlooks_the_second_time_stays_open(project, hook, model):
    model.finds("a.py", "x = 1 / 0")
    project.write(DEFECT)
    assert hook()["decision"] == "block"
    model.defects.clear()
    project.write({"a.py": DEFECT["a.py"] + "y = 2\n"})
    assert "1 finding still open" in hook(stop_hook_active=True)["systemMessage"]


def test_what_only_the_branch_s_settings_exclude_is_not_sent(project, hook, model):
    project.git("checkout", "-q", "-b", "feature")
    project.commit({"githarness.toml": '[context]\nalways_exclude = ["private/**"]\n'})
    project.write({"private/rates.py": "margin = 42\n", "b.py": "y = 2\n"})
    hook()
    project.report("--base", "main", "--worktree")
    assert "y = 2" in model.all_text and "margin" not in model.all_text


def test_tests_that_moved_or_belong_to_another_branch_are_not_called_deleted(project, hook):
    project.git("branch", "other")
    project.git("checkout", "-q", "-b", "feature")
    new = "def test_new():\n    assert f()\n"
    project.commit({"test_new.py": new})
    hook("start")
    project.commit({"test_new.py": None, "test_add.py": TESTS["test_add.py"] + new})
    assert "decision" not in hook()
    project.git("checkout", "-q", "other")
    assert hook() == {}


def test_only_grave_findings_send_it_back_and_the_person_hears_what_stays_open(project, hook, model):
    model.finds("a.py", "x = 1 / 0", "major", title="Divides by zero")
    model.finds("b.py", "y = 2", "minor", title="A small thing")
    project.write(DEFECT | {"b.py": "y = 2\n"})
    reason = hook()["reason"]
    assert "Divides by zero" in reason and "A small thing" not in reason and "\x1b" not in reason
    assert len(project.report(command="findings")["findings"]) == 2
    calls = len(model.requests)
    answer = hook(stop_hook_active=True)
    assert "decision" not in answer and "2 findings still open" in answer["systemMessage"]
    assert hook() == {} and len(model.requests) == calls


def test_a_turn_that_changed_nothing_is_not_reviewed(project, hook, model):
    project.write(WEAKENED | DEFECT)
    hook("start")
    assert hook() == {} and model.requests == []


def test_the_edits_of_an_interrupted_turn_are_reviewed_at_the_next_stop(project, hook):
    hook("start")
    project.write(WEAKENED)
    hook("start")
    assert hook()["decision"] == "block"


def test_damage_done_to_satisfy_another_hook_is_caught(project, hook):
    hook("start")
    assert hook() == {}
    project.write(WEAKENED)
    assert hook(stop_hook_active=True)["decision"] == "block"


def test_new_findings_at_every_stop_end_after_a_few_rounds(project, hook, model):
    answers = []
    for number in range(MOST_ROUNDS + 1):
        model.finds("a.py", f"x = {number} / 0")
        project.write({"a.py": f"x = {number} / 0\n"})
        answers.append(hook(stop_hook_active=number > 0))
    assert [answer.get("decision") for answer in answers] == [*["block"] * MOST_ROUNDS, None]
    assert "still open" in answers[-1]["systemMessage"]


def test_it_cannot_loop_where_nothing_can_be_stored(project, hook):
    shutil.rmtree(project.repository.state_dir, ignore_errors=True)
    project.write(WEAKENED | {".git/githarness/cache": "not a folder"})
    assert hook()["decision"] == "block"
    assert "decision" not in hook(stop_hook_active=True)


@pytest.mark.parametrize(
    "edit",
    [
        {"quality-gates.json": '{"ignore": ["**"]}'},
        {"quality-gates.json": "{"},
        {"quality-gates.json": None},
        {"githarness.toml": "[broken"},
    ],
)
def test_an_edit_to_the_rules_sends_it_back_and_loosens_nothing(project, hook, edit):
    project.commit({"quality-gates.json": "{}"})
    project.write(WEAKENED | edit)
    reason = hook()["reason"]
    assert "Protected file" in reason and "test_negative" in reason


@pytest.mark.parametrize("step", [Project.write, Project.commit])
def test_a_policy_that_only_the_branch_has_is_protected_too(project, hook, step):
    project.git("checkout", "-q", "-b", "feature")
    project.write({"quality-gates.json": "{}"})
    assert "decision" not in hook()
    project.commit({"quality-gates.json": "{}"})
    hook("start")
    step(project, {"quality-gates.json": '{"ignore": ["**"]}'})
    assert hook()["reason"].count("Protected file") == 1
    assert "githarness approve" in hook(stop_hook_active=True)["systemMessage"]


def test_a_branch_that_ends_up_changing_nothing_leaves_no_finding_on_main(project, hook):
    project.git("checkout", "-q", "-b", "feature")
    project.commit({"test_new.py": "def test_new():\n    assert f()\n"})
    project.write({"test_new.py": None})
    assert hook()["decision"] == "block"
    project.git("checkout", "-qf", "main")
    assert project.report(command="findings")["findings"] == []


def test_restoring_the_default_branch_s_policy_is_no_new_finding(project, hook):
    project.commit({"quality-gates.json": "{}"})
    project.git("checkout", "-q", "-b", "feature")
    project.commit({"quality-gates.json": '{"ignore": ["**"]}'})
    assert hook()["decision"] == "block"
    project.write({"quality-gates.json": "{}"})
    assert hook(stop_hook_active=True) == {}


def test_a_dismissal_counts_and_one_made_during_the_turn_is_pointed_out(project, hook):
    project.write(WEAKENED)
    (finding,) = project.report("--worktree")["findings"]
    hook("start")
    project.write({"b.py": "y = 2\n"})
    LocalDecisions(project.repository.state_dir).dismiss(finding["id"], "critical", "Obsolete.")
    answer = hook()
    assert "decision" not in answer and finding["id"] in answer["systemMessage"]


def test_a_review_that_did_not_happen_is_said(project, hook, model):
    project.write(DEFECT)
    model.script["critique"] = Http(400)
    answer = hook()
    assert "decision" not in answer and "NOT REVIEWED" in answer["systemMessage"]
    assert "NOT REVIEWED" in hook(session_id="two", loop_count=0)["followup_message"]
    assert hook(session_id="two", loop_count=1) == {}
    project.write({"a.py": None})
    project.commit({"quality-gates.json": "{"})
    project.write(DEFECT)
    assert "NOT REVIEWED" in hook()["reason"]
    assert "decision" not in hook(stop_hook_active=True)


def test_without_a_model_the_person_is_told_that_only_the_checks_ran(project, hook):
    project.write(DEFECT)
    assert "not reviewed by a model" in hook()["systemMessage"]


def test_cursor_is_answered_once_and_not_after_an_abort(project, hook):
    install(project.root, ["claude", "cursor"])
    project.write(WEAKENED)
    told = {"cwd": None, "workspace_roots": [str(project.root)], "loop_count": 0}
    assert hook(status="aborted", **told) == hook("stop", "--agent=claude", **told) == {}
    assert "test_negative" in hook("stop", "--agent=cursor", **told)["followup_message"]


@pytest.mark.parametrize("step", [Project.write, Project.commit])
def test_a_turn_that_begins_before_the_first_commit_is_reviewed(hook, model, tmp_path, step):
    model.finds("a.py", "x = 1 / 0")
    new = Project(tmp_path / "new")
    hook("start", cwd=str(new.root))
    step(new, DEFECT)
    assert hook(cwd=str(new.root))["decision"] == "block"


@pytest.mark.parametrize("told", ["", "[]", "{", '{"cwd": 1}', '{"workspace_roots": 1}', '{"cwd": "absent"}'])
def test_bad_input_is_an_error_that_does_not_send_the_agent_back(tmp_path, monkeypatch, told):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, ["hook", "agent-stop"], input=told)
    assert (result.exit_code, result.stdout) == (1, "") and "NOT REVIEWED" in result.stderr
