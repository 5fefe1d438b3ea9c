"""One attempt at a run, with its lease and its clone of the repository.

An attempt has its own process, so a handler may set variables and change folder.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from threading import Event, Lock, Thread
from typing import get_args

from filelock import FileLock, Timeout
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher
from githarness.git.repository import GitError, Repository
from githarness.hosts.ci import fetched_job
from githarness.pipeline.job import Job
from githarness.prompt_library import library_in_repository
from githarness.secrets import mask
from githarness.server.config import PREFIX, Config
from githarness.server.db import open_database, queue
from githarness.server.db.queue import RunResult, store_events, store_report
from githarness.server.db.schema import RunRow, now
from githarness.server.models import refuse_programs
from githarness.settings import SETTINGS_FILES, Role, Settings
from githarness.state.store import read_entries
from githarness.temporary import remove_tree

_GIT_SETTINGS = {
    "fetch.unpackLimit": "1",  # a pack arrives whole or not at all, even if the worker is killed
    "gc.autoDetach": "false",
    "maintenance.auto": "false",
}
# By kind: a function from `Attempt` to `RunResult`. Cancellation reaches it as KeyboardInterrupt.
# `UsageError` ends the run as BLOCKED; after any other error it is tried again.
HANDLERS: dict[str, str] = {
    "pull_request": "githarness.server.worker.pull_requests:review",
    "merge_group": "githarness.server.worker.pull_requests:review",
    "review": "githarness.server.worker.member_runs:review",
    "task": "githarness.server.worker.member_runs:task",
}


class Attempt:
    def __init__(self, config: Config, run: RunRow) -> None:
        self.config, self.run = config, run
        self.database = open_database(config, migrate=False)
        self._records: Path | None = None
        self._earlier: set[Path] = set()
        self._copied: dict[Path, int] = {}
        self._done, self._reporting = Event(), Lock()
        self._renewed = time.monotonic()
        self._is_interrupted = False

    @contextmanager
    def clone(self, pool: str) -> Iterator[Repository]:
        """A clone of the run's repository. What the engine records there meanwhile becomes the run's events."""
        with clone_of(self.config, self.run.repository, pool) as clone:
            self._earlier = set(clone.state_dir.glob("runs/*.jsonl"))
            self._records = clone.state_dir
            try:
                yield clone
            finally:
                with self._reporting:  # Later records belong to the clone's next user.
                    self._find_records()
                    self._records = None

    def execute(self) -> None:
        if self._renew() is None:
            return
        sys.unraisablehook = self._note_dropped
        for watch in (self._keep_lease, self._stop_without_lease):
            Thread(target=watch, daemon=True).start()
        result, refusal = None, None
        try:
            try:
                result = resolve_name(HANDLERS[self.run.kind])(self)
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
                if run := queue.still_held(session, self.run):
                    _finish(session, run, result, refusal)

    def _keep_lease(self) -> None:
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
            if run.cancel_reason and not self._is_interrupted:
                self._is_interrupted = True
                os.kill(os.getpid(), signal.SIGINT)

    def _note_dropped(self, dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an interrupt that arrives in a finalizer, so the next heartbeat must send another."""
        if dropped.exc_type is KeyboardInterrupt:
            self._is_interrupted = False
        else:
            sys.__unraisablehook__(dropped)

    def _stop_without_lease(self) -> None:
        """Exit if the lease cannot be renewed, before another worker may start the same run."""
        while not self._done.wait(self.config.lease_seconds / 20):
            if time.monotonic() - self._renewed > self.config.lease_seconds * 0.8:
                os._exit(1)

    def _renew(self) -> RunRow | None:
        with self._reporting:
            with self.database.begin() as session:
                if run := queue.still_held(session, self.run):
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
            entries = list(read_entries(path))
            store_events(session, self.run, entries[copied[path] :])
            copied[path] = len(entries)
        return copied


def _finish(session: Session, run: RunRow, result: RunResult | None, refusal: str | None) -> None:
    if result and result.report.reasons != ["interrupted"]:
        store_report(session, run, result)
    elif result and run.cancel_reason:
        result.report.reasons = [run.cancel_reason]
        store_report(session, run, result)
    elif refusal:
        queue.end(session, run, "BLOCKED", "error", refusal)


def run_attempt(config: Config, run: RunRow) -> None:
    """The process's entry point. If it leaves the run unfinished, the worker puts it back."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]  # nothing that the engine starts needs the server's secrets
    Attempt(config, run).execute()


@contextmanager
def clone_of(config: Config, repository: str, pool: str = "team") -> Iterator[Repository]:
    """Lock a free clone. Separate pools keep what a fork's code left in build caches from the team's runs."""
    if not config.serves(repository):
        raise UsageError(f"{repository} is not served here. Add it to {PREFIX}REPOSITORIES.")
    folder = config.data_dir / "repositories" / repository.lower()
    folder.mkdir(parents=True, exist_ok=True)
    for number in count():
        lock = FileLock(folder / f"{pool}-{number}.lock")
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    try:
        root = folder / f"{pool}-{number}" / folder.name
        if not root.exists():
            _create(root)
        clone = Repository(root, root / ".git", root / ".git")
        with suppress(GitError):
            clone.configure("remote.origin.url", f"{config.github_url.rstrip('/')}/{repository}.git")
            clone.collect_garbage()
        yield clone
    finally:
        lock.release()


def job_for(clone: Repository, remote: Fetcher, base: str, head: str) -> Job:
    job = fetched_job(clone, remote, base, head)
    with suppress(GitError):  # without a ref, the next fetch would bring the whole history again
        clone.set_ref("refs/githarness/base", base)
    refuse_outside_files(job.settings)
    refuse_programs(job.settings)
    return job


def refuse_outside_files(settings: Settings) -> None:
    """Refuse repository settings that name files outside it, since those are the server's files."""
    source = settings.origin("prompts.library_path")
    if source in SETTINGS_FILES and settings.prompts.library_path and not library_in_repository(settings):
        raise UsageError(f"{source}: on a server, `prompts.library_path` must be a folder in the repository.")
    for key in ("provider", "model", "fallback", *get_args(Role)):
        source, name = settings.origin(f"models.{key}"), getattr(settings.models, key) or ""
        # The provider local takes a file or a download for a model's name.
        if source in SETTINGS_FILES and "local" in (name.partition(":")[0], settings.models.provider):
            raise UsageError(f"{source}: only the server may choose a local model. Remove `models.{key}`.")


def _create(root: Path) -> None:
    draft = root.with_name(f"{root.name} draft")
    remove_tree(draft)
    draft.mkdir(parents=True)
    clone = Repository(draft, draft / ".git", draft / ".git")
    clone.init()
    for key, value in _GIT_SETTINGS.items():
        clone.configure(key, value)
    draft.rename(root)
