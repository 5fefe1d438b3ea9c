import pytest

from githarness.errors import UsageError
from githarness.server.db import queue


@pytest.fixture
def session(database):
    with database.begin() as session:
        yield session


def submit(session, **columns):
    return queue.submit(session, "review", "acme/shop", **columns)


def claim(session, *runs):
    return [queue.claim(session, run.id, 60) for run in runs]


def test_runs_in_one_lane_never_overlap(session):
    first, second, other = (submit(session, lane=lane) for lane in "aab")
    assert queue.ready(session) == [first.id, other.id]
    assert claim(session, second, first, first, other) == [None, first, None, other]
    queue.cancel(session, first.id)
    assert claim(session, second) == [None]  # it has been asked to stop, and has not yet
    queue.end(session, first, "CANCELED", "interrupted")
    assert claim(session, first, second) == [None, second]


@pytest.mark.parametrize("status", ["SUCCEEDED", "FAILED"])
def test_a_run_waits_for_those_it_depends_on(session, status):
    first = submit(session)
    second = submit(session, depends_on=[first.id])
    assert claim(session, first, second) == [first, None]
    queue.end(session, first, status, "done")
    claim(session, second)
    assert (second.state, second.status) == (
        ("running", None) if status == "SUCCEEDED" else ("finished", "BLOCKED")
    )
    with pytest.raises(UsageError, match="names no run"):
        submit(session, depends_on=["unknown"])


def test_a_lapsed_lease_passes_on_until_the_run_is_given_up(database):
    with database.begin() as session:
        run_id = submit(session).id
    holders = []
    for _ in range(queue.MOST_ATTEMPTS):
        with database.begin() as session:
            queue.requeue_lapsed(session)
            assert queue.ready(session) == [run_id]
            holders.append(queue.claim(session, run_id, -1))
    with database.begin() as session:
        assert queue.still_held(session, holders[0]) is None
        run = queue.still_held(session, holders[-1])
        queue.requeue_lapsed(session)
        assert queue.ready(session) == []
        assert (run.state, run.status) == ("finished", "BLOCKED")
