"""Taking runs from the queue, and sweeping it."""

import logging
import multiprocessing
import sys
import time
from collections.abc import Callable
from threading import Semaphore, Thread

from sqlalchemy.exc import DBAPIError

from githarness.server import jobs
from githarness.server.attempt import HANDLERS, attempt
from githarness.server.config import Config
from githarness.server.database import Database
from githarness.server.open_checks import finish_abandoned
from githarness.server.pruning import prune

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

    pause = min(config.lease_seconds / 6, 5)
    _repeat(sweep, lambda: time.sleep(pause))
    # Threads of their own, so that a slow GitHub or a long deletion delays no run.
    _repeat(lambda: prune(database, config.keep_days), lambda: time.sleep(pause * 12))
    if config.app_id:
        _repeat(lambda: finish_abandoned(config, database), lambda: time.sleep(pause))


def start_built_in_worker(config: Config, database: Database) -> Callable[[], None]:
    """Returns how to wake it."""
    wake: Callable[[], None] = in_threads(lambda: work_once(config, database, wake), config.concurrency)
    keep_sweeping(config, database, wake)
    return wake


def in_threads(step: Callable[[], object], number: int) -> Callable[[], None]:
    """Returns a function that has one of `number` threads take the step."""
    calls = Semaphore(0)
    for _ in range(number):
        _repeat(step, calls.acquire)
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
