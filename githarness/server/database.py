"""Connecting to SQLite or PostgreSQL, and bringing its schema up to date."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config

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


def take_turn(session: Session, name: str) -> None:
    """Wait until no other transaction holds `name`. In SQLite, every transaction is alone already."""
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
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # a reader that later writes would fail, not wait

    return engine


def _migrate(session: Session) -> None:
    from alembic import command, config, util

    take_turn(session, "migration")
    settings = config.Config(attributes={"connection": session.connection()})
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise UsageError(f"The database is from a newer githarness: upgrade this one. {error}") from None
