"""Judging findings: which expected one each is, and what each is worth. The judge never learns who wrote one."""

import json
from collections.abc import Callable, Sequence
from hashlib import sha256

from pydantic import BaseModel

from githarness.evaluation.scores import Assessment, CaseResult, FindingMatch, ScoredFinding
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.pipeline.model_review import ModelReview
from githarness.review.investigation import Investigation, LoopLimits, ReviewedTree
from githarness.secrets import mask
from githarness.text import shorten
from githarness.tools.listing import file_diff

_CODE_CHARACTERS = 600
_TEXT_CHARACTERS = 8000
_INTENT_TOKENS = 1200


class _Pair(BaseModel):
    expected: int
    finding: int
    reason: str = ""


class _Pairs(BaseModel):
    matches: list[_Pair]


class _Assessments(BaseModel):
    assessments: list[Assessment]


def assess(results: Sequence[CaseResult], judge: ModelReview, client: Client, budget: Budget) -> None:
    """Have the judge check all reviewers' findings on one case against its tree, pooled and in a fixed random order."""
    job, visibility = judge.job, judge.scope

    def text_of(finding: ScoredFinding) -> str:
        return _entry(
            "", finding.path, finding.line, f"{finding.title} {finding.detail}".strip(), finding.code
        )

    findings = (finding for result in results for finding in result.findings)
    texts = {text_of(finding) for finding in findings if not visibility.withheld_reason(finding.path)}
    pool = sorted(texts, key=lambda text: sha256(text.encode(errors="replace")).digest())
    if not pool or not judge.files:
        return
    capacity = min(client.prompt_capacity("think"), job.settings.context.max_tokens)
    diff = shorten("\n\n".join(map(file_diff, judge.files)), capacity)  # in characters, a third of the window
    entries = (f"Finding {number}{text}" for number, text in enumerate(pool, 1))
    request = "\n\n".join(
        [judge.plan.intent.text(_INTENT_TOKENS), "# Change", diff, "# Findings", *entries]
    ).strip()

    def check(reply: _Assessments) -> None:
        if sorted(assessment.finding for assessment in reply.assessments) != list(range(1, len(pool) + 1)):
            raise ValueError(f"give one entry for each finding from 1 to {len(pool)}")

    tree, limits = (
        ReviewedTree(job.change, visibility, budget),
        LoopLimits(job.settings.review.max_rounds, capacity),
    )
    investigation = Investigation(
        "assessment", job.prompt("assessment"), request, _Assessments, client, tree, "think", limits
    )
    by_text = {
        pool[assessment.finding - 1]: assessment for assessment in investigation.answer(check).assessments
    }
    for result in results:
        for index, finding in enumerate(result.findings):
            if assessment := by_text.get(text_of(finding)):
                result.assessments[index] = assessment.model_copy(update={"reason": mask(assessment.reason)})


def match_by_rule(result: CaseResult) -> None:
    """A built-in check means one thing, so its rule and file are enough."""
    for index, expected in enumerate(result.expected):
        alike = [
            each
            for each in result.unmatched
            if (result.findings[each].rule, result.findings[each].path) == (expected.rule, expected.path)
        ]
        if alike and expected.rule != "model":
            _, nearest = min((abs(result.findings[each].line - (expected.line or 0)), each) for each in alike)
            result.matches[nearest] = FindingMatch(index, f"The rule {expected.rule}, in the same file.")


def match_by_meaning(
    result: CaseResult, client: Client, prompt: str, may_send: Callable[[str], bool]
) -> None:
    """The judge is told nothing that gives the reviewer away, and no severity."""
    missed = [index for index in result.missed if may_send(result.expected[index].path)]
    unmatched = [index for index in result.unmatched if may_send(result.findings[index].path)]
    if not missed or not unmatched:
        return
    request = ["# Expected"]
    for number, expected in enumerate((result.expected[index] for index in missed), 1):
        request.append(_entry(f"Expected {number}", expected.path, expected.line, expected.description))
    request.append("# Findings")
    for number, finding in enumerate((result.findings[index] for index in unmatched), 1):
        text = f"{finding.title}\n{finding.detail}"
        request.append(_entry(f"Finding {number}", finding.path, finding.line, text, finding.code))

    def check(reply: _Pairs) -> None:
        _each_once("expected", [pair.expected for pair in reply.matches], len(missed))
        _each_once("finding", [pair.finding for pair in reply.matches], len(unmatched))

    for pair in client.ask("judge", prompt, "\n\n".join(request), _Pairs, check=check).matches:
        result.matches[unmatched[pair.finding - 1]] = FindingMatch(
            missed[pair.expected - 1], mask(pair.reason)
        )


def _entry(heading: str, path: str, line: int | None, text: str, code: str = "") -> str:
    # Masked before it is escaped, which would disguise a credential.
    fields = {
        "path": path,
        "line": line,
        "code": shorten(code, _CODE_CHARACTERS),
        "text": shorten(mask(text), _TEXT_CHARACTERS),
    }
    return (
        f"{heading}\n{json.dumps({key: value for key, value in fields.items() if value}, ensure_ascii=False)}"
    )


def _each_once(key: str, numbers: Sequence[int], most: int) -> None:
    if not all(1 <= number <= most for number in numbers):
        raise ValueError(f"`{key}` must be a number from 1 to {most}")
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"one `{key}` is in two matches; keep the closer one")
