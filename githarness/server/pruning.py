"""Deleting what is older than `KEEP_DAYS`, in short transactions."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import delete, select, tuple_
from sqlalchemy.orm import Session

from githarness.server.database import Database, take_turn
from githarness.server.schema import Base, Embedding, Run, Spend, now

_BATCH = 200


def prune(database: Database, keep_days: int) -> None:
    before, has_more = now() - timedelta(days=keep_days), True
    while has_more:
        with database.begin() as session:
            take_turn(session, "queue")
            has_more = (
                _prune_runs(session, before)
                or _prune_rows(session, Spend.time, before)
                or _prune_rows(session, Embedding.created_at, before)
            )


def _prune_runs(session: Session, before: datetime) -> bool:
    waiting = session.scalars(select(Run.depends_on).where(Run.state.in_(("queued", "running"))))
    needed = {each for ids in waiting for each in ids}
    old = select(Run.id).where(Run.finished_at < before, Run.id.not_in(needed))
    if ids := session.scalars(old.limit(_BATCH)).all():
        for table in Base.metadata.sorted_tables:
            if "run_id" in table.c:
                session.execute(delete(table).where(table.c.run_id.in_(ids)))
        session.execute(delete(Run).where(Run.id.in_(ids)))
    return bool(ids)


def _prune_rows(session: Session, time: Any, before: datetime) -> bool:
    key = time.table.primary_key.columns
    if rows := session.execute(select(*key).where(time < before).limit(_BATCH)).all():
        session.execute(delete(time.table).where(tuple_(*key).in_(rows)))
    return bool(rows)
