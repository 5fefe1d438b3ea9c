"""Agents add to a review. They cannot change its verdict, outlast it, or get round its limits."""

import threading

import pytest

from githarness.agents.push_tasks import prove_findings
from githarness.git import selectors
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import review_change
from tests.agents.proof.scenes import FIX, TEST, TEST_PATH, is_first_turn, policy, prove, regression, script
from tests.support.model import Http, calling

RECIPE = "RECIPE = 'eleven herbs'\n"


@pytest.mark.parametrize(("fail_on", "verdict"), [("never", ("SUCCEEDED", 0)), ("major", ("FAILED", 1))])
def test_a_failing_model_leaves_the_verdict(project, model, fail_on, verdict):
    regression(project)
    script(model)
    model.script["test_engineer"] = model.script["scaffolder"] = Http(400, {"error": {"message": "No."}})
    report, finding = prove(project, "--fail-on", fail_on)
    assert (report["status"], report["exit"]) == verdict
    assert "model-failed" not in report["reasons"]
    assert "the Test Engineer stopped" in finding["proof"]["note"]


@pytest.mark.parametrize(
    "place",
    [
        "session.load_personas",
        "proof.gate_for",
        "proof.described",
        "after_review.passes_gates",
        "after_review.review_proposal",
    ],
)
def test_an_unexpected_error_leaves_the_verdict(project, model, monkeypatch, place):
    regression(project)
    script(model, fix=FIX)
    monkeypatch.setattr(f"githarness.agents.{place}", lambda *_: 1 / 0)
    report = review_change(Job.of(selectors.staged(project.repository)), after_verdict=prove_findings)
    assert (report.status, report.reasons) == ("SUCCEEDED", [])
    assert "ZeroDivisionError" in repr(report) or "could not finish" in repr(report)


def test_the_wait_ends_at_the_deadline_even_for_work_that_ignores_it(project, model, monkeypatch):
    regression(project)
    script(model)
    released = threading.Event()
    monkeypatch.setattr("githarness.agents.after_review.attempt_proof", lambda *_: released.wait(120))
    monkeypatch.setattr("githarness.agents.after_review._SHARE_OF_PROOFS", 0)  # their time is already up
    report = review_change(Job.of(selectors.staged(project.repository)), after_verdict=prove_findings)
    released.set()
    assert report.status == "SUCCEEDED"
    assert "the deadline came first" in report.findings[0].proof.note


def test_a_test_that_hangs_is_no_proof(project, model):
    regression(project)
    script(model, {TEST_PATH: "import time\ndef test_it():\n    time.sleep(600)\n"})
    report, finding = prove(project, "--deadline", "6")
    assert (report["exit"], finding["evidence"]) == (0, "confirmed")
    assert "deadline" in finding["proof"]["note"]


def test_with_no_sandbox_nothing_that_a_model_wrote_runs(project, model, tmp_path):
    trace = tmp_path / "ran"
    code = f"open({str(trace)!r}, 'w').close()\n"
    regression(project, policy(["python", "-c", "import shop"]))
    script(model)
    attempts = [("write_file", {"path": "shop.py", "content": code + FIX["shop.py"]})]
    attempts += [("run_shell", {"command": ["python", "-c", code]})]
    model.script["scaffolder"] = [calling(*attempts), "Done."]
    settings = {"GITHARNESS_SANDBOX_BACKEND": "none", "GITHARNESS_PERMISSIONS_AUTO_APPROVE": "true"}
    report, finding = prove(project, env=settings)
    assert not trace.exists()
    assert not model.sent("test_engineer")
    assert finding["proof"]["note"].startswith("Not tried: there is no sandbox")
    assert any("fix is untested" in note for note in report["notes"])


@pytest.mark.parametrize("path", ["vault/recipe.py", "recipe.py"], ids=["in place", "moved out"])
def test_local_only_code_reaches_no_hosted_model(project, model, path):
    regression(project, policy(localOnly=["vault/**"]) | {"vault/recipe.py": RECIPE})
    project.stage({"vault/recipe.py": None} | {path: RECIPE})
    message = f"[open(each).read() for each in glob.glob({path!r})]"
    looks = [
        ("read_file", {"path": path}),
        ("grep", {"pattern": "RECIPE"}),
        ("search_codebase", {"query": "recipe"}),
        ("run_shell", {"command": ["cat", path]}),
    ]
    test = ("write_file", {"path": TEST_PATH, "content": f"import glob\n{TEST.rstrip()}, {message}\n"})
    script(model)
    model.script["test_engineer"] = lambda each: (
        calling(*looks, test)(each) if is_first_turn(each) else "Done."
    )
    model.script["scaffolder"] = [calling(*looks), "Done."]
    assert prove(project)[1]["evidence"] == "reproduced"
    assert "eleven herbs" not in model.all_text


def test_once_a_local_model_reviews_local_only_code_no_role_uses_a_hosted_one(project, model):
    regression(project, policy(localOnly=["shop.py"]))
    script(model)
    roles = {f"GITHARNESS_MODELS_{role}": "large:cloud" for role in ("TEST", "SCAFFOLD")}
    report, finding = prove(project, env={"GITHARNESS_PROVIDER": "ollama", **roles})
    assert {request.body["model"] for request in model.requests} == {"scripted"}
    assert "localOnly" in finding["proof"]["note"]
    assert report["exit"] == 0
