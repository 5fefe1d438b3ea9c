"""What came of a finished run, in one word. The status SUCCEEDED says only that nothing stood in the way."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from githarness.server.db import findings
from githarness.server.db.schema import RunRow

OUTCOMES = (
    "succeeded",
    "accepted",
    "waiting",
    "rejected",
    "no-change",
    "waived",
    "checks-only",
    "failed",
    "blocked",
    "canceled",
)


def outcome_of(kind: str, report: Mapping[str, Any]) -> str:
    if report["status"] != "SUCCEEDED":
        return str(report["status"]).lower()
    if kind == "task":
        state = report["proposal"]["state"] if report["proposal"] else "no-change"
        return state if state in OUTCOMES else "waiting"
    if report["waivedBy"]:
        return "waived"
    # A file that is left out on purpose has a reason. A merge group's code was reviewed in its pull request.
    lacks_model = any(file["state"] == "checked" and not file["reason"] for file in report["files"])
    return "checks-only" if lacks_model and kind != "merge_group" else "succeeded"


def record(session: Session, run: RunRow, decided: Mapping[str, str]) -> None:
    """Store all that follows from a run's report. `decided` has `dismissed` or `approved`, by finding."""
    assert run.report
    run.outcome = outcome_of(run.kind, run.report)
    findings.record(session, run, decided)
