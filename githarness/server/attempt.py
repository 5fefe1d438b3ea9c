"""One attempt at a run. It has a process to itself, so a handler may set variables and change folder."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from pkgutil import resolve_name
from threading import Event, Lock, Thread

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.secrets import mask
from githarness.server import jobs
from githarness.server.clones import clone_of
from githarness.server.config import PREFIX, Config
from githarness.server.database import open_database
from githarness.server.results import Outcome, store_events, store_report
from githarness.server.schema import Run, now
from githarness.state import journal

# By kind: a function from `Attempt` to `Outcome`. Cancellation reaches it as KeyboardInterrupt.
# `UsageError` ends the run as BLOCKED; after any other error it is tried again.
HANDLERS: dict[str, str] = {
    "pull_request": "githarness.server.pull_requests:review",
    "merge_group": "githarness.server.pull_requests:review",
    "review": "githarness.server.member_runs:review",
    "task": "githarness.server.member_runs:task",
}


class Attempt:
    def __init__(self, config: Config, run: Run) -> None:
        self.config, self.run = config, run
        self.database = open_database(config, migrate=False)
        self._records: Path | None = None
        self._earlier: set[Path] = set()
        self._copied: dict[Path, int] = {}
        self._done, self._reporting = Event(), Lock()
        self._renewed = time.monotonic()

    @contextmanager
    def clone(self, pool: str) -> Iterator[Repository]:
        """A clone of the run's repository. What the engine records there meanwhile becomes the run's events."""
        with clone_of(self.config, self.run.repository, pool) as clone:
            self._earlier = set(clone.state_dir.glob("runs/*.jsonl"))
            self._records = clone.state_dir
            try:
                yield clone
            finally:
                with self._reporting:  # later records are those of whoever has the clone next
                    self._find_records()
                    self._records = None

    def conduct(self, handler: str) -> None:
        if self._renew() is None:
            return
        for watch in (self._keep_lease, self._stop_without_lease):
            Thread(target=watch, daemon=True).start()
        outcome, refusal = None, None
        try:
            try:
                outcome = resolve_name(handler)(self)
            finally:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
        except KeyboardInterrupt:
            pass
        except UsageError as error:
            refusal = mask(str(error))
        finally:
            self._done.set()
            with self._reporting, self.database.begin() as session:
                self._copied = self._copy_events(session)
                if run := jobs.still_held(session, self.run):
                    _finish(session, run, outcome, refusal)

    def _keep_lease(self) -> None:
        interrupted = False
        while not self._done.wait(min(self.config.lease_seconds / 6, 1)):
            asked = time.monotonic()
            try:
                run = self._renew()
            except DBAPIError:
                continue
            if self._done.is_set():
                return
            if run is None:
                os._exit(1)
            self._renewed = asked
            if run.cancel_reason and not interrupted:
                interrupted = True
                os.kill(os.getpid(), signal.SIGINT)

    def _stop_without_lease(self) -> None:
        """Cut off from the database, end before another worker may start the same run."""
        while not self._done.wait(self.config.lease_seconds / 20):
            if time.monotonic() - self._renewed > self.config.lease_seconds * 0.8:
                os._exit(1)

    def _renew(self) -> Run | None:
        with self._reporting:
            with self.database.begin() as session:
                if run := jobs.still_held(session, self.run):
                    run.lease_until = now() + timedelta(seconds=self.config.lease_seconds)
                copied = self._copy_events(session)
            self._copied = copied
            return run

    def _find_records(self) -> None:
        for path in set(self._records.glob("runs/*.jsonl")) - self._earlier if self._records else ():
            self._copied.setdefault(path, 0)

    def _copy_events(self, session: Session) -> dict[Path, int]:
        self._find_records()
        copied = dict(self._copied)
        for path in sorted(copied):
            entries = list(journal.entries(path))
            store_events(session, self.run, entries[copied[path] :])
            copied[path] = len(entries)
        return copied


def _finish(session: Session, run: Run, outcome: Outcome | None, refusal: str | None) -> None:
    if outcome and outcome.report.reasons != ["interrupted"]:
        store_report(session, run, outcome)
    elif outcome and run.cancel_reason:
        outcome.report.reasons = [run.cancel_reason]
        store_report(session, run, outcome)
    elif refusal:
        jobs.end(session, run, "BLOCKED", "error", refusal)


def attempt(config: Config, run: Run, handler: str) -> None:
    """The process's entry point. If it leaves the run unfinished, the worker puts it back."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]  # nothing that the engine starts needs the server's secrets
    Attempt(config, run).conduct(handler)
