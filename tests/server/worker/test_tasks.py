import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from celery.exceptions import Retry

from githarness.server.config import Config
from githarness.server.db import queue
from githarness.server.db.schema import RunRow, now
from githarness.server.worker import tasks
from githarness.server.worker.broker import Broker
from tests.hosts.bot import PAY


@pytest.fixture
def broker():
    broker = Broker(Config())
    yield broker
    take_messages(broker)


@pytest.fixture
def worker(database, broker):
    """It is not started, so the test takes each step."""
    return tasks.Worker(Config(concurrency=1), database, broker, broker.celery.WorkController)


def take_messages(broker):
    with broker.celery.connection_for_read() as connection:
        messages = iter(lambda: connection.default_channel.basic_get("githarness", no_ack=True), None)
        return [(message.payload[0][0], message.headers["retries"]) for message in messages]


def submit(database, **columns):
    with database.begin() as session:
        return queue.submit(session, "review", "acme/shop", **columns).id


def load(database, run_id):
    with database.begin() as session:
        return session.get(RunRow, run_id)


def test_lost_messages_are_resent_once_and_in_order(database, broker, worker):
    lost, _behind, kept = (submit(database, lane=lane) for lane in "aab")
    broker.send(kept)
    for _ in range(3):
        worker._resend()
    assert take_messages(broker) == [(lost, 0), (kept, 0)]


def test_a_run_that_the_broker_does_not_deliver_starts_on_an_idle_worker(database, worker, monkeypatch):
    started = []
    monkeypatch.setattr(worker._worker.pool, "apply_async", lambda _, args, callback: started.extend(*args))
    first, _second = submit(database), submit(database)
    worker.reconcile()
    assert started == []
    worker.reconcile()
    worker.take_no_more()
    worker.reconcile()
    assert started == [first]


def test_a_failed_attempt_is_retried_by_celery_and_not_before_its_pause(
    database, broker, worker, monkeypatch
):
    run_id, states = submit(database), []
    # Loading can outlast a lease, so none may be taken before it is done.
    monkeypatch.setattr(tasks, "_load_libraries", lambda: states.append(load(database, run_id).state))
    monkeypatch.setattr(tasks._processes, "Process", lambda **_: Mock(exitcode=1))
    worker._task.push_request(id="message", args=[run_id], kwargs={}, called_directly=False)
    with pytest.raises(Retry):
        worker._task.run(run_id)
    worker._task.run(run_id)  # a repeated message
    run = load(database, run_id)
    assert (run.state, run.attempts, states) == ("queued", 1, ["queued"] * 2)
    assert take_messages(broker) == [(run_id, 1)]


def test_without_redis_celery_delivers_the_runs_with_no_help_from_reconciliation(tmp_path):
    # A worker cannot be stopped, and would take the messages of later tests, so it gets a process.
    program = """
import queue, sys
from githarness.server.config import Config
from githarness.server.worker import tasks

started = queue.Queue()
def run(self, run_id): started.put(run_id)
tasks.Worker._run = run
config = Config(data_dir=sys.argv[1], concurrency=1)
with tasks.dispatching(config, tasks.open_database(config)) as send:
    for run_id in "abc":
        send(run_id)
    print(*(started.get(timeout=30) for _ in range(3)))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "a b c\n"


def test_runs_that_the_first_release_left_unfinished_get_done(start_server, app, tmp_path):
    app.hub.commit({"pay.py": PAY}, "topic", app.hub.tip())
    released = Path(__file__).parents[1] / "db" / "released" / "server.sql"
    payload = '{"kind": "review", "repository": "acme/shop", "head": "topic"}'
    (tmp_path / "server" / "data").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "server" / "data" / "server.sqlite3")) as connection, connection:
        connection.executescript(released.read_text("utf-8"))
        connection.executemany(
            "INSERT INTO runs (id, state, attempts, lease_until, kind, repository, member, payload, depends_on,"
            f" created_at) VALUES (?, ?, ?, ?, 'review', 'acme/shop', 'eve', '{payload}', '[]', '{now()}')",
            [("waits", "queued", 0, None), ("ran", "running", 1, str(now()))],
        )
    server = start_server(**app.settings)
    runs = [server.finished(run_id) for run_id in ("waits", "ran")]
    assert [(run.status, run.attempts) for run in runs] == [("FAILED", 1), ("FAILED", 2)]
