"""The record of runs: what a member may request, which runs may start, leases, and storing a result."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, RootModel
from pydantic.alias_generators import to_camel
from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.report.data import as_data
from githarness.report.model import Reason, Report, Status
from githarness.secrets import mask
from githarness.server.db import advisory_lock, outcomes
from githarness.server.db.schema import (
    CancelReason,
    EventRow,
    OpenCheck,
    RunRow,
    Spend,
    now,
    storable,
)
from githarness.settings import Mode
from githarness.state.store import Entry

MOST_ATTEMPTS = 4


def _inside_repository(path: str) -> str:
    if path.startswith(("/", "~")) or "\\" in path or path[1:2] == ":" or ".." in path.split("/"):
        raise ValueError("write it from the repository's root, with `/` and without `..`")
    return path


_Name = Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]
_GitRef = Annotated[
    str, Field(max_length=255, pattern=r"^[^-\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]*$")
]
_UploadedPath = Annotated[
    str, Field(max_length=1024, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(_inside_repository)
]
_UploadedProse = Annotated[str, Field(max_length=100_000), AfterValidator(lambda text: storable(mask(text)))]


class _RunRequest(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    repository: str
    depends_on: list[_Name] = Field(default=[], max_length=50)
    mode: Mode | None = None


class ReviewRequest(_RunRequest):
    kind: Literal["review"]
    head: _GitRef
    base: _GitRef | None = None


class TaskRequest(_RunRequest):
    kind: Literal["task"]
    goal: _UploadedProse = Field(pattern=r"\S")
    spec: _UploadedProse = ""
    head: _GitRef | None = None
    agents: list[_Name] = Field(default=[], max_length=10)
    files: list[_UploadedPath] = Field(default=[], max_length=100)
    allowed_paths: list[_UploadedPath] | None = Field(default=None, min_length=1, max_length=100)
    required_checks: list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]] | None = None
    max_attempts: int | None = Field(default=None, ge=1, le=10)
    timeout_ms: int | None = Field(default=None, ge=1, le=7_200_000)


class AnyRunRequest(RootModel[Annotated[ReviewRequest | TaskRequest, Field(discriminator="kind")]]):
    pass


@dataclass(frozen=True)
class RunResult:
    """What a handler returns."""

    report: Report
    decided: Mapping[str, str] = field(default_factory=dict)  # by finding: `dismissed` or `approved`


def submit(session: Session, kind: str, repository: str, **columns: Any) -> RunRow:
    """`columns` are those of `RunRow`: member, payload, depends_on, lane, number, title, head."""
    run = RunRow(kind=kind, repository=repository.lower(), **columns)
    run.title = run.title and storable(run.title)
    for name in run.depends_on or ():
        if session.get(RunRow, storable(name)) is None:
            raise UsageError(f"`dependsOn` names no run: {name}. Submit that run first.")
    session.add(run)
    session.flush()
    session.add(EventRow(run_id=run.id, type="job.queued"))
    return run


def locked(session: Session, run_id: str) -> RunRow | None:
    """Load a run, and keep others from changing its state until this transaction ends."""
    advisory_lock(session, "queue")
    return session.get(RunRow, storable(run_id), populate_existing=True)


def cancel(session: Session, run_id: str, reason: CancelReason = "interrupted") -> RunRow | None:
    """A queued run ends now, and a running one at its next heartbeat."""
    run = locked(session, run_id)
    if run and run.state != "finished":
        run.cancel_reason = run.cancel_reason or reason
        if run.state == "queued":
            end(session, run, "CANCELED", reason)
    return run


def end(session: Session, run: RunRow, status: Status, reason: Reason, *notes: str) -> None:
    """Finish a run for which the engine gave no report."""
    session.add(EventRow(run_id=run.id, type="job.ended", data={"status": status, "reason": reason}))
    report = Report(run_id=run.id, status=status, reasons=[reason], notes=list(notes))
    store_report(session, run, RunResult(report))


def claim(session: Session, run_id: str, lease_seconds: float) -> RunRow | None:
    """Lease the run if it may start now. Of several messages for one run, only the first gets it."""
    run = locked(session, run_id)
    if not run or run_id not in ready(session, RunRow.lane == run.lane if run.lane else RunRow.id == run_id):
        return None
    run.state, run.held_lane, run.attempts = "running", run.lane, run.attempts + 1
    run.started_at, run.lease_until = now(), now() + timedelta(seconds=lease_seconds)
    session.add(EventRow(run_id=run.id, type="job.started", data={"attempt": run.attempts}))
    return run


def ready(session: Session, *conditions: ColumnElement[bool]) -> list[str]:
    """The runs that may start, oldest first and one for each lane. Those whose dependency failed are ended."""
    advisory_lock(session, "queue")
    busy = select(RunRow.held_lane).where(RunRow.held_lane.is_not(None))
    closing = select(OpenCheck.lane).where(OpenCheck.held_until > now())
    waiting = select(RunRow.id, RunRow.lane, RunRow.depends_on).where(
        RunRow.state == "queued",
        or_(RunRow.lane.is_(None), RunRow.lane.not_in(busy) & RunRow.lane.not_in(closing)),
        or_(RunRow.lease_until.is_(None), RunRow.lease_until <= now()),
        *conditions,
    )
    first_by_lane: dict[str, str] = {}
    for run_id, lane, needed in session.execute(waiting.order_by(RunRow.created_at)).all():
        statuses = (
            set(session.scalars(select(RunRow.status).where(RunRow.id.in_(needed)))) if needed else set()
        )
        if statuses <= {"SUCCEEDED"}:
            first_by_lane.setdefault(lane or run_id, run_id)
        elif statuses - {"SUCCEEDED", None}:
            note = "A run that this one depends on did not succeed."
            end(session, session.get_one(RunRow, run_id), "BLOCKED", "dependency-failed", note)
    return list(first_by_lane.values())


def still_held(session: Session, leased: RunRow) -> RunRow | None:
    """Reload a leased run. Return None if its lease has passed to another worker."""
    run = locked(session, leased.id)
    return run if run and (run.state, run.attempts) == ("running", leased.attempts) else None


def requeue(session: Session, run: RunRow, note: str, pause_seconds: float = 0) -> None:
    if run.cancel_reason:
        end(session, run, "CANCELED", run.cancel_reason)
    elif run.attempts >= MOST_ATTEMPTS:
        end(session, run, "BLOCKED", "error", f"Given up after {run.attempts} attempts. {note}")
    else:
        run.state, run.held_lane = "queued", None
        run.lease_until = now() + timedelta(seconds=pause_seconds)
        session.add(EventRow(run_id=run.id, type="job.requeued", data={"reason": note}))


def requeue_lapsed(session: Session) -> None:
    advisory_lock(session, "queue")
    for run in session.scalars(
        select(RunRow).where(RunRow.state == "running", RunRow.lease_until < now())
    ).all():
        requeue(session, run, "Its worker stopped.")


def store_report(session: Session, run: RunRow, result: RunResult, events: Iterable[Entry] = ()) -> None:
    """Finish `run`, which must be attached to `session`."""
    report = result.report
    run.state, run.status, run.finished_at = "finished", report.status, now()
    run.report = as_data(report) | {"runId": run.id}
    run.held_lane = run.lease_until = None
    store_events(session, run, events)
    outcomes.record(session, run, result.decided)


def store_events(session: Session, run: RunRow, events: Iterable[Entry]) -> None:
    """Store entries of a run's record, and book each finished call to a model as spending."""
    for entry in events:
        time = datetime.fromisoformat(entry["time"]).astimezone(UTC).replace(tzinfo=None)
        data = {key: value for key, value in entry.items() if key not in ("time", "type", "runId")}
        session.add(EventRow(run_id=run.id, time=time, type=entry["type"], data=data))
        if entry["type"] == "model.finished":
            session.add(_spend(run, time, data))


def _spend(run: RunRow, time: datetime, call: Mapping[str, Any]) -> Spend:
    return Spend(
        time=time,
        run_id=run.id,
        member=run.member,
        author=run.author,
        repository=run.repository,
        stage=storable(call["stage"]),
        model=storable(call["model"]),
        input_tokens=call["inputTokens"],
        output_tokens=call["outputTokens"],
        usd=call["costUsd"],
    )
