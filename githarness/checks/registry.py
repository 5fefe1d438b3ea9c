"""Running the built-in checks so that a crash in one costs only that check's result for that file."""

from dataclasses import dataclass, field

from githarness.findings import Finding


@dataclass
class CheckResults:
    findings: list[Finding] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by path: which check crashed on it
