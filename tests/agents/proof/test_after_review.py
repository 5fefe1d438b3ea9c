"""The agents on a real `git push`."""

import threading

import pytest

from githarness.agents.push_tasks import assignments
from githarness.git import selectors
from githarness.pipeline.background import RunQueue
from githarness.pipeline.job import Job
from githarness.pipeline.run import running
from tests.agents.proof.scenes import (
    BROKEN,
    FIX,
    RIGHT,
    SOUND,
    TEST,
    TEST_PATH,
    is_first_turn,
    policy,
    script,
    writes,
)

AGENTS = {"test_engineer", "documenter", "optimizer"}
LOOP = "def total(prices):\n    result = 0\n    for price in prices:\n        result += price\n    return result\n"
PAGE, NEW_PAGE = "`total` calls sum.\n", "`total` adds the prices up.\n"


@pytest.fixture
def push(project, model, tmp_path):
    """Commit these files and push them through the hook, which in CI waits for the agents."""
    project.git("init", "-q", "--bare", str(tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    project.commit({"shop.py": SOUND, "guide.md": PAGE})
    project.git("push", "-q", "origin", "main")
    project.write({".git/hooks/pre-push": '#!/bin/sh\nexec githarness hook pre-push "$@"\n'})
    (project.root / ".git/hooks/pre-push").chmod(0o755)
    model.script["test_engineer"] = writes({TEST_PATH: TEST})
    model.script["documenter"] = writes({"guide.md": NEW_PAGE})
    model.script["optimizer"] = "Use sum."

    def push(files, **env):
        project.commit(files)
        before = state(project)
        result = project.execute("git", "push", "origin", "main", env={"CI": "true"} | env)
        assert state(project) == before
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    return push


def state(project):
    files = (path for path in project.root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in [*files, project.root / ".git/index"]}


def agents_called(model):
    return {request.stage for request in model.requests} - {"critique", "reflection"}


def test_agents_work_side_by_side_and_the_supervisor_reviews_their_proposal(project, model, push):
    meeting = threading.Barrier(len(AGENTS), timeout=30)

    def after_meeting(reply):
        def answer(request):
            if is_first_turn(request):
                meeting.wait()
            return reply(request) if callable(reply) else reply

        return answer

    model.script |= {name: after_meeting(model.script[name]) for name in AGENTS}
    model.finds("guide.md", NEW_PAGE.strip(), title="The page is vague")
    code, shown = push({"shop.py": LOOP})
    assert (code, meeting.broken) == (0, False)
    assert "Use sum." in shown
    assert "Critical in the proposal, guide.md:1: The page is vague" in shown
    applied = project.run("apply")
    assert applied.returncode == 0 and "is FAILED" in applied.stdout
    assert [(project.root / each).read_text() for each in (TEST_PATH, "guide.md")] == [TEST, NEW_PAGE]


def test_the_proposal_is_reviewed_with_the_dismissals_applied(project, model, push):
    model.finds("guide.md", NEW_PAGE.strip(), title="The page is vague")
    project.stage({"guide.md": NEW_PAGE})
    [finding] = project.report()["findings"]
    assert project.run("dismiss", finding["id"], "--reason=Clear enough").returncode == 0
    project.stage({"guide.md": PAGE})
    code, shown = push({"shop.py": LOOP})
    assert code == 0 and TEST_PATH in model.sent("critique")[-1].text
    assert "The page is vague" not in shown
    applied = project.run("apply")
    assert "+" + NEW_PAGE in applied.stdout and "This proposal is" not in applied.stdout


@pytest.mark.parametrize(("only", "changed"), [("documenter", "M guide.md"), ("tests", "?? tests/")])
def test_a_proposal_is_applied_in_part(project, push, only, changed):
    push({"shop.py": LOOP})
    assert project.run("apply", "--only", only).returncode == 0
    assert project.git("status", "--short") == changed


@pytest.mark.parametrize(
    ("files", "called"),
    [
        ({"guide.md": NEW_PAGE}, set()),
        ({"shop.py": f"# For each price.\n{SOUND.rstrip()}  # for all\n"}, set()),
        ({"shop.py": SOUND.replace(":\n", ':\n    """For each price.\n\n    Adds.\n    """\n')}, set()),
        ({"web.js": "/*\nfor each\n*/\n"}, set()),
        ({TEST_PATH: TEST}, set()),
        ({"shop.py": SOUND.replace("(prices)\n", "(prices, 0)\n"), TEST_PATH: TEST}, {"documenter"}),
        ({"rates.py": "RATE = 2\n"}, {"test_engineer"}),
    ],
    ids=["docs", "comments", "docstring", "block comment", "tests", "tested", "untested"],
)
def test_idle_stages_are_skipped(model, push, files, called):
    assert push(files)[0] == 0
    assert agents_called(model) == called


def test_a_change_of_indentation_alone_is_a_change_of_code(project, model, push):
    push({"shop.py": LOOP}, GITHARNESS_SKIP="agents")
    assert not agents_called(model)
    push({"shop.py": LOOP.replace("    return", "        return")})
    assert "test_engineer" in agents_called(model)


def test_a_stalled_agent_leaves_the_verdict_and_the_others_work(project, model, push):
    released = threading.Event()
    model.script["optimizer"] = lambda _: released.wait(120) and "Late."
    code, shown = push({"shop.py": LOOP}, GITHARNESS_REVIEW_DEADLINE="12")
    released.set()
    assert code == 0
    assert "Optimizer · stopped: deadline" in shown
    assert "A proposal for 2 files is saved" in shown
    assert NEW_PAGE.strip() in model.sent("critique")[-1].text


def test_a_new_test_that_fails_is_not_proposed(project, model, push):
    model.script["test_engineer"] = writes({TEST_PATH: TEST.replace("5", "6")})
    code, shown = push({"shop.py": LOOP})
    assert code == 0
    assert "stopped: gate-failed" in shown
    assert TEST_PATH not in project.run("apply", "--dry-run").stdout


def test_a_critical_finding_stops_the_push_with_its_proof_and_a_fix(project, model, push):
    script(model, fix=FIX)
    proving = model.script["test_engineer"]
    model.script["test_engineer"] = lambda each: proving(each) if "Finding" in each.text else "Nothing."
    code, shown = push({"shop.py": BROKEN})
    assert code != 0
    assert "passes on the base and with the proposed fix" in shown
    applied = project.run("apply", "--only", "scaffolder")
    assert applied.returncode == 0 and "This proposal is" not in applied.stdout
    assert "You may write only files that are not tests" in model.sent("scaffolder")[0].text
    assert all("test files" in each.text for each in model.sent("test_engineer"))
    assert "QUESTIONS" not in model.all_text
    assert project.git("status", "--short") == "M shop.py"
    assert (project.root / "shop.py").read_text() == SOUND


def test_a_fix_that_fails_the_gates_is_applied_with_a_warning(project, model, push):
    push(policy(["sh", "-c", "! grep -q unwanted *.py"]))
    script(model, fix={"shop.py": f"{SOUND}# unwanted\n"})
    assert "does not pass the gates" in push({"shop.py": BROKEN})[1]
    assert "is FAILED" in project.run("apply", "--dry-run").stdout


def test_the_proposal_of_a_push_can_be_resumed(project, model, push):
    push({"shop.py": LOOP})
    model.script |= {"route": {"agent": "documenter"}, "documenter": writes({"more.md": PAGE})}
    env = {"GITHARNESS_CONTEXT_SEMANTIC": "false"}
    report = project.report("--resume", "last", "--feedback", "Say more", command="run", env=env)
    assert (report["exit"], report["proposal"]["files"]) == (0, ["guide.md", "more.md", TEST_PATH])


def test_an_error_in_choosing_the_agents_is_only_a_note(project, model, monkeypatch):
    project.stage({"shop.py": LOOP})
    job = Job.of(selectors.staged(project.repository))
    monkeypatch.setattr("githarness.agents.push_tasks.parse", lambda _: 1 / 0)
    with running(job.change, "pre-push") as run:
        assert assignments(job, run) == {}
    assert "ZeroDivisionError" in run.report.notes[0]


def test_outside_ci_the_verdict_comes_at_once_and_the_agents_speak_later(project, model, push):
    released = threading.Event()
    model.finds("shop.py", "result += price", "major", title="Ignores refunds")
    model.script["proof"] = model.script["scaffolder"] = model.script["test_engineer"] = "Nothing to do."
    model.script["optimizer"] = lambda request: released.wait(120) and "Use sum."
    code, output = push({"shop.py": LOOP}, CI="")
    assert code == 0 and output.startswith("githarness: 1 Major, not blocking") and "apply" not in output
    assert [each["kind"] for each in project.report(command="findings")["reviews"]] == ["agents"]
    released.set()

    listing = project.report("--wait", command="findings")
    assert listing["proposal"]["files"] == ["guide.md"]
    assert project.run("apply", listing["proposal"]["id"]).returncode == 0
    assert project.report(command="findings")["proposal"] is None


def test_a_push_that_is_tried_again_does_not_start_the_agents_again(project, model, push):
    model.finds("shop.py", "result += price")
    model.script["proof"] = model.script["scaffolder"] = model.script["test_engineer"] = "Nothing to do."
    assert push({"shop.py": LOOP}, CI="")[0] == 1
    RunQueue(project.repository.state_dir).wait(lambda queued: True, 200)
    calls = len(model.requests)
    again = project.execute("git", "push", "origin", "main")
    assert again.returncode == 1 and "the agents propose edits to guide.md" in again.stdout + again.stderr
    assert project.report("--wait", command="findings")["reviews"] == [] and len(model.requests) == calls


def test_a_proof_made_in_the_background_is_shown_with_its_finding_and_in_the_draft(project, model, push):
    project.git("switch", "-q", "-c", "feature")
    project.commit({"shop.py": BROKEN, "more.txt": "This stays.\n"})
    script(model)
    model.defects[0]["severity"] = "major"
    assert project.execute("git", "push", "origin", "feature").returncode == 0
    (finding,) = project.report("--wait", command="findings")["findings"]
    assert (finding["evidence"], finding["proof"]["testPath"]) == ("reproduced", TEST_PATH)
    assert "reproduced" in project.run("draft").stdout

    assert project.report(command="findings")["proposal"]
    project.write({"shop.py": SOUND})
    assert project.report(command="findings")["proposal"] is None
    project.commit({"shop.py": SOUND, "notes.txt": "Fixed by hand.\n"})
    assert project.report(command="findings")["proposal"] is None


def test_fix_takes_the_proposal_of_a_stopped_push_while_its_files_are_as_pushed(project, model, push):
    script(model, fix=FIX)
    code, output = push({"shop.py": BROKEN}, CI="")
    assert code != 0 and "In the background, the agents try to reproduce" in output
    result = project.run("fix", "--agent")
    proposal = project.report(command="findings")["proposal"]
    assert result.returncode == 0 and f"githarness apply {proposal['id']}" in result.stdout
    assert len(list((project.root / ".git/githarness/proposals").iterdir())) == 1
    calls = len(model.requests)
    assert project.run("fix", "--agent").stdout == result.stdout and len(model.requests) == calls
    project.write({"shop.py": f"# An edit since the push.\n{BROKEN}"})
    project.run("fix", "--agent")
    assert len(model.requests) > calls


@pytest.mark.parametrize("has_test", [True, False])
def test_fix_does_not_take_a_proposal_that_fixes_only_another_finding_in_the_file(
    project, model, push, has_test
):
    script(model, suggestion=RIGHT)
    model.finds("shop.py", "RATE = 20", "major", title="The rate is a percentage")
    test = "import shop\n\n\ndef test_rate():\n    assert getattr(shop, 'RATE', 0) < 1\n"
    total, rate = model.script["test_engineer"], writes({"tests/test_rate.py": test} if has_test else {})
    model.script["test_engineer"] = lambda each: (rate if "is a percentage" in each.text else total)(each)
    push({"shop.py": f"{BROKEN}\n\nRATE = 20\n"}, CI="")
    listing = project.report("--wait", command="findings")
    assert "shop.py" in listing["proposal"]["files"]
    asked = len(model.sent("scaffolder"))
    project.run("fix", "--agent", listing["findings"][1]["id"])
    assert len(model.sent("scaffolder")) > asked
