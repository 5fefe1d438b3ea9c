import signal
import sys
import time

from sqlalchemy import select

from githarness.server.config import Config
from githarness.server.db import queue
from githarness.server.db.schema import EventRow
from githarness.server.worker.attempt import Attempt, clone_of, run_attempt
from githarness.state.runs import RunRecord


def test_a_run_takes_no_events_from_the_next_user_of_its_clone(database, tmp_path):
    config = Config(data_dir=tmp_path / "data", repositories="acme/shop")
    with database.begin() as session:
        run = queue.submit(session, "review", "acme/shop")
        attempt = Attempt(config, queue.claim(session, run.id, 60))
    with attempt.clone("team") as clone:
        RunRecord(clone.state_dir, "review")("own")
    RunRecord(clone.state_dir, "review")("foreign")
    attempt._renew()
    with database.begin() as session:
        assert {"own", "foreign"} & set(session.scalars(select(EventRow.type))) == {"own"}


def test_no_two_runs_or_repositories_share_a_clone(tmp_path):
    config = Config(data_dir=tmp_path, repositories="acme/*")
    with clone_of(config, "acme/a") as first, clone_of(config, "acme/a") as second:
        assert first.state_dir != second.state_dir
    with clone_of(config, "acme/b") as other, clone_of(config, "Acme/A") as again:
        assert other.state_dir not in (first.state_dir, second.state_dir)
        assert again.state_dir == first.state_dir


def test_a_cancellation_that_arrives_inside_a_finalizer_is_sent_again(database, tmp_path, monkeypatch):
    interrupted = []

    def pause(place):
        try:
            time.sleep(30)
        except KeyboardInterrupt:
            interrupted.append(place)
            raise

    class Garbage:
        def __del__(self):
            pause("finalizer")

    def work(_attempt):
        Garbage()
        pause("work")

    monkeypatch.setattr("githarness.server.worker.attempt.resolve_name", lambda _: work)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    with database.begin() as session:
        run = queue.claim(session, queue.submit(session, "review", "acme/shop").id, 60)
        run.cancel_reason = "superseded"
    handler = signal.getsignal(signal.SIGINT)
    try:
        run_attempt(Config(data_dir=tmp_path / "data"), run)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert interrupted == ["finalizer", "work"]
