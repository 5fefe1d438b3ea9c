"""What one reviewer said about one case, and how much of it was expected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from githarness.evaluation.case import Expected
from githarness.findings import Finding, Rule, Severity
from githarness.report.model import Usage

Reviewer = Literal["model", "checks", "baseline"]


@dataclass(frozen=True, order=True)
class Remark:
    """A finding, in the form that all reviewers share. Its texts are masked."""

    path: str
    line: int
    title: str
    detail: str
    code: str
    severity: Severity
    rule: Rule = "model"

    @classmethod
    def of(cls, finding: Finding) -> "Remark":
        code = "\n".join(finding.excerpt.code) if finding.excerpt else ""
        return cls(
            finding.path, finding.line, finding.title, finding.detail, code, finding.severity, finding.rule
        )


@dataclass(frozen=True)
class Match:
    expected: int  # an index
    reason: str


@dataclass
class Trial:
    expected: Sequence[Expected]
    remarks: list[Remark] = field(default_factory=list)
    matches: dict[int, Match] = field(default_factory=dict)  # by the remark's index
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
        return [index for index in range(len(self.remarks)) if index not in self.matches]

    @property
    def problem(self) -> str | None:
        if self.not_run:
            return f"could not run: {self.not_run}"
        return self.not_judged and f"could not be judged: {self.not_judged}"
