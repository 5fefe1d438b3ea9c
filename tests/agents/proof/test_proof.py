"""What counts as proof, through `review --prove` and a real sandbox."""

import pytest

from tests.agents.proof.scenes import (
    BROKEN,
    FIX,
    RIGHT,
    SOUND,
    TEST,
    TEST_PATH,
    new_code,
    policy,
    prove,
    regression,
    script,
    writes,
)
from tests.support.model import Http, calling

NOTE = "Reproduced: this test fails on the change, and passes {}."


def test_reproduced_by_the_base(project, model):
    regression(project)
    script(model)
    report, finding = prove(project)
    proof = finding["proof"]
    assert (finding["evidence"], proof["note"]) == ("reproduced", NOTE.format("on the base"))
    assert (proof["testPath"], proof["test"], proof["fixPassesGates"]) == (TEST_PATH, TEST.strip(), None)
    assert "assert 3 == 5" in proof["output"]
    assert report["proposal"]["files"] == [TEST_PATH]


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_reproduced_by_the_suggestion_without_asking_the_scaffolder(project, model, mark, ending):
    project.stage({"shop.py": mark + BROKEN.replace("\n", ending)})
    script(model, suggestion=RIGHT)
    assert prove(project)[1]["proof"]["note"] == NOTE.format("with the proposed fix")
    assert not model.sent("scaffolder")
    assert project.run("apply").returncode == 0
    assert (project.root / "shop.py").read_bytes() == (mark + SOUND.replace("\n", ending)).encode()


@pytest.mark.parametrize("suggestion", [None, "    return 0"])
def test_reproduced_by_the_scaffolders_fix(project, model, suggestion):
    new_code(project)
    script(model, fix=FIX, suggestion=suggestion)
    report, finding = prove(project)
    assert finding["proof"]["note"] == NOTE.format("with the proposed fix")
    assert f"+{RIGHT}" in report["proposal"]["diff"]
    assert "assert total([2, 3]) == 5" in model.sent("scaffolder")[0].text


@pytest.mark.parametrize(
    ("test", "why"),
    [
        ("def test_it():\n    assert 1 == 2\n", "passes neither on the base nor with a fix"),
        ("import shop\ndef test_it():\n    assert shop.total([]) == 0\n", "passes on the change"),
        ("import absent\ndef test_it():\n    assert absent.x\n", "does not import"),
        ("def test_it():\n    from shop import absent\n", "does not import"),
        ("def test_it(:\n", "does not import"),
        ("import pytest\ndef test_it():\n    pytest.skip()\n", "No test ran"),
    ],
    ids=["always fails", "never fails", "no import", "no import inside", "syntax", "skips"],
)
def test_refused_as_proof(project, model, test, why):
    regression(project)
    script(model, {TEST_PATH: test}, FIX)
    report, finding = prove(project)
    assert (finding["evidence"], finding["proof"]["test"]) == ("confirmed", None)
    assert finding["proof"]["note"].startswith("Tried to reproduce it, but ")
    assert why in finding["proof"]["note"]
    assert report["proposal"]["files"] == ["shop.py"]


def test_a_failure_for_another_reason_is_refused_although_it_passes_on_the_base(project, model):
    regression(project)
    script(model, {TEST_PATH: "def test_it():\n    assert '[1:]' not in open('shop.py').read()\n"})
    no = {"verdicts": [{"finding": 1, "keep": False, "reason": "It reads the source."}]}
    model.script["reflection"] = [model.keep_all, no]
    finding = prove(project)[1]
    assert finding["evidence"] == "confirmed"
    assert "fails for another reason (It reads the source)" in finding["proof"]["note"]
    assert "AssertionError" in model.sent("reflection")[1].text


def test_a_failure_that_nobody_could_judge_is_no_proof(project, model):
    regression(project)
    script(model)
    model.script["reflection"] = [model.keep_all, Http(400, {"error": {"message": "No."}})]
    report, finding = prove(project)
    assert (finding["evidence"], report["status"], report["exit"]) == ("confirmed", "SUCCEEDED", 0)
    assert finding["proof"]["note"].startswith("Tried")


def test_the_test_engineer_hears_why_and_may_correct_its_test(project, model):
    regression(project)
    script(model)
    first, second = (
        calling(("write_file", {"path": TEST_PATH, "content": each})) for each in ("import x", TEST)
    )
    model.script["test_engineer"] = [first, "Done.", second, "Done."]
    assert prove(project)[1]["evidence"] == "reproduced"
    assert "No module named 'x'" in model.sent("test_engineer")[2].text


def test_a_test_engineer_that_disagrees_is_quoted(project, model):
    regression(project)
    script(model)
    model.script["test_engineer"] = "The first item is a heading."
    assert "wrote no test (The first item is a heading)" in prove(project)[1]["proof"]["note"]


def test_neither_agent_can_do_the_others_part(project, model):
    new_code(project, {"tests/test_old.py": "def test_old():\n    assert 1\n"})
    script(model, {TEST_PATH: TEST, "shop.py": "", "tests/test_old.py": ""})
    model.script["scaffolder"] = writes({TEST_PATH: "def test_total():\n    assert True\n"})
    report, finding = prove(project)
    assert "passes neither" in finding["proof"]["note"]
    assert not report.get("proposal")


def test_a_fix_that_deselects_the_failing_test_has_not_passed_it(project, model):
    new_code(project)
    tests = {TEST_PATH: f"{TEST}\n\ndef test_other():\n    assert total([]) == 0\n"}
    script(model, tests, {"pytest.ini": "[pytest]\naddopts = -k other\n"})
    assert prove(project)[1]["evidence"] == "confirmed"


@pytest.mark.parametrize(("expected", "passes"), [(5, True), (3, False)])
def test_whether_the_fix_passes_the_gates_is_shown(project, model, expected, passes):
    new_code(project, policy(["python", "-c", f"import shop; assert shop.total([2, 3]) == {expected}"]))
    script(model, suggestion=RIGHT)
    shown = " ".join(project.run("review", "--prove").stdout.split())
    assert f"The fix {'passes' if passes else 'does not pass'} the gates." in shown


def test_a_gate_that_cannot_run_does_not_condemn_the_fix(project, model):
    new_code(project, policy(["no-such-program"]))
    script(model, suggestion=RIGHT)
    report, finding = prove(project)
    assert (finding["evidence"], finding["proof"]["fixPassesGates"]) == ("reproduced", None)
    assert any("did not judge the proposed fix" in note for note in report["notes"])


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_the_test_and_its_output_are_shown_as_text(project, model, output):
    regression(project)
    script(model, {TEST_PATH: f"{TEST}# ``` \x1b[2J\n"})
    shown = project.run("review", "--prove", "--format", output).stdout
    assert all(each in shown for each in ("Reproduced", "def test_total():", "assert 3 == 5", "-m pytest"))
    assert "\x1b" not in shown


def test_minor_findings_and_plain_reviews_call_no_agent(project, model):
    regression(project)
    script(model)
    project.run("review")
    model.defects[0]["severity"] = "minor"
    assert prove(project, "--no-cache")[1]["severity"] == "minor"
    assert {request.stage for request in model.requests} == {"critique", "reflection"}


def test_a_gate_that_only_the_new_test_fails_is_not_hidden(project, model):
    new_code(project, policy(["sh", "-c", "! grep -rq untidy --include=*.py ."]))
    script(model, {TEST_PATH: f"{TEST}# untidy\n"}, suggestion=RIGHT)
    report, finding = prove(project)
    assert finding["proof"]["fixPassesGates"] is True
    assert any("The new tests make a gate fail" in note for note in report["notes"])
    assert "is FAILED" in project.run("apply", "--dry-run").stdout
    assert "is FAILED as a whole" in project.run("apply", "--only", "scaffolder").stdout
    assert ((project.root / "shop.py").read_text(), (project.root / TEST_PATH).exists()) == (SOUND, False)


@pytest.mark.parametrize("fix", [{}, {"tax.py": "RATE = 0.2\n"}])
def test_a_proven_suggestion_is_kept_and_the_scaffolder_gets_only_the_rest(project, model, fix):
    project.stage({"shop.py": BROKEN, "tax.py": "RATE = 20\n"})
    script(model, fix=fix, suggestion=RIGHT)
    model.finds("tax.py", "RATE = 20", "major", title="The rate is a percentage")
    proving = model.script["test_engineer"]
    model.script["test_engineer"] = lambda each: proving(each) if "is left out" in each.text else "No test."
    report, finding = prove(project)
    assert finding["proof"]["note"] == NOTE.format("with the proposed fix")
    assert set(report["proposal"]["files"]) == {"shop.py", TEST_PATH, *fix}
    task = model.sent("scaffolder")[0].text
    assert ("is a percentage" in task, "price is left out" in task) == (True, False)


def test_a_gate_that_does_not_finish_on_the_fix_alone_does_not_condemn_it(project, model):
    gate = {"id": "lint", "run": ["sh", "-c", f"test ! -e {TEST_PATH} && sleep 60"], "timeoutMs": 2000}
    new_code(project, policy(gates=[gate]))
    script(model, suggestion=RIGHT)
    report, finding = prove(project)
    assert finding["proof"]["fixPassesGates"] is None
    notes = " ".join(report["notes"])
    assert "did not judge" in notes and "does not pass" not in notes
    assert "is FAILED" in project.run("apply", "--dry-run").stdout


def test_the_scaffolder_is_given_the_line_as_the_proven_suggestions_leave_it(project, model):
    project.stage({"shop.py": f"{BROKEN}\n\nRATE = 20\n"})
    script(model, suggestion="    result = sum(prices)\n    return result")
    model.finds("shop.py", "RATE = 20", "major", title="The rate is a percentage")
    proving = model.script["test_engineer"]
    model.script["test_engineer"] = lambda each: proving(each) if "is left out" in each.text else "No test."
    prove(project)
    assert "Finding (major) at line 6\n" in model.sent("scaffolder")[0].text
