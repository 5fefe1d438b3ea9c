import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.errors import UsageError
from githarness.server import jobs
from githarness.server.clones import clone_of
from githarness.server.config import Config


@pytest.fixture
def session(database):
    with database.begin() as session:
        yield session


def submit(session, **columns):
    return jobs.submit(session, "review", "acme/shop", **columns)


def test_runs_in_one_lane_never_overlap(session):
    first, second, other = (submit(session, lane=lane) for lane in "aab")
    assert [jobs.claim(session, 60) for _ in range(3)] == [first, other, None]
    jobs.cancel(session, first.id)
    assert jobs.claim(session, 60) is None  # it has been asked to stop, and has not yet
    jobs.end(session, first, "CANCELED", "interrupted")
    assert jobs.claim(session, 60) is second


@pytest.mark.parametrize("status", ["SUCCEEDED", "FAILED"])
def test_a_run_waits_for_those_it_depends_on(session, status):
    first = submit(session)
    second = submit(session, depends_on=[first.id])
    assert [jobs.claim(session, 60) for _ in range(2)] == [first, None]
    jobs.end(session, first, status, "done")
    jobs.claim(session, 60)
    assert (second.state, second.status) == (
        ("running", None) if status == "SUCCEEDED" else ("finished", "BLOCKED")
    )
    with pytest.raises(UsageError, match="names no run"):
        submit(session, depends_on=["unknown"])


def test_a_lapsed_lease_passes_on_until_the_run_is_given_up(database):
    with database.begin() as session:
        submit(session)
    holders = []
    for _ in range(jobs.MOST_ATTEMPTS):
        with database.begin() as session:
            assert jobs.sweep(session)
            holders.append(jobs.claim(session, -1))
    with database.begin() as session:
        assert jobs.still_held(session, holders[0]) is None
        run = jobs.still_held(session, holders[-1])
        assert not jobs.sweep(session)
        assert (run.state, run.status) == ("finished", "BLOCKED")


def test_no_two_runs_or_repositories_share_a_clone(tmp_path):
    config = Config(data_dir=tmp_path, repositories="acme/*")
    with clone_of(config, "acme/a") as first, clone_of(config, "acme/a") as second:
        assert first.state_dir != second.state_dir
    with clone_of(config, "acme/b") as other, clone_of(config, "Acme/A") as again:
        assert other.state_dir not in (first.state_dir, second.state_dir)
        assert again.state_dir == first.state_dir


@given(st.text("a./\\\n -", max_size=6))
def test_a_served_name_is_one_folder(name):
    if Config(repositories="acme/*").serves(f"acme/{name}"):
        assert name.strip(".") and not set(name) & set("/\\\n ")
