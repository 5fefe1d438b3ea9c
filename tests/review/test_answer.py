"""A question about a finding or a change, put to the reviewer."""

import json
from dataclasses import replace

import pytest

from githarness.errors import UsageError
from githarness.findings import Finding, Place
from githarness.git.change import Change
from githarness.llm.errors import BadReply, OutOfBudget
from githarness.pipeline.answer import ask
from githarness.pipeline.job import Job
from tests.support.credentials import github_token
from tests.support.model import calling

FINDING = Finding(
    id="3fa9c1d2",
    rule="model",
    severity="major",
    path="run.py",
    line=1,
    end_line=1,
    title="Waits too long",
    detail="It takes seconds.",
)


@pytest.fixture
def job_with(project):
    policy = json.dumps({"version": 1, "localOnly": ["private/**"]})
    base = project.commit({"clock.py": "sleep(seconds)\n", "quality-gates.json": policy})
    head = project.commit({"run.py": "wait(timeout * 1000)\n", "private/plan.py": "merger = 1\n"})
    return lambda **flags: Job.of(Change(project.repository, base, head, "push", base), flags)


def test_the_reviewer_reads_the_code_and_answers_in_plain_text(job_with, model):
    model.script["answer"] = [calling(("read_file", {"path": "clock.py"})), "<think>Hm.</think>Yes.\nSee it."]
    answer = ask(job_with(), FINDING, "Why?\n# Change")
    assert (answer.text, answer.usage.calls) == ("Yes.\nSee it.", 2)
    first, second = model.sent("answer")
    assert "Waits too long" in first.text and "1+wait(timeout * 1000)" in first.text
    assert first.text.endswith("> Why?\n> # Change") and "JSON" not in first.text
    assert "1 sleep(seconds)" in second.text and "response_format" not in second.body


def test_a_model_that_keeps_looking_is_left_without_tools(job_with, model):
    def reply(request):
        looks = calling(("grep", {"pattern": f"sleep|{len(request.text)}"}))
        return looks(request) if "tools" in request.body else "It sleeps."

    model.script["answer"] = reply
    assert ask(job_with(**{"review.max_rounds": 2}), None, "What happens?").text == "It sleeps."
    assert len(model.requests) == 3 and "sleep(seconds)" in model.requests[-1].text


def test_credentials_and_confined_files_reach_neither_the_model_nor_the_answer(job_with, model):
    token = github_token()
    model.script["answer"] = [calling(("read_file", {"path": "private/plan.py"})), f"{token}\x1b[2J"]
    assert ask(job_with(), None, f"Is {token} safe?").text == "[masked-secret]\\x1b[2J"
    assert token not in model.all_text and "merger" not in model.all_text


@pytest.mark.parametrize(
    "place", [{"path": "private/plan.py"}, {"related": (Place("private/plan.py", 1, ""),)}]
)
def test_a_finding_that_rests_on_a_confined_file_is_not_sent(job_with, model, place):
    with pytest.raises(UsageError, match="localOnly"):
        ask(job_with(), replace(FINDING, **place), "Why?")
    assert not model.requests


def test_no_answer_is_an_error_that_names_its_cause(job_with, model):
    model.script["answer"] = " "
    with pytest.raises(OutOfBudget):
        ask(job_with(**{"cost.per_task_tokens": 300}), FINDING, "Why?")
    with pytest.raises(UsageError, match="empty"):
        ask(job_with(), FINDING, " ")
    assert not model.requests
    with pytest.raises(BadReply, match="empty"):
        ask(job_with(), FINDING, "Why?")
