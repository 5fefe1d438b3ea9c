"""Workers, which take runs from the queue. They are threads of `serve`, or processes woken through Celery."""

import logging
import multiprocessing
import sys
import time
from collections.abc import Callable
from threading import Event, Semaphore, Thread
from typing import TYPE_CHECKING

from sqlalchemy.exc import DBAPIError

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config, load_config
from githarness.server.db import Database, open_database, prune, queue
from githarness.server.worker.attempt import HANDLERS, run_attempt
from githarness.server.worker.github_app import app_auth, finish_abandoned

# Celery is imported where it is used, since the process of every run imports this package.
if TYPE_CHECKING:
    from celery import Celery

_TASK = "githarness.work"
_TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0}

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
        run = queue.claim(session, config.lease_seconds)
    if run is None:
        return False
    process = _processes.Process(target=run_attempt, args=(config, run), daemon=True)
    process.start()
    process.join()
    with database.begin() as session:
        if unfinished := queue.still_held(session, run):
            why = f"Its process ended with code {process.exitcode}: see the worker's log."
            queue.requeue(session, unfinished, why, config.lease_seconds / 6 * run.attempts**2)
    wake()  # Other runs may have waited for this one.
    return True


def keep_sweeping(config: Config, database: Database, wake: Callable[[], None]) -> None:
    def sweep() -> None:
        with database.begin() as session:
            is_ready = queue.sweep(session)
        for _ in range(config.concurrency if is_ready else 0):
            wake()

    pause = min(config.lease_seconds / 6, 5)
    _repeat(sweep, lambda: time.sleep(pause))
    # These have their own threads, so that a slow GitHub or a long deletion delays no run.
    _repeat(lambda: prune(database, config.keep_days), lambda: time.sleep(pause * 12))
    if config.app_id:
        _repeat(lambda: finish_abandoned(config, database), lambda: time.sleep(pause))


def start_built_in_worker(config: Config, database: Database) -> Callable[[], None]:
    """Start worker threads in this process, and return a function that wakes one."""
    wake: Callable[[], None] = in_threads(lambda: work_once(config, database, wake), config.concurrency)
    keep_sweeping(config, database, wake)
    return wake


def in_threads(step: Callable[[], object], number: int) -> Callable[[], None]:
    """Start `number` threads, and return a function that has one of them call `step`."""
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


def waker(config: Config) -> Callable[[], None]:
    """Return a function that tells a worker, through Redis, that there may be a run."""
    from kombu.exceptions import OperationalError
    from redis import RedisError

    celery = _celery(config, broker_transport_options=_TIMEOUTS)

    def wake() -> None:
        try:
            celery.send_task(_TASK, retry=False, expires=60)
        except (OperationalError, RedisError) as error:
            _log.warning("Redis does not answer. Workers find queued runs within seconds. %s", error)

    return wake


def work() -> None:
    """`githarness worker`."""
    from celery import signals

    config = load_config()
    # An acknowledgement that failed while Redis was down would hold its slot for ever, so none goes there.
    celery = _celery(config, broker_transport_options={"ack_emulation": False})
    wake, stopping, slots = waker(config), Event(), Semaphore(config.concurrency)
    if config.app_id:
        app_auth(config)
    database = open_database(config)

    def drain() -> None:
        if slots.acquire(blocking=False):
            try:
                while not stopping.is_set() and work_once(config, database, wake):
                    pass
            finally:
                slots.release()

    celery.task(name=_TASK)(drain)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    signals.worker_ready.connect(lambda **_: _log.warning("Ready for runs."), weak=False)
    # The sweep starts runs without Celery, so they start even while Redis is down.
    keep_sweeping(config, database, in_threads(drain, config.concurrency))
    # Threads only wait here: each run has a process of its own.
    celery.Worker(
        pool="threads",
        concurrency=config.concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
    stopping.set()
    for _ in range(config.concurrency):  # Celery has waited only for the runs that it started
        slots.acquire()


def _celery(config: Config, **settings: object) -> "Celery":
    from celery import Celery

    url = config.redis_url.get_secret_value() if config.redis_url else ""
    if not url.startswith(("redis://", "rediss://")):
        raise UsageError(
            f"Set {PREFIX}REDIS_URL to a URL like redis://host:6379/0. Without it, `serve` is its own worker."
        )
    celery = Celery("githarness", broker=url, set_as_current=False)
    celery.conf.update(
        task_default_queue="githarness",
        task_ignore_result=True,
        task_acks_late=True,  # with the next: a busy worker takes no message that an idle one could
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        **settings,
    )
    return celery
