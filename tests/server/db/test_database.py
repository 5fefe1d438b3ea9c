from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from githarness.review.precedents import Precedent
from githarness.server.config import Config
from githarness.server.db import open_database, precedents, prune, queue
from githarness.server.db.schema import (
    Base,
    Delivery,
    Embedding,
    EventRow,
    Patch,
    RunRow,
    Spend,
    now,
)
from tests.server.hub import count

# On SQLite, Alembic cannot compare an index on an expression. On PostgreSQL it does.
pytestmark = pytest.mark.filterwarnings("ignore:.*expression-based index")


def test_the_migration_builds_the_schema(database):
    with database.begin() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_only_what_is_old_and_not_needed_is_pruned(empty_database_url, tmp_path):
    database = open_database(Config(data_dir=tmp_path, database_url=empty_database_url))
    long_ago = now() - timedelta(days=41)
    with database.begin() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
        old, needed, recent = (queue.submit(session, "task", "acme/shop") for _ in range(3))
        waiting = queue.submit(session, "task", "acme/shop", depends_on=[needed.id], created_at=long_ago)
        for run in (old, needed, recent):
            queue.end(session, run, "FAILED", "error")
            session.add_all(
                [Patch(run_id=run.id, content=b""), Delivery(id=run.id, event="x", run_id=run.id)]
            )
        old.finished_at = needed.finished_at = long_ago
        session.add(Spend(run_id=old.id, time=long_ago, stage="s", model="m"))
        for number, time in enumerate([now(), *[long_ago] * 250]):
            session.add(Spend(time=time, stage="s", model="m"))
            session.add(Embedding(repository="r", model="m", digest=str(number), vector=b"", created_at=time))
    prune(database, 40)
    with database.begin() as session:
        assert set(session.scalars(select(RunRow.id))) == {needed.id, recent.id, waiting.id}
    assert [count(database, each) for each in (Patch, Delivery, EventRow, Spend, Embedding)] == [
        2,
        2,
        5,
        1,
        1,
    ]


def test_a_pull_request_learns_the_standing_reasons_of_the_others(database):
    first, second = (Precedent(id, "a.py", "A defect", "It cannot be zero", "ada") for id in "ab")
    with database.begin() as session:
        precedents.replace(session, "acme/shop", 1, [first, second])
        precedents.replace(session, "acme/shop", 1, [second])
        precedents.replace(session, "acme/shop", 2, [first])
        precedents.replace(session, "acme/docs", 3, [first])
        assert precedents.earlier(session, "acme/shop", 2) == [second]
