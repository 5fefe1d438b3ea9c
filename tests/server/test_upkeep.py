from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from githarness.server import jobs, open_checks
from githarness.server.attempt import Attempt
from githarness.server.check_run import CheckRun
from githarness.server.config import Config
from githarness.server.database import open_database
from githarness.server.installation import installation_on
from githarness.server.pruning import prune
from githarness.server.schema import Base, Delivery, Embedding, Event, OpenCheck, Patch, Run, Spend, now
from githarness.state.runs import RunRecord
from tests.hosts.bot import FIXED
from tests.server.hub import conclusions, hold_model, open_buggy, outcome
from tests.support.backends import MISSING, running_postgres
from tests.support.server import wait_for


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, tmp_path):
    if request.param == "sqlite":
        yield open_database(Config(data_dir=tmp_path))
    elif MISSING:
        pytest.skip(f"PostgreSQL is needed; not on PATH: {', '.join(MISSING)}")
    else:
        with running_postgres() as url:
            yield open_database(Config(data_dir=tmp_path, database_url=url))


def count(database, table):
    with database.begin() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_only_what_is_old_and_not_needed_is_pruned(either_database):
    database, long_ago = either_database, now() - timedelta(days=41)
    with database.begin() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
        old, needed, recent = (jobs.submit(session, "task", "acme/shop") for _ in range(3))
        waiting = jobs.submit(session, "task", "acme/shop", depends_on=[needed.id], created_at=long_ago)
        for run in (old, needed, recent):
            jobs.end(session, run, "FAILED", "error")
            session.add_all(
                [Patch(run_id=run.id, content=b""), Delivery(id=run.id, event="x", run_id=run.id)]
            )
        old.finished_at = needed.finished_at = long_ago
        session.add(Spend(run_id=old.id, time=long_ago, stage="s", model="m"))
        for number, time in enumerate([now(), *[long_ago] * 250]):
            session.add(Spend(time=time, stage="s", model="m"))
            session.add(Embedding(repository="r", model="m", digest=str(number), vector=b"", created_at=time))
    prune(database, 40)
    with database.begin() as session:
        assert set(session.scalars(select(Run.id))) == {needed.id, recent.id, waiting.id}
    assert [count(database, each) for each in (Patch, Delivery, Event, Spend, Embedding)] == [2, 2, 5, 1, 1]


def test_a_run_takes_no_events_from_the_next_user_of_its_clone(database, tmp_path):
    config = Config(data_dir=tmp_path / "data", repositories="acme/shop")
    with database.begin() as session:
        jobs.submit(session, "review", "acme/shop")
        attempt = Attempt(config, jobs.claim(session, 60))
    with attempt.clone("team") as clone:
        RunRecord(clone.state_dir, "review")("own")
    RunRecord(clone.state_dir, "review")("foreign")
    attempt._renew()
    with database.begin() as session:
        assert {"own", "foreign"} & set(session.scalars(select(Event.type))) == {"own"}


def test_the_check_of_a_run_superseded_after_a_kill_is_cancelled(start_server, app, model):
    server = start_server(**app.settings, lease_seconds=4)
    release, pull = hold_model(model), open_buggy(app)
    old_head = pull.head
    server.deliver(app.delivery("pull_request", "opened", pull))
    wait_for(model.sent)
    server.process.kill()
    release.set()
    pull.push({"pay.py": FIXED})
    server.start()
    assert outcome(server, app.delivery("pull_request", "synchronize", pull)).status == "SUCCEEDED"
    wait_for(lambda: not count(server.database, OpenCheck))
    assert (conclusions(app, old_head), conclusions(app, pull.head)) == (["cancelled"], ["success"])


@pytest.mark.parametrize(
    ("before", "after"), [(None, "failure"), ("pending", "failure"), ("done", "success")]
)
def test_a_run_that_is_given_up_fails_a_check_without_a_verdict(database, app, before, after):
    config, head = Config(**app.settings), open_buggy(app).head
    with database.begin() as session:
        run = jobs.submit(session, "pull_request", "acme/shop", lane="acme/shop#1", number=1, head=head)
        open_checks.owe(session, run, head)
    installation = installation_on(config, run.repository)
    check = before and CheckRun(installation, run, head)
    if before == "done":
        check.finish(installation, "SUCCEEDED", "Fine.")
    open_checks.finish_abandoned(config, database)
    assert "failure" not in conclusions(app, head)  # the run may yet finish it
    with database.begin() as session:
        jobs.end(session, session.get(Run, run.id), "BLOCKED", "error")
    open_checks.finish_abandoned(config, database)
    assert (conclusions(app, head), count(database, OpenCheck)) == ([after], 0)
