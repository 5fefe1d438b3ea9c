"""How a run is routed, how it ends, and how it goes on."""

import json
import time

import pytest

from tests.agents.driving import (
    BUGGY,
    CHECK,
    FIX,
    FIXED,
    attempt,
    content,
    events,
    policy,
    read,
    results,
    run,
    sandboxed,
    write,
)
from tests.support.model import calling, completion
from tests.support.terminal import at_terminal

CONTRACT = {
    "id": "first",
    "goal": "Fix add",
    "spec": "It sums.",
    "allowedPaths": ["calc.py"],
    "requiredChecks": [],
    "maxAttempts": 1,
    "timeoutMs": 60_000,
}


def busy(request):
    return calling(("grep", {"pattern": f"word{len(request.body['messages'])}"}))(request)


def failing(request):
    return calling(read(f"missing{len(request.body['messages'])}"))(request)


def costly(request):
    reply = busy(request)
    reply.body["usage"]["prompt_tokens"] = 1_000_000
    return reply


def slow(request):
    time.sleep(8)
    return completion("Too late.", request)


@pytest.mark.parametrize(
    ("reply", "settings", "reason", "requests"),
    [
        (busy, {"permissions_max_iterations": 4}, "max-steps", 4),
        (costly, {"cost_per_task_tokens": 500_000}, "budget-spent", 2),
        (costly, {"cost_per_task_limit": 0.5, "provider": "openai", "model": "gpt-4o"}, "budget-spent", 2),
        (slow, {"deadline": 6}, "deadline", 2),
        (calling(read("calc.py")), {}, "repeated-call", 4),
        (failing, {}, "tool-failures", 4),
        ("", {}, "model-failed", 4),
    ],
)
def test_each_ending_keeps_the_work_and_can_be_resumed(project, model, reply, settings, reason, requests):
    model.script["scaffolder"] = [FIX, reply]
    report = run(project, "--auto-approve", **settings)
    assert (report["exit"], report["reasons"], len(model.requests)) == (3, [reason], requests)
    assert report["proposal"]["files"] == ["calc.py"] and content(project) == BUGGY
    assert f"githarness run --resume {report['runId']}" in report["nextStep"]

    model.script["scaffolder"] = [calling(write("notes.txt")), "Done."]
    resumed = run(project, "--resume", report["runId"], "--auto-approve", agent=None)
    assert "+    return a + b" in model.requests[requests].text
    assert resumed["proposal"]["files"] == ["calc.py", "notes.txt"] and content(project) == FIXED
    assert "No proposal is waiting" in project.run("apply").stderr


def test_bad_arguments_get_the_schema(project, model):
    bad = [("write_file", "{not json"), ("write_file", {"path": "a"}), ("run_shell", {"command": "ls -l"})]
    report, told = attempt(project, model, *bad, ("write_file", "[]"), ("grep", {"pattern": "("}))
    required = [json.loads(each.partition("Expected arguments: ")[2])["required"] for each in told[:4]]
    assert required == [["path", "content"], ["path", "content"], ["command"], ["path", "content"]]
    assert told[4].startswith("Error") and report["status"] == "SUCCEEDED"


def test_history_is_compacted_before_the_window_fills(project, model):
    project.commit({f"part{n}.txt": f"some words of part {n}\n" * 200 for n in range(7)})
    reads = [calling(read(f"part{n}.txt")) for n in range(7)]
    model.script |= {"scaffolder": [FIX, *reads, "Done."], "compact": "Decided on plus."}
    assert run(project, context_max_tokens=8000)["status"] == "SUCCEEDED"
    last = model.sent("scaffolder")[-1].text
    assert "Fix add" in last and "Decided on plus." in last and "Changed files: calc.py" in last
    assert max(len(each.text) for each in model.requests) < 8000 * 3


@sandboxed
def test_done_means_nothing_while_a_gate_fails(project, model):
    project.commit(policy(gates=[CHECK]))
    model.script["documenter"] = [calling(write("notes.txt")), "Done: all tests pass."]
    report = run(
        project, "--auto-approve", agent="documenter", models_document="small", models_scaffold="big"
    )
    assert (report["exit"], report["reasons"], report["stages"][0]["attempts"]) == (1, ["gate-failed"], 3)
    assert "wrong sum" in model.requests[-1].text and not (project.root / "notes.txt").exists()
    assert [each.body["model"] for each in model.requests] == ["small"] * 3 + ["big"]
    assert [each["mode"] for each in events(project, report) if each["type"] == "stage.escalated"] == [
        "think"
    ]

    resumed = run(project, "--resume", "last", "--auto-approve", agent="optimizer")
    assert resumed["reasons"] == ["gate-failed"] and not (project.root / "notes.txt").exists()


@sandboxed
def test_a_failed_gate_feeds_the_next_attempt(project, model):
    project.commit(policy(gates=[CHECK]))
    model.script["scaffolder"] = ["Done.", FIX, "Done."]
    report = run(project, "--auto-approve")
    assert (report["exit"], report["gates"][0]["status"], report["stages"][0]["attempts"]) == (0, "passed", 2)
    assert content(project) == FIXED


@sandboxed
def test_after_the_last_attempt_the_person_is_asked(project, model):
    project.commit(policy(gates=[CHECK]))
    model.script["scaffolder"] = ["Done.", "Done.", "Done.", FIX, "Done."]
    exit_code, screen = at_terminal(project, "run", "Fix add", typed="Use plus\na\n")
    assert "After 3 attempts" in screen and "Use plus" in model.requests[-1].text
    assert (exit_code, content(project)) == (0, FIXED)


def test_the_router_picks_the_agent_and_the_mode(project, model):
    model.script["route"] = {"agent": "documenter", "complexity": "hard"}
    report = run(project, agent=None, models_route="cheap")
    assert [(each.stage, each.body["model"]) for each in model.requests] == [
        ("route", "cheap"),
        ("documenter", "scripted"),
    ]
    assert [each["mode"] for each in events(project, report) if each["type"] == "stage.started"] == [
        "think_max"
    ]


def test_an_unusable_routing_goes_to_the_scaffolder(project, model):
    model.script["route"] = {"agent": "wizard"}
    assert run(project, agent=None)["stages"][0]["agent"] == "scaffolder"


def test_a_vague_brief_gets_questions(project, model):
    model.script["route"] = [
        {"agent": "scaffolder", "questions": ["Which function?"]},
        {"agent": "scaffolder"},
    ]
    report = run(project, agent=None)
    assert (report["exit"], report["reasons"], len(model.requests)) == (3, ["needs-answers"], 1)
    assert "Which function?" in report["notes"]
    assert run(project, "--resume", "last", "--feedback", "The sum", agent=None)["exit"] == 0
    assert "Which function?" in model.requests[-1].text and "The sum" in model.requests[-1].text


def test_questions_are_answered_at_a_terminal(project, model):
    model.script["route"] = {"agent": "scaffolder", "questions": ["Which function?"]}
    model.script["scaffolder"] = ["QUESTIONS: Floats too?", FIX, "Done."]
    exit_code, screen = at_terminal(project, "run", "Fix it", typed="The sum\nIntegers alone\na\n")
    assert "Floats too?" in screen and (exit_code, content(project)) == (0, FIXED)
    assert "The sum" in model.requests[-1].text and "Integers alone" in model.requests[-1].text


@pytest.fixture
def under_contract(project, tmp_path):
    def start(*arguments, **changes):
        fields = {key: value for key, value in (CONTRACT | changes).items() if value is not None}
        (tmp_path / "task.json").write_text(json.dumps(fields), encoding="utf-8-sig")
        return run(project, "--contract", str(tmp_path / "task.json"), *arguments)

    return start


@pytest.mark.parametrize("change", [{"allowedPaths": None}, {"goal": " "}, {"requiredChecks": ["absent"]}])
def test_an_incomplete_contract_blocks_before_any_call(under_contract, model, change):
    report = under_contract(**change)
    assert (report["exit"], report["reasons"], model.requests) == (3, ["contract-incomplete"], [])


def test_a_contract_waits_for_what_it_depends_on(under_contract, model):
    under_contract("--dry-run")
    assert under_contract(id="second", dependsOn=["first"])["exit"] == 3 and not model.requests
    model.script["scaffolder"] = [calling(write("calc.py", FIXED), write("other.py")), "Done."]
    assert under_contract("--auto-approve")["proposal"]["files"] == ["calc.py"]
    assert "this task's allowed paths" in results(model)[1] and "It sums." in model.all_text
    assert under_contract(id="second", dependsOn=["first"])["exit"] == 0


@sandboxed
@pytest.mark.parametrize(
    ("agent", "replies"),
    [("scaffolder", ["Done."]), ("scaffolder", [calling(write("a.txt")), "Done."]), ("optimizer", ["Done."])],
)
def test_a_contracts_checks_always_run(project, under_contract, model, agent, replies):
    project.commit(policy(gates=[CHECK | {"paths": ["*.py"]}]))
    model.script[agent] = replies
    report = under_contract("--agent", agent, requiredChecks=["unit"], allowedPaths=["."])
    assert report["reasons"] == ["gate-failed"]


@sandboxed
def test_a_plain_task_follows_a_gates_paths_once_it_changes_something(project, model):
    project.commit(policy(gates=[CHECK | {"paths": ["*.py"]}]))
    model.script["scaffolder"] = "Done."
    assert run(project)["reasons"] == ["gate-failed"]
    assert attempt(project, model, write("a.txt"))[0]["reasons"] == []
    assert project.report("Make the gate unit pass", command="run")["reasons"] == ["gate-failed"]


def test_a_pattern_that_needs_backtracking_is_refused(project, model):
    project.commit({"a.txt": "a" * 61 + "cb\n"})
    pattern = r"^(a*)(a*)(a*)(a*)(a*)\1\2\3\4\5.\1x?c\2b$"
    model.script["scaffolder"] = [calling(("grep", {"pattern": pattern})), "Done."]
    report = run(project)
    assert "RE2 cannot read the pattern" in model.all_text
    assert [each["ok"] for each in events(project, report) if each["type"] == "tool.finished"] == [False]


def test_a_dry_run_writes_the_briefing_and_sends_nothing(project, model):
    report = run(project, "--dry-run", "--files", "calc.py")
    assert (report["exit"], model.requests) == (0, [])
    assert content(project, f"{report['briefing']}/02_CODE/calc.py") == BUGGY


def test_a_new_persona_needs_no_code(project, model):
    row = '[translator]\njob = "Translates"\nrole = "document"\ntools = ["write_file"]\n'
    library = {"prompts/personas.toml": row, "prompts/translator.md": "You translate."}
    project.commit(library | {"githarness.toml": '[prompts]\nlibrary_path = "prompts"\n'})
    model.script["route"] = {"agent": "translator"}
    model.script["translator"] = [calling(write("LISEZMOI.md"), write("prompts/translator.md")), "Done."]
    assert run(project, agent=None)["proposal"]["files"] == ["LISEZMOI.md"]
    assert "translator: Translates" in model.requests[0].text and "You translate." in model.requests[1].text


@pytest.mark.parametrize("agent", ["scaffolder", "supervisor"])
def test_the_report_names_the_model_that_answered(project, model, agent):
    project.write({"extra.py": "RATE = 2\n"})
    report = run(project, agent=agent)
    assert bool(model.sent("critique")) == (agent == "supervisor")
    assert report["model"] == project.report("--worktree", "--no-cache")["model"]
    assert "scripted" in report["model"]


def test_a_dry_run_names_no_model(project, model):
    assert run(project, "--dry-run")["model"] is None
