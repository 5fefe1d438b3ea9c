"""What every run of this user has spent and set aside. SQLite keeps it right across processes."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from platformdirs import user_data_path

from githarness.processes import start_of
from githarness.report.model import Usage

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT_VERSION = 1
_LOCK_SECONDS = 5
_ROUNDING_USD = 1e-9
_SCHEMA = (
    """CREATE TABLE calls (time TEXT, day TEXT, run TEXT, repository TEXT, stage TEXT, model TEXT,
        input_tokens INTEGER, output_tokens INTEGER, usd REAL)""",
    "CREATE INDEX calls_by_run ON calls (run, usd)",
    "CREATE TABLE months (month TEXT PRIMARY KEY, usd REAL)",  # so that a call need not add up the month
    "CREATE TABLE holds (id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, usd REAL, pid INTEGER, expires REAL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class LedgerError(Exception):
    """The message names the file, the cause and the remedy."""


class Totals(NamedTuple):
    """USD, of calls whose price is known."""

    month: float = 0.0
    run: float = 0.0


class LedgerEntry(NamedTuple):
    time: str
    day: str  # by the user's clock, as is the month
    run: str
    repository: str | None
    stage: str
    model: str
    usage: Usage


def ledger_file() -> Path:
    return user_data_path("githarness", appauthor=False) / "ledger.sqlite3"


def calls_this_month() -> Iterator[LedgerEntry]:
    """Oldest first."""
    if ledger_file().exists():
        with _transaction() as database:
            rows = database.execute("SELECT * FROM calls WHERE day LIKE ? ORDER BY time", [f"{_month()}-%"])
            found = rows.fetchall()  # runs must not wait for whoever reads them
        for when, day, run, repository, stage, model, *figures in found:
            yield LedgerEntry(when, day, run, repository, stage, model, Usage(1, *figures))


class Ledger:
    """One run's access to the ledger. Every method may raise `LedgerError`."""

    def __init__(self, run_id: str, repository: Path | None) -> None:
        self._run = run_id
        self._repository = repository and str(repository).encode("utf-8", "replace").decode()

    def spent(self) -> Totals:
        with _transaction() as database:
            return self._spent(database)

    def hold(self, usd: float, limits: Totals, seconds: float) -> int | None:
        """Set money aside for at most `seconds`. None if it does not fit beside what others hold."""
        with _transaction() as database:
            if not self._fits(database, usd, limits):
                _drop_stale_holds(database)
                if not self._fits(database, usd, limits):
                    return None
            row = (self._run, usd, os.getpid(), time.time() + seconds)
            return database.execute("INSERT INTO holds VALUES (NULL, ?, ?, ?, ?)", row).lastrowid

    def settle(self, hold: int | None, stage: str, model: str, used: Usage) -> Totals:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        with _transaction() as database:
            database.execute("DELETE FROM holds WHERE id = ? OR expires < ?", (hold, time.time()))
            if used.calls:
                where = (now, date.today().isoformat(), self._run, self._repository, stage, model)
                figures = (used.input_tokens, used.output_tokens, used.cost_usd)
                database.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*where, *figures))
                database.execute(
                    "INSERT INTO months VALUES (?, ?) ON CONFLICT (month) DO UPDATE SET usd = usd + excluded.usd",
                    (_month(), used.cost_usd or 0.0),
                )
            return self._spent(database)

    def _spent(self, database: "Connection") -> Totals:
        month = database.execute("SELECT total(usd) FROM months WHERE month = ?", [_month()]).fetchone()
        run = database.execute("SELECT total(usd) FROM calls WHERE run = ?", [self._run]).fetchone()
        return Totals(*month, *run)

    def _fits(self, database: "Connection", usd: float, limits: Totals) -> bool:
        held = database.execute(
            "SELECT total(usd), total(usd * (run = ?)) FROM holds", [self._run]
        ).fetchone()
        return all(
            spent + aside + usd <= limit + _ROUNDING_USD
            for spent, aside, limit in zip(self._spent(database), held, limits, strict=True)
        )


def _month() -> str:
    return f"{date.today():%Y-%m}"


def _drop_stale_holds(database: "Connection") -> None:
    pids = [pid for (pid,) in database.execute("SELECT DISTINCT pid FROM holds")]
    database.executemany("DELETE FROM holds WHERE pid = ?", [[pid] for pid in pids if start_of(pid) is None])
    database.execute("DELETE FROM holds WHERE expires < ?", [time.time()])


@contextmanager
def _transaction() -> Iterator["Connection"]:
    import sqlite3  # a review that asks no model does without it

    path = ledger_file()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")  # still safe against a kill; a commit must not wait
            database.execute("BEGIN IMMEDIATE")
            _prepare(database, path)
            yield database
            database.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(
            f"The spending ledger {path} cannot be used ({error}). Make it writable or, if damaged, move it away."
        ) from None


def _prepare(database: "Connection", path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == FORMAT_VERSION:
        return
    if version or database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise LedgerError(
            f"The spending ledger {path} has format {version}, not {FORMAT_VERSION}. "
            "Upgrade githarness, or move the file away."
        )
    for statement in _SCHEMA:
        database.execute(statement)
