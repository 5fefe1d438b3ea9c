"""What the user has decided in this clone: approvals of protected content, and dismissals."""

from collections.abc import Container
from pathlib import Path

from githarness.findings import Severity
from githarness.secrets import mask
from githarness.state.store import append_entry, read_entries

FORMAT_VERSION = 1


class LocalDecisions:
    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "decisions.jsonl"
        self._approvals: dict[str, list[tuple[str, str]]] = {}
        self.dismissed: dict[str, Severity] = {}
        self.reasons: dict[str, str] = {}  # of the dismissals
        self._statements: dict[str, str | None] = {}
        self.for_team: set[str] = set()  # the dismissals that were also written to the policy
        for entry in read_entries(self._path):
            match entry:
                case {
                    "type": "approved",
                    "path": str(path),
                    "content": str(content),
                    "replacing": str(replaced),
                }:
                    self._approvals.setdefault(path, []).append((replaced, content))
                case {
                    "type": "dismissed",
                    "id": str(finding),
                    "severity": "critical" | "major" | "minor" as severity,
                }:
                    self.dismissed[finding], self.reasons[finding] = severity, str(entry.get("reason", ""))
                    self._statements[finding] = entry.get("statement")
                    (self.for_team.add if entry.get("team") else self.for_team.discard)(finding)
                case {"type": "restored", "id": str(finding)}:
                    self.dismissed.pop(finding, None)

    @property
    def covered(self) -> list[tuple[str, Severity]]:
        """The id of each dismissed finding and of its statement, with the severity that was dismissed."""
        return [
            (id, severity)
            for finding, severity in self.dismissed.items()
            for id in (finding, self._statements[finding])
            if id
        ]

    def follow_policy(self, listed: Container[str]) -> None:
        """Leave out the team's dismissals that the policy no longer lists."""
        self.dismissed = {
            id: severity for id, severity in self.dismissed.items() if id in listed or id not in self.for_team
        }

    def approves(self, path: str, content: str, replacing: str) -> bool:
        """Whether a chain of approvals leads from `replacing` to `content`. An old one cannot undo a newer edit."""
        reached = {replacing}
        for replaced, approved in self._approvals.get(path, []):
            if approved == replacing:
                reached = {replacing}
            elif replaced in reached:
                reached.add(approved)
        return content in reached - {replacing}

    def approve(self, path: str, content: str, replacing: str) -> None:
        self._add("approved", path=path, content=content, replacing=replacing)

    def dismiss(
        self,
        finding: str,
        severity: Severity,
        reason: str,
        statement: str | None = None,
        *,
        team: bool = False,
    ) -> None:
        self._add(
            "dismissed", id=finding, severity=severity, reason=mask(reason), statement=statement, team=team
        )

    def restore(self, finding: str) -> None:
        self._add("restored", id=finding)

    def _add(self, kind: str, **fields: str | bool | None) -> None:
        append_entry(self._path, {"version": FORMAT_VERSION, "type": kind} | fields)
