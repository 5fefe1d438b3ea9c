"""Figures, each with a 95 % interval from resampling the cases."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal, NamedTuple

from pydantic import BaseModel

from githarness.evaluation.case import Expected
from githarness.findings import SEVERITIES, Finding, Rule, Severity
from githarness.report.model import Usage

ReviewerName = str  # `model`, `checks`, `baseline`, or the name of a reviewer that is compared
SERIOUS: tuple[Severity, ...] = ("critical", "major")
_RESAMPLES = 1000


@dataclass(frozen=True, order=True)
class ScoredFinding:
    """A finding, in the form that all reviewers share. Its texts are masked."""

    path: str
    line: int
    title: str
    detail: str
    code: str
    severity: Severity
    rule: Rule = "model"

    @classmethod
    def of(cls, finding: Finding) -> "ScoredFinding":
        code = "\n".join(finding.excerpt.code) if finding.excerpt else ""
        return cls(
            finding.path, finding.line, finding.title, finding.detail, code, finding.severity, finding.rule
        )


@dataclass(frozen=True)
class FindingMatch:
    expected: int  # an index
    reason: str


class Assessment(BaseModel):
    """What a finding is worth, as the judge found in the code."""

    finding: int
    reason: str = ""
    worth: Literal["real", "trivial", "wrong"]
    defect: int  # findings of one case with the same number are about the same fault
    severity: Severity | None = None


@dataclass
class CaseResult:
    expected: Sequence[Expected]
    findings: list[ScoredFinding] = field(default_factory=list)
    matches: dict[int, FindingMatch] = field(default_factory=dict)  # by the finding's index
    assessments: dict[int, Assessment] = field(default_factory=dict)  # likewise
    usage: Usage = field(default_factory=Usage)
    judge_usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    dropped: dict[str, int] = field(default_factory=dict)
    not_run: str | None = None  # why
    not_judged: str | None = None

    @property
    def missed(self) -> list[int]:
        found = {match.expected for match in self.matches.values()}
        return [index for index in range(len(self.expected)) if index not in found]

    @property
    def unmatched(self) -> list[int]:
        return [index for index in range(len(self.findings)) if index not in self.matches]

    @property
    def problem(self) -> str | None:
        if self.not_run:
            return f"could not run: {self.not_run}"
        return self.not_judged and f"could not be judged: {self.not_judged}"


class Estimate(NamedTuple):
    value: float  # 0 where it is undefined
    low: float
    high: float


class Counts(NamedTuple):
    findings: int
    right: int
    expected: int
    found: int


@dataclass(frozen=True)
class Accuracy:
    counts: Counts
    precision: Estimate
    recall: Estimate
    f1: Estimate


@dataclass(frozen=True)
class Score:
    overall: Accuracy
    by_severity: dict[Severity, Accuracy]
    serious: Accuracy
    clean_cases: int
    alarms: Estimate  # the share of clean cases with a finding
    serious_alarms: Estimate
    tokens: Estimate  # this and the rest are for one case
    cost_usd: Estimate | None
    seconds: Estimate


@dataclass(frozen=True)
class Worth:
    """How a reviewer's findings were assessed."""

    real_defects: int  # distinct ones
    real: int
    trivial: int
    wrong: int
    unassessed: int
    critical_and_major: int
    deserving_that_grade: int


def worth_of(case_results: Sequence[CaseResult]) -> Worth:
    assessed = [
        (case, result.findings[index], assessment)
        for case, result in enumerate(case_results)
        for index, assessment in result.assessments.items()
    ]
    kinds = Counter(assessment.worth for _, _, assessment in assessed)
    serious = [assessment for _, finding, assessment in assessed if finding.severity in SERIOUS]
    return Worth(
        len({(case, assessment.defect) for case, _, assessment in assessed if assessment.worth == "real"}),
        kinds["real"],
        kinds["trivial"],
        kinds["wrong"],
        sum(len(result.findings) for result in case_results) - len(assessed),
        len(serious),
        sum(assessment.worth == "real" and assessment.severity in SERIOUS for assessment in serious),
    )


def score(case_results: Sequence[CaseResult]) -> Score:
    clean = [result for result in case_results if not result.expected and not result.not_run]
    costs = [result.usage.cost_usd for result in case_results if result.usage.cost_usd is not None]
    return Score(
        overall=_accuracy(case_results, SEVERITIES),
        by_severity={severity: _accuracy(case_results, [severity]) for severity in SEVERITIES},
        serious=_accuracy(case_results, SERIOUS),
        clean_cases=len(clean),
        alarms=_mean([bool(result.findings) for result in clean]),
        serious_alarms=_mean([bool(_counts(result, SERIOUS).findings) for result in clean]),
        tokens=_mean([result.usage.input_tokens + result.usage.output_tokens for result in case_results]),
        cost_usd=_mean(costs) if len(costs) == len(case_results) else None,
        seconds=_mean([result.seconds for result in case_results]),
    )


def f1_gain(case_results: Sequence[CaseResult], baseline: Sequence[CaseResult]) -> Estimate:
    """Both sides are resampled together, which separate intervals cannot show."""
    rows = [
        (*_counts(a, SEVERITIES), *_counts(b, SEVERITIES))
        for a, b in zip(case_results, baseline, strict=True)
    ]
    return _estimator(rows)(lambda *sums: (_f1(*sums[:4]) or 0) - (_f1(*sums[4:]) or 0))


def _counts(result: CaseResult, severities: Sequence[Severity]) -> Counts:
    """A finding counts under the severity that it was given, an expected one under its label's."""
    findings = {index for index, each in enumerate(result.findings) if each.severity in severities}
    expected = {index for index, each in enumerate(result.expected) if each.severity in severities}
    right, found = findings & result.matches.keys(), expected - set(result.missed)
    return Counts(len(findings), len(right), len(expected), len(found))


def _accuracy(case_results: Sequence[CaseResult], severities: Sequence[Severity]) -> Accuracy:
    rows = [_counts(result, severities) for result in case_results]
    estimate = _estimator(rows)
    return Accuracy(
        Counts(*map(sum, zip(Counts(0, 0, 0, 0), *rows, strict=True))),
        estimate(lambda findings, right, _expected, _found: _share(right, findings)),
        estimate(lambda _findings, _right, expected, found: _share(found, expected)),
        estimate(_f1),
    )


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _f1(findings: float, right: float, expected: float, found: float) -> float | None:
    if not findings and not expected:
        return None
    precision, recall = _share(right, findings) or 0, _share(found, expected) or 0
    return _share(2 * precision * recall, precision + recall) or 0.0


def _mean(values: Sequence[float]) -> Estimate:
    return _estimator([(value, 1) for value in values])(_share)


def _estimator(rows: Sequence[Sequence[float]]) -> Callable[[Callable[..., float | None]], Estimate]:
    """Estimates any figure that is a function of the columns' sums."""
    columns = list(zip(*rows, strict=True))
    samples = [[sum(map(column.__getitem__, draw)) for column in columns] for draw in _draws(len(rows))]
    return partial(_estimate, [sum(column) for column in columns], samples)


def _estimate(sums: list[float], samples: list[list[float]], figure: Callable[..., float | None]) -> Estimate:
    if not sums or (value := figure(*sums)) is None:
        return Estimate(0.0, 0.0, 0.0)
    values = sorted(each for sample in samples if (each := figure(*sample)) is not None)
    tail = len(values) // 40
    return Estimate(value, values[tail], values[-1 - tail])


@cache
def _draws(cases: int) -> list[list[int]]:
    seeded = random.Random(0)
    return [seeded.choices(range(cases), k=cases) for _ in range(_RESAMPLES)]
