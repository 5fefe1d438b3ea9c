"""The database, SQLite or PostgreSQL: connecting, migrating, locking and deleting old rows."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Executable,
    create_engine,
    delete,
    event,
    make_url,
    select,
    text,
    tuple_,
)
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config
from githarness.server.db.schema import (
    ANY_COMMIT,
    Base,
    Embedding,
    FindingRow,
    PrecedentRow,
    PullRequestRow,
    RunRow,
    Spend,
    now,
)

_PRUNE_BATCH = 200

Database = sessionmaker[Session]
"""`with database.begin() as session` is one transaction. Keep it short, and never nest two: SQLite has one writer."""


def open_database(config: Config, *, migrate: bool = True) -> Database:
    config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = sessionmaker(_engine(config), expire_on_commit=False)
    if migrate:
        try:
            with database.begin() as session:
                _migrate(session)
        except DBAPIError as error:
            raise UsageError(
                f"The database cannot be used; check {PREFIX}DATABASE_URL. {error.orig}"
            ) from None
    return database


def fetch(database: Database, query: Executable) -> list[Any]:
    """The rows of one query, in its own transaction so that SQLite's writers wait as little as possible."""
    with database.begin() as session:
        return list(session.execute(query))


def advisory_lock(session: Session, name: str) -> None:
    """Hold the lock `name` until the transaction ends. SQLite runs one transaction at a time anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(text("SELECT pg_advisory_xact_lock(hashtext(:name))"), {"name": name})


def _engine(config: Config) -> Engine:
    url = URL.create("sqlite", database=str(config.data_dir / "server.sqlite3"))
    try:
        url = make_url(config.database_url.get_secret_value()) if config.database_url else url
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return create_engine(
            url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, hide_parameters=True
        )
    if url.drivername != "sqlite" or not url.database:
        raise UsageError(f"{PREFIX}DATABASE_URL must look like postgresql://user:password@host/name.")
    engine = create_engine(url, connect_args={"timeout": 30, "isolation_level": None}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def lock_at_once(connection: Connection) -> None:
        # Without IMMEDIATE, a transaction that reads and then writes fails instead of waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _migrate(session: Session) -> None:
    from alembic import command, config, util

    advisory_lock(session, "migration")
    settings = config.Config(attributes={"connection": session.connection()})
    settings.set_main_option("script_location", f"{__name__}:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise UsageError(f"The database is from a newer githarness: upgrade this one. {error}") from None


def prune(database: Database, keep_days: int) -> None:
    """Delete what is older than `keep_days` and no longer open, in short transactions."""
    before, has_more = now() - timedelta(days=keep_days), True
    while has_more:
        with database.begin() as session:
            advisory_lock(session, "queue")
            has_more = (
                _prune_runs(session, before)
                or _prune_rows(session, Spend.time, before)
                or _prune_rows(session, Embedding.created_at, before)
                or _prune_rows(session, PullRequestRow.changed_at, before, PullRequestRow.is_closed.is_(True))
                or _prune_rows(session, PrecedentRow.created_at, before)
            )


def _prune_runs(session: Session, before: datetime) -> bool:
    waiting = session.scalars(select(RunRow.depends_on).where(RunRow.state.in_(("queued", "running"))))
    needed = {run_id for ids in waiting for run_id in ids}
    # Nothing can close a finding of a commit id, so it does not keep its run.
    open_finding = select(FindingRow.id).where(
        FindingRow.run_id == RunRow.id,
        FindingRow.state == "open",
        FindingRow.branch.is_distinct_from(ANY_COMMIT),
    )
    open_pull = select(PullRequestRow.number).where(
        PullRequestRow.run_id == RunRow.id, ~PullRequestRow.is_closed
    )
    old = select(RunRow.id).where(
        RunRow.finished_at < before, RunRow.id.not_in(needed), ~open_finding.exists(), ~open_pull.exists()
    )
    if ids := session.scalars(old.limit(_PRUNE_BATCH)).all():
        for table in Base.metadata.sorted_tables:
            if "run_id" in table.c:
                session.execute(delete(table).where(table.c.run_id.in_(ids)))
        session.execute(delete(RunRow).where(RunRow.id.in_(ids)))
    return bool(ids)


def _prune_rows(session: Session, time: Any, before: datetime, *conditions: ColumnElement[bool]) -> bool:
    key = time.table.primary_key.columns
    if rows := session.execute(select(*key).where(time < before, *conditions).limit(_PRUNE_BATCH)).all():
        session.execute(delete(time.table).where(tuple_(*key).in_(rows)))
    return bool(rows)
