"""Storing what a run found, did and spent."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from githarness.report.data import as_data
from githarness.report.model import Report
from githarness.server.schema import Event, Finding, Run, Spend, now
from githarness.state.journal import Entry


@dataclass(frozen=True)
class Outcome:
    """What a handler returns."""

    report: Report
    decided: Mapping[str, str] = field(default_factory=dict)  # by finding: `dismissed` or `approved`


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and no database takes the surrogates that stand for a file name's raw bytes."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def store_report(session: Session, run: Run, outcome: Outcome, events: Iterable[Entry] = ()) -> None:
    """Finish `run`, which must be attached to `session`."""
    report = outcome.report
    run.state, run.status, run.finished_at = "finished", report.status, now()
    run.report = as_data(report) | {"runId": run.id}
    run.held_lane = run.lease_until = None
    store_events(session, run, events)
    _store_findings(session, run, outcome)


def store_events(session: Session, run: Run, events: Iterable[Entry]) -> None:
    """Entries of the engine's run record. Each finished call to a model is also booked as spending."""
    for entry in events:
        time = datetime.fromisoformat(entry["time"]).astimezone(UTC).replace(tzinfo=None)
        data = {key: value for key, value in entry.items() if key not in ("time", "type", "runId")}
        session.add(Event(run_id=run.id, time=time, type=entry["type"], data=data))
        if entry["type"] == "model.finished":
            session.add(_spend(run, time, data))


def _spend(run: Run, time: datetime, call: Mapping[str, Any]) -> Spend:
    return Spend(
        time=time,
        run_id=run.id,
        member=run.member,
        repository=run.repository,
        stage=storable(call["stage"]),
        model=storable(call["model"]),
        input_tokens=call["inputTokens"],
        output_tokens=call["outputTokens"],
        usd=call["costUsd"],
    )


def _store_findings(session: Session, run: Run, outcome: Outcome) -> None:
    earlier = select(Finding).where(Finding.repository == run.repository, Finding.number == run.number)
    known = {row.finding_id: row for row in session.scalars(earlier)} if run.number else {}
    for each in outcome.report.findings:
        row = known.get(each.id) or Finding(
            run_id=run.id, repository=run.repository, number=run.number, finding_id=each.id, rule=each.rule
        )
        row.severity, row.line, row.needs_approval = each.severity, each.line, each.needs_approval
        row.path, row.title, row.outcome = storable(each.path), storable(each.title), None
        session.add(row)
    for finding_id in known.keys() & outcome.decided.keys():
        known[finding_id].outcome = outcome.decided[finding_id]
