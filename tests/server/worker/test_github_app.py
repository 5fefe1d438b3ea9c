import pytest
from sqlalchemy import select

from githarness.server.config import Config
from githarness.server.db import findings, queue
from githarness.server.db.schema import (
    OpenCheck,
    PullRequestRow,
    RunRow,
)
from githarness.server.worker import github_app
from githarness.server.worker.github_app import CheckRun, installation_on
from tests.hosts.bot import FIXED
from tests.server.hub import conclusions, count, hold_model, open_buggy, outcome
from tests.support.history import add_run, finding, on_branch
from tests.support.server import wait_for


@pytest.mark.fresh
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
        run = queue.submit(session, "pull_request", "acme/shop", lane="acme/shop#1", number=1, head=head)
        github_app.mark_pending(session, run, head)
    installation = installation_on(config, run.repository)
    check = before and CheckRun(installation, run, head)
    if before == "done":
        check.finish(installation, "SUCCEEDED", "Fine.")
    github_app.finish_abandoned(config, database)
    assert "failure" not in conclusions(app, head)  # the run may yet finish it
    with database.begin() as session:
        queue.end(session, session.get(RunRow, run.id), "BLOCKED", "error")
    github_app.finish_abandoned(config, database)
    assert (conclusions(app, head), count(database, OpenCheck)) == ([after], 0)


def test_a_pull_request_that_was_closed_without_a_delivery_is_noticed(database, app):
    pulls = [open_buggy(app) for _ in range(2)]
    with database.begin() as session:
        findings.set_closed(session, "acme/gone", 1, False)  # GitHub does not know it.
        for pull in pulls:
            findings.set_closed(session, "acme/shop", pull.number, False)
    pulls[0].state = "closed"
    github_app.follow_closed_pulls(Config(**app.settings | {"repositories": "acme/*"}), database)
    with database.begin() as session:
        closed = select(PullRequestRow.repository, PullRequestRow.number).filter_by(is_closed=True)
        assert session.execute(closed).all() == [("acme/shop", 1)]


def test_the_findings_of_a_deleted_branch_are_closed(database, app, tmp_path):
    app.hub.commit({"a.py": "A = 1\n"}, "topic", app.hub.tip())
    for branch in ("topic", "deleted"):
        add_run(database, findings=[finding()], **on_branch("a", branch))
    github_app.follow_deleted_branches(Config(data_dir=tmp_path / "data", **app.settings), database)
    with database.begin() as session:
        assert findings.branches_with_open_findings(session) == [("acme/shop", "topic")]
