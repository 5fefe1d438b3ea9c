"""Sending runs to workers, as Celery tasks. The broker is Redis, or else this process's memory."""

import logging
from collections.abc import Sequence

from celery import Celery
from kombu.exceptions import OperationalError
from kombu.transport.virtual import QoS
from redis import RedisError

from githarness.errors import UsageError
from githarness.server.config import PREFIX, Config

RUN_TASK = "githarness.run"
_QUEUE = "githarness"
_FAILURES = (OperationalError, RedisError)
_REDIS_OPTIONS = {
    "socket_timeout": 2,
    "socket_connect_timeout": 2,
    "max_retries": 0,
    "ack_emulation": False,  # An acknowledgement that failed while Redis was down would hold its slot for ever.
}

_log = logging.getLogger(__name__)

# On losing Redis, kombu would try to put its messages back, and then dump them in a file. The database has them.
QoS.restore_at_shutdown = False


class Broker:
    """A message names a run, and may be lost or repeated: the database decides whether that run starts."""

    def __init__(self, config: Config) -> None:
        url = config.redis_url.get_secret_value() if config.redis_url else "memory://"
        if config.redis_url and not url.startswith(("redis://", "rediss://")):
            raise UsageError(f"{PREFIX}REDIS_URL must look like redis://host:6379/0.")
        self.celery = Celery("githarness", set_as_current=False)
        self.celery.conf.update(
            broker_read_url=url,  # `broker_url` would give way to another program's CELERY_BROKER_URL.
            broker_write_url=url,
            broker_transport_options=_REDIS_OPTIONS if config.redis_url else {"polling_interval": 0.05},
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            task_default_queue=_QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            task_acks_late=True,  # With the next, a busy worker takes no message that an idle one could.
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )

    def send(self, run_id: str) -> None:
        try:
            self.celery.send_task(RUN_TASK, [run_id])
        except _FAILURES as error:
            _log.warning("Redis does not answer. Workers find queued runs within seconds. %s", error)

    def restore(self, run_ids: Sequence[str]) -> bool:
        """If fewer messages wait than these runs, replace them with one for each. Say whether the broker answers."""
        try:
            with self.celery.connection_for_write() as connection:
                channel = connection.default_channel
                if channel.queue_declare(_QUEUE).message_count < len(run_ids):
                    channel.queue_purge(_QUEUE)
                    for run_id in run_ids:
                        self.celery.send_task(RUN_TASK, [run_id], connection=connection)
        except _FAILURES:
            return False
        return True
