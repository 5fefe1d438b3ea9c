"""The queue. It lives in the `runs` table; a broker only wakes workers, so losing its messages loses no job."""

from datetime import timedelta
from typing import Any

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.report.model import Report, Status
from githarness.server.database import take_turn
from githarness.server.results import Outcome, storable, store_report
from githarness.server.schema import Event, OpenCheck, Run, now

MOST_ATTEMPTS = 4


def submit(session: Session, kind: str, repository: str, **columns: Any) -> Run:
    """`columns` are those of `Run`: member, payload, depends_on, lane, number, title, head."""
    run = Run(kind=kind, repository=repository.lower(), **columns)
    run.title = run.title and storable(run.title)
    for name in run.depends_on or ():
        if session.get(Run, storable(name)) is None:
            raise UsageError(f"`dependsOn` names no run: {name}. Submit that run first.")
    session.add(run)
    session.flush()
    session.add(Event(run_id=run.id, type="job.queued"))
    return run


def locked(session: Session, run_id: str) -> Run | None:
    """A run whose state nobody else changes before this transaction ends."""
    take_turn(session, "queue")
    return session.get(Run, storable(run_id), populate_existing=True)


def cancel(session: Session, run_id: str, reason: str = "interrupted") -> Run | None:
    """A queued run ends now, and a running one at its next heartbeat."""
    run = locked(session, run_id)
    if run and run.state != "finished":
        run.cancel_reason = run.cancel_reason or reason
        if run.state == "queued":
            end(session, run, "CANCELED", reason)
    return run


def end(session: Session, run: Run, status: Status, reason: str, *notes: str) -> None:
    """Finish a run for which the engine gave no report."""
    session.add(Event(run_id=run.id, type="job.ended", data={"status": status, "reason": reason}))
    report = Report(run_id=run.id, status=status, reasons=[reason], notes=list(notes))
    store_report(session, run, Outcome(report))


def claim(session: Session, lease_seconds: float) -> Run | None:
    """Lease the oldest run that may start."""
    if run := next_ready(session):
        run.state, run.held_lane, run.attempts = "running", run.lane, run.attempts + 1
        run.started_at, run.lease_until = now(), now() + timedelta(seconds=lease_seconds)
        session.add(Event(run_id=run.id, type="job.started", data={"attempt": run.attempts}))
    return run


def next_ready(session: Session) -> Run | None:
    take_turn(session, "queue")
    busy = select(Run.held_lane).where(Run.held_lane.is_not(None))
    closing = select(OpenCheck.lane).where(OpenCheck.held_until > now())
    waiting = select(Run.id, Run.depends_on).where(
        Run.state == "queued",
        or_(Run.lane.is_(None), Run.lane.not_in(busy) & Run.lane.not_in(closing)),
        or_(Run.lease_until.is_(None), Run.lease_until <= now()),
    )
    for run_id, needed in session.execute(waiting.order_by(Run.created_at)).all():
        statuses = set(session.scalars(select(Run.status).where(Run.id.in_(needed)))) if needed else set()
        if statuses <= {"SUCCEEDED"}:
            return session.get_one(Run, run_id)
        if statuses - {"SUCCEEDED", None}:
            note = "A run that this one depends on did not succeed."
            end(session, session.get_one(Run, run_id), "BLOCKED", "dependency-failed", note)
    return None


def still_held(session: Session, leased: Run) -> Run | None:
    """The run as it is now, unless its lease has passed to someone else."""
    run = locked(session, leased.id)
    return run if run and (run.state, run.attempts) == ("running", leased.attempts) else None


def put_back(session: Session, run: Run, why: str, pause_seconds: float = 0) -> None:
    if run.cancel_reason:
        end(session, run, "CANCELED", run.cancel_reason)
    elif run.attempts >= MOST_ATTEMPTS:
        end(session, run, "BLOCKED", "error", f"Given up after {run.attempts} attempts. {why}")
    else:
        run.state, run.held_lane = "queued", None
        run.lease_until = now() + timedelta(seconds=pause_seconds)
        session.add(Event(run_id=run.id, type="job.requeued", data={"reason": why}))


def sweep(session: Session) -> bool:
    """Take back the runs of workers that fell silent, and say whether any run may start."""
    take_turn(session, "queue")
    for run in session.scalars(select(Run).where(Run.state == "running", Run.lease_until < now())).all():
        put_back(session, run, "Its worker stopped.")
    return next_ready(session) is not None
