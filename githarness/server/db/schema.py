"""The tables. Times are UTC, without a zone. A change here needs a migration."""

import re
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

from sqlalchemy import JSON, ForeignKey, Index, String, func
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

MemberRole = Literal["admin", "member"]
State = Literal["queued", "running", "finished"]
FindingState = Literal["open", "fixed", "dismissed", "closed"]
# Only in rows of the first release: a branch's repeats, and the findings of tasks and merge groups.
UNTRACKED = "untracked"
ANY_COMMIT = "a commit"  # Stands for the branch in reviews of a commit id. No branch's name has a space.
CancelReason = Literal["interrupted", "superseded"]


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def storable(text: str) -> str:
    """Replace what a database refuses: NUL, and the surrogates that stand for a file name's raw bytes."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


class Base(DeclarativeBase):
    type_annotation_map = {dict[str, Any]: JSON(none_as_null=True), list[str]: JSON}


class Member(Base):
    __tablename__ = "members"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[MemberRole] = mapped_column(String, default="member")
    monthly_budget: Mapped[float | None]  # USD; None is no limit
    stage_budgets: Mapped[dict[str, Any] | None]  # USD a month, by stage
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    member: Mapped[str] = mapped_column(ForeignKey("members.name"))
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class RunRow(Base):
    """Both the job in the queue and its result."""

    __tablename__ = "runs"
    __table_args__ = (
        Index("runs_by_state", "state", "created_at"),
        Index("runs_by_outcome", "outcome", "created_at", "repository"),
        Index("runs_by_kind", "kind", "created_at", "repository", "id"),
        Index("runs_by_repository", "repository", "created_at"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: uuid4().hex)
    kind: Mapped[str]
    repository: Mapped[str]
    number: Mapped[int | None]  # of the pull request
    title: Mapped[str | None]
    head: Mapped[str | None]
    member: Mapped[str | None] = mapped_column(ForeignKey("members.name"))
    author: Mapped[str | None]  # of the pull request
    payload: Mapped[dict[str, Any]] = mapped_column(default=dict)
    depends_on: Mapped[list[str]] = mapped_column(default=list)
    lane: Mapped[str | None] = mapped_column(index=True)  # a pull request or merge group
    held_lane: Mapped[str | None] = mapped_column(unique=True)  # so that its runs never overlap
    state: Mapped[State] = mapped_column(String, default="queued")
    attempts: Mapped[int] = mapped_column(default=0)  # also tells a lease's holder from an earlier one
    lease_until: Mapped[datetime | None]  # while queued: not to be started before
    cancel_reason: Mapped[CancelReason | None] = mapped_column(String)
    status: Mapped[str | None]  # the report's, once finished
    outcome: Mapped[str | None]  # once finished, one of `outcomes.OUTCOMES`
    report: Mapped[dict[str, Any] | None]  # as `--format json` prints it
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)


class EventRow(Base):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    time: Mapped[datetime] = mapped_column(default=now)
    type: Mapped[str]
    data: Mapped[dict[str, Any]] = mapped_column(default=dict)


class FindingRow(Base):
    """One row for a finding in a pull request or branch, however many runs report it: `run_id` is the last."""

    __tablename__ = "findings"
    __table_args__ = (
        Index("findings_by_subject", "repository", "number", "branch"),
        Index(
            "findings_by_state",
            "state",
            "severity",
            "rule",
            "needs_approval",
            "outcome",
            "repository",
            "number",
            "created_at",
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    repository: Mapped[str]
    number: Mapped[int | None]
    branch: Mapped[str | None]  # of a member's review, or `ANY_COMMIT`
    finding_id: Mapped[str]
    rule: Mapped[str]
    severity: Mapped[str]
    path: Mapped[str]
    line: Mapped[int]
    title: Mapped[str]
    needs_approval: Mapped[bool] = mapped_column(default=False)
    state: Mapped[str] = mapped_column(default="open")  # a `FindingState`, or `UNTRACKED`
    outcome: Mapped[str | None]  # dismissed or approved; either gives the state dismissed
    fixed_in: Mapped[str | None]  # a commit
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class PullRequestRow(Base):
    __tablename__ = "pull_requests"

    repository: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"), index=True)  # its latest verdict
    is_held: Mapped[bool] = mapped_column(default=False)  # that verdict does not pass its check
    is_closed: Mapped[bool] = mapped_column(default=False)
    changed_at: Mapped[datetime] = mapped_column(default=now, index=True)


class PrecedentRow(Base):
    """A finding that someone dismissed in a pull request, and why."""

    __tablename__ = "precedents"

    repository: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[str] = mapped_column(primary_key=True)
    path: Mapped[str]
    title: Mapped[str]
    reason: Mapped[str]
    author: Mapped[str]  # of the reason
    created_at: Mapped[datetime] = mapped_column(default=now)


class Spend(Base):
    """One call to a model. One through the gateway has no run and no repository."""

    __tablename__ = "spend"
    __table_args__ = (Index("spend_by_member", "member", "time"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime] = mapped_column(default=now, index=True)
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"), index=True)
    member: Mapped[str | None] = mapped_column(ForeignKey("members.name"))
    author: Mapped[str | None]  # of the pull request, whose calls have no member
    repository: Mapped[str | None]
    stage: Mapped[str]  # or the agent
    model: Mapped[str]
    input_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    usd: Mapped[float | None]  # None when the price is unknown


class Hold(Base):
    """Money reserved from a member's budget, for a call or a run that is under way."""

    __tablename__ = "holds"

    id: Mapped[str] = mapped_column(primary_key=True)
    member: Mapped[str] = mapped_column(ForeignKey("members.name"))
    stage: Mapped[str | None]
    usd: Mapped[float]
    expires: Mapped[datetime | None]


class Patch(Base):
    """A task's proposal, as `git apply` takes it."""

    __tablename__ = "patches"
    __table_args__ = (Index("patches_by_decision", "decision", "run_id"),)

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    content: Mapped[bytes] = mapped_column(deferred=True)  # emptied by a rejection
    decision: Mapped[str | None]  # accepted or rejected


class Delivery(Base):
    """A webhook that became a run. A redelivery has the same id."""

    __tablename__ = "deliveries"

    id: Mapped[str] = mapped_column(primary_key=True)
    event: Mapped[str]
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    received_at: Mapped[datetime] = mapped_column(default=now)


class OpenCheck(Base):
    """A commit whose check a run has yet to finish."""

    __tablename__ = "open_checks"

    lane: Mapped[str] = mapped_column(primary_key=True)
    head: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"))
    held_until: Mapped[datetime | None]  # by a worker that is finishing it


class Embedding(Base):
    __tablename__ = "embeddings"

    repository: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)  # of the text
    vector: Mapped[bytes]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


# Each holds all that a daily chart reads, in the order in which it is added up, so nothing is sorted.
RUN_DAY, SPEND_DAY = func.date(RunRow.created_at), func.date(Spend.time)
Index("runs_by_day", RUN_DAY, RunRow.outcome, RunRow.state, RunRow.repository, RunRow.created_at)
Index("spend_by_day_and_stage", SPEND_DAY, Spend.stage, Spend.repository, Spend.usd, Spend.time)
Index("spend_by_day_and_repository", SPEND_DAY, Spend.repository, Spend.usd, Spend.time)
Index(
    "spend_by_day_and_member", SPEND_DAY, Spend.member, Spend.author, Spend.repository, Spend.usd, Spend.time
)
