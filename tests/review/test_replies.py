"""Slips in single findings of a reply."""

import json

import pytest

from githarness.llm.replies import parse_reply
from githarness.review.replies import Critique, Reflection
from tests.support.model import completion

FOUND = {"path": "run.py", "line": 1, "quote": "wait(-1)", "severity": "critical", "title": "Never waits"}


@pytest.mark.parametrize(
    ("field", "given", "read"),
    [
        ("severity", "Warning", "minor"),
        ("severity", "**Critical** (data loss)", "critical"),
        ("severity", "moderate", "major"),
        ("severity", None, "major"),
        ("line", "L12-14", 12),
        ("line", "unknown", None),
        ("quote", ["a", "b"], "a\nb"),
        ("scenario", None, ""),
    ],
)
def test_an_odd_value_does_not_cost_the_finding(field, given, read):
    [finding] = parse_reply(json.dumps({"findings": [FOUND | {field: given}]}), Critique).findings
    assert getattr(finding, field) == read


def test_an_odd_grade_in_a_verdict_leaves_the_findings_own():
    [verdict] = parse_reply('[{"finding": 1, "keep": true, "severity": "n/a"}]', Reflection).verdicts
    assert (verdict.keep, verdict.severity) == (True, None)


def test_good_findings_beside_a_broken_one_are_shown_and_the_review_is_not_complete(project, model):
    project.stage({"run.py": "wait(-1)\n"})
    model.script["critique"] = {"findings": [FOUND, {"title": "Somewhere else"}]}
    report = project.report()
    assert [finding["title"] for finding in report["findings"]] == ["Never waits"]
    assert "model-failed" in report["reasons"]


def test_findings_drafted_in_unfinished_reasoning_are_shown_and_the_review_is_not_complete(project, model):
    project.stage({"run.py": "wait(-1)\n"})
    reasoning = f"So far:\n{json.dumps({'findings': [FOUND]})}\nNow the rest."
    model.script["critique"] = lambda request: completion("", request, reasoning_content=reasoning)
    report = project.report()
    assert [finding["title"] for finding in report["findings"]] == ["Never waits"]
    assert "model-failed" in report["reasons"]
