import pytest

from githarness.errors import UsageError
from githarness.server.db import queue


@pytest.fixture
def session(database):
    with database.begin() as session:
        yield session


def submit(session, **columns):
    return queue.submit(session, "review", "acme/shop", **columns)


def test_runs_in_one_lane_never_overlap(session):
    first, second, other = (submit(session, lane=lane) for lane in "aab")
    assert [queue.claim(session, 60) for _ in range(3)] == [first, other, None]
    queue.cancel(session, first.id)
    assert queue.claim(session, 60) is None  # it has been asked to stop, and has not yet
    queue.end(session, first, "CANCELED", "interrupted")
    assert queue.claim(session, 60) is second


@pytest.mark.parametrize("status", ["SUCCEEDED", "FAILED"])
def test_a_run_waits_for_those_it_depends_on(session, status):
    first = submit(session)
    second = submit(session, depends_on=[first.id])
    assert [queue.claim(session, 60) for _ in range(2)] == [first, None]
    queue.end(session, first, status, "done")
    queue.claim(session, 60)
    assert (second.state, second.status) == (
        ("running", None) if status == "SUCCEEDED" else ("finished", "BLOCKED")
    )
    with pytest.raises(UsageError, match="names no run"):
        submit(session, depends_on=["unknown"])


def test_a_lapsed_lease_passes_on_until_the_run_is_given_up(database):
    with database.begin() as session:
        submit(session)
    holders = []
    for _ in range(queue.MOST_ATTEMPTS):
        with database.begin() as session:
            assert queue.sweep(session)
            holders.append(queue.claim(session, -1))
    with database.begin() as session:
        assert queue.still_held(session, holders[0]) is None
        run = queue.still_held(session, holders[-1])
        assert not queue.sweep(session)
        assert (run.state, run.status) == ("finished", "BLOCKED")
