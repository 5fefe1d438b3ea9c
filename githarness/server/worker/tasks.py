"""The Celery worker: the task that carries out a run, and the periodic jobs."""

import logging
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from threading import Thread
from typing import Any

from celery import beat, signals
from sqlalchemy.exc import DBAPIError

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config, load_config
from githarness.server.db import Database, open_database, prune, queue
from githarness.server.db.schema import RunRow
from githarness.server.models import server_settings
from githarness.server.worker.attempt import HANDLERS, run_attempt
from githarness.server.worker.broker import RUN_TASK, Broker
from githarness.server.worker.github_app import (
    app_auth,
    finish_abandoned,
    follow_closed_pulls,
    follow_deleted_branches,
)
from githarness.threads import in_background

_log = logging.getLogger(__name__)

if sys.platform == "win32":
    _processes = multiprocessing.get_context("spawn")
else:
    _processes = multiprocessing.get_context("forkserver")
    # Imported once, instead of in every run.
    _libraries = ["git.cmd", "openai", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"]
    _processes.set_forkserver_preload([*_libraries, *(name.partition(":")[0] for name in HANDLERS.values())])


def work() -> None:
    """`githarness worker`."""
    config = load_config()
    if not config.redis_url:
        raise UsageError(f"Set {PREFIX}REDIS_URL. Without it, `serve` is its own worker.")
    if config.app_id:
        app_auth(config)
    server_settings()  # Reports bad settings now rather than at the first run.
    broker = Broker(config)
    worker = Worker(config, open_database(config), broker, broker.celery.Worker)
    _load_libraries()
    signals.worker_shutting_down.connect(worker.take_no_more)
    signals.worker_ready.connect(lambda **_: _log.warning("Ready for runs."), weak=False)
    worker.start()


@contextmanager
def dispatching(config: Config, database: Database) -> Iterator[Callable[[str], None]]:
    """Yield a function that sends a run to a worker. Without Redis, this process is that worker."""
    broker = Broker(config)
    if config.redis_url:
        yield broker.send
        return
    worker = Worker(config, database, broker, broker.celery.WorkController)
    Thread(target=worker.start, daemon=True).start()
    try:
        yield broker.send
    finally:
        worker.take_no_more()
        for process in multiprocessing.active_children():
            process.terminate()  # Its run is tried again at the next start.


class Worker:
    """The threads of Celery's pool only wait, since each attempt has a process of its own."""

    def __init__(self, config: Config, database: Database, broker: Broker, worker_class: type) -> None:
        self._config, self._database, self._broker = config, database, broker
        self._running: set[str] = set()
        self._waiting: set[str] = set()
        self._is_stopping = False
        # The database counts the attempts, since a resent message starts at none. Celery's check of the
        # arguments would take a method's `self` for one.
        self._task = broker.celery.task(name=RUN_TASK, max_retries=None, shared=False, typing=False)(
            self._run
        )
        pause = min(config.lease_seconds / 6, 2)
        self._every(pause, "reconcile", self.reconcile)
        self._every(60, "prune", partial(prune, database, config.keep_days))
        self._every(3600, "follow_deleted_branches", partial(follow_deleted_branches, config, database))
        if config.app_id:
            self._every(pause, "finish_checks", partial(finish_abandoned, config, database))
            self._every(3600, "follow_closed_pulls", partial(follow_closed_pulls, config, database))
        self._worker = worker_class(
            pool="threads",
            concurrency=config.concurrency,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        if self._worker.hub:
            # The event loop sees that a thread has finished only when it next wakes.
            self._worker.timer.call_repeatedly(0.1, lambda: None)

    def start(self) -> None:
        self._broker.celery.set_default()  # The pool's threads look a message's task up in the default app.
        beat.EmbeddedService(self._broker.celery, thread=True, scheduler_cls=_LocalScheduler).start()
        self._worker.start()

    def take_no_more(self, **_signal: object) -> None:
        self._is_stopping = True

    def reconcile(self) -> None:
        """Resend the runs that the broker lost. Start here those that it has failed to deliver since the last time."""
        ready = self._resend()
        self._start_here([run_id for run_id in ready if run_id in self._waiting])
        self._waiting = set(ready)

    def _resend(self) -> list[str]:
        """Return the runs that now wait at the broker. If that is down, they start here."""
        with self._database.begin() as session:
            queue.requeue_lapsed(session)
            ready = queue.ready(session)
        if ready and not self._broker.restore(ready):
            self._start_here(ready)
            return []
        return ready

    def _start_here(self, run_ids: list[str]) -> None:
        idle = 0 if self._is_stopping else self._config.concurrency - len(self._running)
        for run_id in run_ids[:idle]:
            self._worker.pool.apply_async(self._task.apply, [[run_id]], callback=lambda _: None)

    def _run(self, run_id: str) -> None:
        _load_libraries()
        if self._is_stopping:
            return
        with self._database.begin() as session:
            run = queue.claim(session, run_id, self._config.lease_seconds)
        if run is None:
            return
        self._running.add(run_id)
        try:
            pause = self._attempt(run)
        finally:
            self._running.discard(run_id)
        self._resend()  # Other runs may have waited for this one.
        if pause is not None:
            self._task.retry(countdown=pause)

    def _attempt(self, run: RunRow) -> float | None:
        """Return the seconds after which the run must be tried again, or None."""
        process = _processes.Process(target=run_attempt, args=(self._config, run), daemon=True)
        process.start()
        process.join()
        pause = self._config.lease_seconds / 6 * run.attempts**2
        with self._database.begin() as session:
            if unfinished := queue.still_held(session, run):
                why = f"Its process ended with code {process.exitcode}: see the worker's log."
                queue.requeue(session, unfinished, why, pause)
        return pause if unfinished and unfinished.state == "queued" else None

    def _every(self, seconds: float, name: str, job: Callable[[], None]) -> None:
        def run_job() -> None:
            try:
                job()
            except (DBAPIError, OSError) as error:
                _log.warning("The job `%s` will be tried again. %s", name, error)

        celery = self._broker.celery
        task = celery.task(name=f"githarness.{name}", shared=False)(run_job)
        never = datetime.fromtimestamp(0, UTC)  # so that it is due at the start
        celery.conf.beat_schedule[name] = {"task": task.name, "schedule": seconds, "last_run_at": never}


class _LocalScheduler(beat.Scheduler):  # type: ignore[misc]
    """Runs each periodic job in this process, so that neither a broker that is down nor a long run delays it."""

    producer = None

    def setup_schedule(self) -> None:
        self._jobs: dict[str, Future[object]] = {}
        self.update_from_dict(self.app.conf.beat_schedule)

    def apply_entry(self, entry: Any, producer: None = None) -> None:
        if entry.name not in self._jobs or self._jobs[entry.name].done():
            self._jobs[entry.name] = in_background(self.app.tasks[entry.task].apply)


@cache
def _load_libraries() -> None:
    """Start the process from which attempts are forked. That can take longer than a lease, so it precedes the first."""
    process = _processes.Process(target=int)
    process.start()
    process.join()
