"""Taking runs from the queue, and sweeping it."""

import logging
import multiprocessing
import sys
from collections.abc import Callable
from threading import Event, Semaphore, Thread

from sqlalchemy.exc import DBAPIError

from githarness.server import jobs
from githarness.server.attempt import HANDLERS, attempt
from githarness.server.config import Config
from githarness.server.database import Database

_log = logging.getLogger(__name__)

if sys.platform == "win32":
    _processes = multiprocessing.get_context("spawn")
else:
    _processes = multiprocessing.get_context("forkserver")
    # Imported once, instead of in every run.
    _libraries = ["git.cmd", "openai.resources.chat", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"]
    _processes.set_forkserver_preload([*_libraries, *(name.partition(":")[0] for name in HANDLERS.values())])


def work_once(config: Config, database: Database, wake: Callable[[], None]) -> bool:
    """Carry out the next run, and say whether there was one."""
    with database.begin() as session:
        run = jobs.claim(session, config.lease_seconds)
    if run is None:
        return False
    process = _processes.Process(target=attempt, args=(config, run, HANDLERS[run.kind]), daemon=True)
    process.start()
    process.join()
    with database.begin() as session:
        if unfinished := jobs.still_held(session, run):
            why = f"Its process ended with code {process.exitcode}: see the worker's log."
            jobs.put_back(session, unfinished, why, config.lease_seconds / 6 * run.attempts**2)
    wake()  # for whatever waited for this run
    return True


def keep_sweeping(config: Config, database: Database, wake: Callable[[], None]) -> None:
    def sweep() -> None:
        with database.begin() as session:
            is_ready = jobs.sweep(session)
        for _ in range(config.concurrency if is_ready else 0):
            wake()

    _repeat(sweep, lambda: Event().wait(min(config.lease_seconds / 6, 5)))


def start_built_in_worker(config: Config, database: Database) -> Callable[[], None]:
    """Returns how to wake it."""
    calls = Semaphore(0)
    for _ in range(config.concurrency):
        _repeat(lambda: work_once(config, database, calls.release), calls.acquire)
    keep_sweeping(config, database, calls.release)
    return calls.release


def _repeat(step: Callable[[], object], wait: Callable[[], object]) -> None:
    def forever() -> None:
        while True:
            wait()
            try:
                step()
            except (DBAPIError, OSError) as error:
                _log.warning("The queue will be tried again. %s", error)

    Thread(target=forever, daemon=True).start()
