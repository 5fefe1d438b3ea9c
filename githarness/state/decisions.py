"""What a person has decided in this clone: approvals of protected content, and dismissals."""

from pathlib import Path

from githarness.findings import Severity
from githarness.secrets import mask
from githarness.state import journal

FORMAT_VERSION = 1


class Decisions:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "decisions.jsonl"
        self._approval_order: dict[tuple[str, str], int] = {}
        self.dismissed: dict[str, Severity] = {}
        for number, entry in enumerate(journal.entries(self._path), 1):
            match entry:
                case {"type": "approved", "path": str(path), "content": str(content)}:
                    self._approval_order[path, content] = number
                case {
                    "type": "dismissed",
                    "id": str(finding),
                    "severity": "critical" | "major" | "minor" as severity,
                }:
                    self.dismissed[finding] = severity
                case {"type": "restored", "id": str(finding)}:
                    self.dismissed.pop(finding, None)

    def approves(self, path: str, content: str, replacing: str) -> bool:
        """An approval lapses once newer approved content is in place, so it cannot be replayed to go back."""
        return self._approval_order.get((path, content), 0) > self._approval_order.get((path, replacing), 0)

    def approve(self, path: str, content: str) -> None:
        self._add("approved", path=path, content=content)

    def dismiss(self, finding: str, severity: Severity, reason: str) -> None:
        self._add("dismissed", id=finding, severity=severity, reason=mask(reason))

    def restore(self, finding: str) -> None:
        self._add("restored", id=finding)

    def _add(self, kind: str, **fields: str) -> None:
        journal.append(self._path, {"version": FORMAT_VERSION, "type": kind} | fields)
