"""What came of reviewing some pieces."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from githarness.findings import Finding
from githarness.llm.errors import ModelError
from githarness.review.units import Piece

if TYPE_CHECKING:
    from githarness.context.engine import Snippet


@dataclass
class Outcome:
    findings: dict[Piece, list[Finding]] = field(default_factory=dict)
    failures: dict[Piece, ModelError] = field(default_factory=dict)
    context: list[tuple[Piece, "Snippet"]] = field(default_factory=list)  # what each answer rests on
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Outcome") -> None:
        for piece, findings in other.findings.items():
            self.findings.setdefault(piece, []).extend(findings)
        self.failures |= other.failures
        self.context += other.context
        self.dropped += other.dropped

    def keep(self, piece: Piece, finding: Finding | None) -> None:
        if finding:
            self.findings.setdefault(piece, []).append(finding)
        else:
            self.dropped["invented"] += 1
