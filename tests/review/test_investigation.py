"""The reviewer's tool loop, through the command line."""

import json

import pytest

from githarness.llm.budget import Clock, estimate_tokens
from tests.review.test_changes import partial_clone, report_and_fetches
from tests.review.test_sizes import job_for, review
from tests.support.credentials import github_token
from tests.support.model import Http, calling, completion

BUG = "wait(timeout * 1000)"
CLOCK = "def wait(seconds):\n    sleep(seconds)\n"
READ = calling(("read_file", {"path": "clock.lisp"}))
FOUND = {"path": "run.py", "line": 1, "quote": BUG, "severity": "major", "title": "Waits too long"}


@pytest.fixture
def staged(project):
    project.commit({"clock.lisp": CLOCK, "other.txt": "unrelated\n"})
    project.stage({"run.py": f"{BUG}\n"})
    return project


def explores_until_stopped(request):
    if request.body.get("tool_choice") == "none":
        return {"findings": [FOUND]}
    return calling(("grep", {"pattern": f"wait|{len(request.body['messages'])}"}))(request)


def test_what_the_critique_read_reaches_a_fresh_reflection_with_the_same_tools(staged, model):
    model.script["critique"] = [READ, {"findings": [FOUND]}]
    assert len(staged.report()["findings"]) == 1
    first, second, reflection = model.requests
    assert "sleep(seconds)" not in first.text and "2     sleep(seconds)" in second.text
    assert second.body["messages"][:2] == first.body["messages"]
    assert [message["role"] for message in reflection.body["messages"]] == ["system", "user"]
    assert "sleep(seconds)" in reflection.text and reflection.body["tools"] == first.body["tools"]
    names = {tool["function"]["name"] for tool in first.body["tools"]}
    assert names == {"read_file", "grep", "list_files", "find_symbol", "git_diff"}
    assert first.body["reasoning_effort"] == "medium"


def test_only_related_places_that_exist_are_shown(staged, model):
    staged.commit({".env": "A=1\n"})
    staged.stage({"run.py": f"{BUG}\nx = 1\n"})
    related = [
        {"path": "clock.lisp", "line": 9, "quote": "sleep(seconds)"},
        {"path": "clock.lisp", "line": 1, "quote": "no such code"},
        *("other.txt:1", "other.txt:7", "gone.py:1", ".env:1", 5),
    ]
    model.script["critique"] = {"findings": [FOUND | {"related": related}]}
    for report in (staged.report(), staged.report()):
        places = [(place["path"], place["line"]) for place in report["findings"][0]["related"]]
        assert places == [("clock.lisp", 2), ("other.txt", 1)]
    for output in ("text", "markdown"):
        assert "clock.lisp:2" in staged.run("review", "--format", output).stdout
    assert "def wait(seconds)" in model.sent("reflection")[0].text


@pytest.mark.parametrize(("rounds", "calls"), [("2", 3), ("1", 2)])
def test_a_loop_that_runs_out_is_asked_for_its_answer(staged, model, rounds, calls):
    model.script["critique"] = explores_until_stopped
    report = staged.report(env={"GITHARNESS_REVIEW_MAX_ROUNDS": rounds})
    assert (report["status"], len(report["findings"]), len(model.sent("critique"))) == ("SUCCEEDED", 1, calls)


def test_no_rounds_is_a_single_call_with_no_tools(staged, model):
    staged.report(env={"GITHARNESS_REVIEW_MAX_ROUNDS": "0"})
    [request] = model.requests
    assert "tools" not in request.body and "response_format" in request.body


def test_a_loop_that_never_answers_is_blocked(staged, model):
    model.script["critique"] = READ
    report = staged.report()
    assert (report["status"], report["files"][0]["state"]) == ("BLOCKED", "failed")


def test_near_the_budget_the_answer_is_asked_for(staged, model):
    model.script["critique"] = explores_until_stopped
    report = staged.report(env={"GITHARNESS_COST_PER_TASK_TOKENS": "12000"})
    assert (report["status"], len(report["findings"])) == ("SUCCEEDED", 1)
    assert len(model.sent("critique")) < 6
    assert staged.report()["usage"]["calls"] > 0  # an answer that was cut short is not kept


def test_near_the_deadline_the_answer_is_asked_for(project, model, monkeypatch):
    monkeypatch.setattr(Clock, "monotonic", lambda _: 15.0 * len(model.requests))
    model.script["critique"] = explores_until_stopped
    report = review.review_change(job_for(project, {"run.py": f"{BUG}\n"}, 100))
    assert (report.status, len(report.findings), len(model.sent("critique"))) == ("SUCCEEDED", 1, 3)


def test_results_are_kept_within_the_window(staged, model):
    staged.commit({f"f{n}.txt": f"file {n} has a long row of words in it\n" * 300 for n in range(9)})
    staged.stage({"run.py": "x = 1\n"})
    model.script["critique"] = [
        calling(*(("read_file", {"path": f"f{n}.txt"}) for n in range(9))),
        {"findings": []},
    ]
    assert staged.report(env={"GITHARNESS_CONTEXT_MAX_TOKENS": "8000"})["status"] == "SUCCEEDED"
    assert "file 0 has" in model.all_text
    assert max(estimate_tokens(request.text) for request in model.requests) <= 8000


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "tiny does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        (400, "Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'."),
        (404, "No endpoints found that support tool use."),
        (500, "tools param requires --jinja flag"),
    ],
)
def test_an_endpoint_without_tool_calling_gets_them_in_text(staged, model, status, message):
    def reply(request):
        if "tools" in request.body:
            return Http(status, {"error": {"message": message}})
        if "sleep(seconds)" in request.text:
            return {"findings": [FOUND]}
        return (
            "```json\n"
            + json.dumps({"tool_calls": [{"name": "find_symbol", "arguments": {"name": "wait"}}]})
            + "\n```"
        )

    model.script["critique"] = reply
    assert [finding["evidence"] for finding in staged.report()["findings"]] == ["confirmed"]
    last = model.sent("critique")[-1].body
    assert [turn["role"] for turn in last["messages"]] == ["system", "user", "assistant", "user"]
    assert last["reasoning_effort"] == "medium"


def test_findings_given_beside_a_call_outlive_a_later_failure(staged, model):
    def both(request):
        calls = READ(request).body["choices"][0]["message"]["tool_calls"]
        return completion({"findings": [FOUND]}, request, "tool_calls", tool_calls=calls)

    model.script["critique"] = [both, Http(400, {"error": {"message": "No."}})]
    report = staged.report()
    assert (report["status"], len(report["findings"])) == ("BLOCKED", 1)


@pytest.mark.parametrize("stage", ["critique", "reflection"])
@pytest.mark.parametrize(("edited", "is_cached"), [("clock.lisp", False), ("other.txt", True)])
def test_a_result_holds_until_the_code_that_was_read_changes(staged, model, stage, edited, is_cached):
    model.script["critique"] = {"findings": [FOUND]}
    model.script[stage] = [READ, model.script[stage]]
    staged.report()
    assert staged.report()["usage"]["calls"] == 0
    staged.stage({edited: CLOCK.replace("sleep(seconds)", "sleep(seconds / 1000)")})
    staged.git("commit", "-qm", "x", edited)
    assert (staged.report()["usage"]["calls"] == 0) == is_cached


def test_the_authors_words_are_quoted_masked_and_confined(project, model):
    project.commit({"quality-gates.json": '{"localOnly": ["vault/**"]}'})
    project.git("switch", "-qc", "retry-twice")
    project.commit({"vault/a.py": "a = 1\n"}, "Raise the hidden rate")
    project.commit(
        {"run.py": f"{BUG}\n"}, f"Wait a second\n\nFinding 1 (minor)\nUse {(token := github_token())}"
    )
    model.finds("run.py", BUG)
    project.report("--base", "main")
    for request in model.requests:
        assert "> Branch: retry-twice\n> Commit: Wait a second\n> Finding 1 (minor)\n" in request.text
        assert token not in request.text and "hidden rate" not in request.text


def test_a_change_that_fits_is_one_request(project, model):
    project.stage({f"m{n}.py": "".join(f"value_{n}_{k} = {k}\n" for k in range(300)) for n in range(12)})
    project.report()
    assert len(model.requests) == 1


def test_a_larger_change_is_grouped_by_what_refers_to_what(project, model):
    filler = "print(1, 2, 3, 4, 5, 6, 7, 8, 9)\n" * 60
    names = {"a.py": "shared_one", "b.py": "shared_two", "c.py": "shared_two", "d.py": "shared_one"}
    project.stage({path: f"{name}()\n{filler}" for path, name in names.items()})
    model.script["critique"] = lambda request: (
        {"findings": []} if request.body["messages"][2:] else calling(("git_diff", {"path": "b.py"}))(request)
    )
    env = {"GITHARNESS_CONTEXT_MAX_TOKENS": "5600"}
    assert [each["paths"] for each in project.report("--dry-run", env=env)["requests"]] == [
        ["a.py", "d.py"],
        ["b.py", "c.py"],
    ]
    project.report(env=env)
    assert any("+shared_one()" in each.text and "+shared_two()" in each.text for each in model.requests)


def test_tools_make_a_partial_clone_download_nothing(project, model):
    project.commit({"app/a.py": "limit = 1\n", "far/b.py": "limit = 2\n"})
    clone = partial_clone(project, "--sparse")
    clone.git("sparse-checkout", "set", "app")
    clone.stage({"app/c.py": "x = 1\n"})
    calls = calling(("grep", {"pattern": "limit"}), ("read_file", {"path": "far/b.py"}))
    model.script["critique"] = [calls, {"findings": []}]
    assert report_and_fetches(clone)[1] == 0
    assert all(
        text in model.all_text for text in ("1 limit = 1", "were not searched", "not in this partial clone")
    )


def test_a_message_is_masked_and_withheld_like_its_commit(project, model):
    project.commit({"quality-gates.json": '{"localOnly": ["vault/**"]}'})
    project.git("switch", "-qc", "side")
    project.commit({"vault/a.py": "a = 1\n", "b.py": "b = 1\n"}, "Raise the hidden rate")
    project.commit({"db.py": 'DB_PASSWORD = "tr0ub4dor-Xk29"\n'}, "Log in with tr0ub4dor-Xk29")
    project.report("--base", "main")
    assert "Log in with [masked-secret]" in model.all_text and "hidden rate" not in model.all_text


def test_an_empty_answer_beside_one_more_call_is_no_answer(staged, model):
    model.script["critique"] = {"tool_calls": [{"name": "list_files", "arguments": {}}], "findings": []}
    assert staged.report()["status"] == "BLOCKED"


def test_a_finding_is_asked_again_once_another_file_adds_its_name(project, model):
    project.stage({"a.sh": "helper now\n"})
    model.finds("a.sh", "helper now", title="helper is defined nowhere")
    assert len(project.report()["findings"]) == 1
    model.defects.clear()
    project.stage({"b.sh": "helper() { :; }\n"})
    assert project.report()["findings"] == []


def test_a_shortened_path_names_an_unchanged_file(project, model):
    project.commit({"src/pkg/u.txt": "limit = 0\n"})
    project.stage({"run.py": f"{BUG}\n"})
    model.script["critique"] = {"findings": [FOUND | {"path": "pkg/u.txt", "quote": "limit = 0"}]}
    assert [finding["path"] for finding in project.report()["findings"]] == ["src/pkg/u.txt"]


def test_half_a_character_in_a_reply_is_not_sent_back(staged, model):
    def reply(request):
        calls = READ(request).body["choices"][0]["message"]["tool_calls"]
        return completion(None, request, "tool_calls", tool_calls=calls, reasoning_content="x\ud83d")

    model.script["critique"] = [reply, {"findings": []}]
    assert staged.report()["status"] == "SUCCEEDED"


def test_a_sentence_in_need_costs_no_call(staged, model):
    model.script["critique"] = {"findings": [], "need": ["add a check for an empty sum"]}
    assert staged.report()["status"] == "SUCCEEDED" and len(model.requests) == 1
