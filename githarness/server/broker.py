"""Waking workers through Celery and Redis. A message says only that there may be work."""

import logging
from collections.abc import Callable
from threading import Event, Semaphore

from celery import Celery, signals
from kombu.exceptions import OperationalError
from redis import RedisError

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config, load_config
from githarness.server.database import open_database
from githarness.server.installation import app_auth
from githarness.server.working import in_threads, keep_sweeping, work_once

_TASK = "githarness.work"
_TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 2, "max_retries": 0}

_log = logging.getLogger(__name__)


def waker(config: Config) -> Callable[[], None]:
    celery = _celery(config, broker_transport_options=_TIMEOUTS)

    def wake() -> None:
        try:
            celery.send_task(_TASK, retry=False, expires=60)
        except (OperationalError, RedisError) as error:
            _log.warning("Redis does not answer. Workers find queued runs within seconds. %s", error)

    return wake


def work() -> None:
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
    # What the sweep finds starts here, so that no run depends on Redis.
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


def _celery(config: Config, **settings: object) -> Celery:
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
