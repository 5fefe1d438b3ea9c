"""Reading a stored JSON report for the pages."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from githarness.report.model import FileResult
from githarness.report.wording import some_of, unreviewed
from githarness.text import plural

_SHOWN_BY_NAME = {"secret", "approval-needed", "gate-failed", "gate-blocked"}


class Obstacle(NamedTuple):
    style: str
    text: str
    anchor: str = ""  # the part of the run's page that says more


def unreviewed_files(report: Mapping[str, Any]) -> dict[tuple[str, str], list[str]]:
    """Paths by state and reason."""
    return unreviewed(FileResult(**file) for file in report.get("files", ()))


def obstacles(report: Mapping[str, Any]) -> Iterator[Obstacle]:
    """All that keeps a run from succeeding."""
    reasons = report["reasons"]
    for finding in report["findings"]:
        text, anchor = f"{finding['title']} ({finding['path']}:{finding['line']})", f"finding-{finding['id']}"
        if finding["needsApproval"]:
            yield Obstacle("blocked", f"Needs approval: {text}", anchor)
        elif f"{finding['severity']}-finding" in reasons and finding["evidence"] != "unverified":
            yield Obstacle(finding["severity"], f"{finding['severity'].title()}: {text}", anchor)
    for gate in report["gates"]:
        if gate["required"] and gate["status"] in ("failed", "blocked"):
            why = some_of(gate.get("failedTests", []), 3) or gate["reason"]
            text = f"Gate {gate['id']} {gate['status']}" + (f": {why}" if why else "")
            yield Obstacle(gate["status"], text, "gates")
    others = [name for name in reasons if name not in _SHOWN_BY_NAME and not name.endswith("-finding")]
    failures = {why: paths for (state, why), paths in unreviewed_files(report).items() if state == "failed"}
    if others and failures:
        for why, paths in failures.items():
            yield Obstacle("blocked", f"{plural(len(paths), 'file')} not reviewed: {why}", "files")
    elif others:
        words = ", ".join(others).replace("-", " ").capitalize()
        details = [stage["detail"] for stage in report["stages"] if stage["reason"] and stage["detail"]]
        cause, anchor = (details, "task") if details else (report["notes"], "notes")
        yield Obstacle("blocked", ": ".join([words, *cause[-1:]]), anchor)
