"""What came of reviewing some pieces."""

from collections import Counter
from dataclasses import dataclass, field

from githarness.findings import Finding
from githarness.llm.errors import ModelError
from githarness.review.units import Piece


@dataclass
class Outcome:
    findings: dict[Piece, list[Finding]] = field(default_factory=dict)
    failures: dict[Piece, ModelError] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Outcome") -> None:
        for piece, findings in other.findings.items():
            self.findings.setdefault(piece, []).extend(findings)
        self.failures |= other.failures
        self.dropped += other.dropped

    def keep(self, piece: Piece, finding: Finding | None) -> None:
        if finding:
            self.findings.setdefault(piece, []).append(finding)
        else:
            self.dropped["invented"] += 1
