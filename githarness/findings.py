"""What a review reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from githarness.text import collapse_whitespace

Severity = Literal["critical", "major", "minor"]
Threshold = Literal["critical", "major", "minor", "never"]
Rule = Literal["model", "secret", "protected-path", "weakened-test", "weakened-ci", "broken-reference"]
Evidence = Literal["checked", "confirmed", "reproduced", "unverified"]

SEVERITIES: tuple[Severity, ...] = ("critical", "major", "minor")
RANK: dict[Threshold, int] = {"minor": 1, "major": 2, "critical": 3, "never": 4}


@dataclass(frozen=True)
class Excerpt:
    """Masked lines of one version of a file, with the offending ones marked."""

    first_line: int
    lines: tuple[str, ...]
    marked: range
    removed: bool = False  # the lines, and their numbers, are from before the change

    @property
    def code(self) -> tuple[str, ...]:
        return self.lines[self.marked.start - self.first_line : self.marked.stop - self.first_line]

    @classmethod
    def of(cls, masked_lines: Sequence[str], line: int, end_line: int, *, removed: bool = False) -> "Excerpt":
        first = max(1, line - 1)
        return cls(first, tuple(masked_lines[first - 1 : end_line + 1]), range(line, end_line + 1), removed)


@dataclass(frozen=True)
class Place:
    """Another line that bears a finding out. Code has checked that it is there."""

    path: str
    line: int
    code: str


@dataclass(frozen=True, kw_only=True)
class Proof:
    """What came of trying to show a finding with a test."""

    note: str
    test_path: str | None = None
    test: str | None = None
    command: str | None = None
    output: str | None = None
    fix_passes_gates: bool | None = None  # None if there is no fix, or no gate ran on it
    has_fix: bool = False  # the proposal holds a fix for it, with which its failing test, if any, passes


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Every text in a finding is already masked."""

    id: str
    rule: Rule
    severity: Severity
    path: str
    line: int
    end_line: int
    title: str
    detail: str
    suggestion: str | None = None  # replaces exactly the lines from `line` to `end_line`
    evidence: Evidence = "checked"
    excerpt: Excerpt | None = None
    related: tuple[Place, ...] = ()
    proof: Proof | None = None
    needs_approval: bool = False  # it blocks until a person approves, instead of failing

    def reaches(self, threshold: Threshold) -> bool:
        return RANK[self.severity] >= RANK[threshold]

    @property
    def is_worth_proving(self) -> bool:
        """Whether the agents try to reproduce and fix it after a push."""
        return self.evidence == "confirmed" and self.reaches("major")

    def overlaps(self, other: "Finding") -> bool:
        return self.path == other.path and self.line <= other.end_line and other.line <= self.end_line


def finding_id(rule: Rule, path: str, code: str) -> str:
    """Stable while the code is: it depends on neither line numbers nor anyone's wording."""
    return sha256(f"{rule}\0{path}\0{collapse_whitespace(code)}".encode(errors="replace")).hexdigest()[:8]
