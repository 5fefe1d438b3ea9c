import os
import sys

import pytest
from sqlalchemy import select

from githarness.server.api.webhooks import LARGEST_BODY
from githarness.server.db.schema import EventRow, FindingRow, RunRow, Spend
from githarness.settings import load_settings
from githarness.workspace.sandbox import find_sandbox
from tests.hosts.bot import FIXED, PAY, PROTECTING, policy
from tests.server.hub import conclusions, hold_model, open_buggy, outcome, posted
from tests.support.server import wait_for


@pytest.fixture
def server(start_server, app):
    return start_server(**app.settings, lease_seconds=6)


def rows(server, table):
    with server.database.begin() as session:
        return list(session.scalars(select(table)))


def test_a_pull_request_is_reviewed_once_and_a_command_dismisses(server, app, model):
    pull = open_buggy(app)
    delivery = app.delivery("pull_request", "opened", pull)
    run = outcome(server, delivery)
    assert (run.status, run.title, posted(pull)) == ("FAILED", "Change 1", (1, 1))
    assert pull.issue_comments[0]["user"]["login"] == app.login
    assert conclusions(app, pull.head) == ["failure"]
    assert app.hub.check_runs[0]["details_url"] == f"{server.url}/runs/{run.id}"
    assert {run.author, *(spend.author for spend in rows(server, Spend))} == {"author"}
    assert server.deliver(delivery) == [run.id]
    assert [each.stage for each in rows(server, Spend)] == [each.stage for each in model.sent()]
    assert "run.finished" in [each.type for each in rows(server, EventRow)]
    for call in app.hub.calls:
        assert "access-token" not in call.operation or call.body == {"repositories": ["shop"]}
    assert [each.name for each in server.config.data_dir.glob("repositories/acme/shop/*/shop/*")] == [".git"]

    (finding,), calls = rows(server, FindingRow), len(model.sent())
    comment = pull.comment("writer", f"/githarness dismiss {finding.finding_id}")
    run = outcome(server, app.delivery("issue_comment", "created", pull, "writer", comment=comment))
    assert (run.status, conclusions(app, pull.head), len(model.sent())) == ("SUCCEEDED", ["success"], calls)
    assert [each.outcome for each in rows(server, FindingRow)] == ["dismissed"]
    assert app.hub.check_runs[0]["details_url"].endswith(run.id)

    again = app.delivery("check_run", "rerequested", check_run=app.hub.check_runs[0])
    assert outcome(server, again).status == "SUCCEEDED"
    assert (conclusions(app, pull.head), posted(pull)) == (["success", "success"], (2, 1))


def test_a_question_is_answered_and_a_dismissal_guides_later_pull_requests(server, app, model):
    def say(text):
        comment = pull.comment("writer", text)
        outcome(server, app.delivery("issue_comment", "created", pull, "writer", comment=comment))

    pull, model.script["answer"] = open_buggy(app), "An empty basket has no items."
    outcome(server, app.delivery("pull_request", "opened", pull))
    say("@githarness when is it zero?")
    assert sum("An empty basket" in comment["body"] for comment in pull.issue_comments) == 1
    assert "answer" in [spend.stage for spend in rows(server, Spend)]
    say(f"/githarness dismiss {rows(server, FindingRow)[0].finding_id}: Baskets are never empty")
    later = app.hub.open_pull({"pay.py": f"{PAY}# Not in any cache.\n"})
    outcome(server, app.delivery("pull_request", "opened", later))
    assert "Baskets are never empty" in model.sent("reflection")[-1].text


def test_an_approval_counts_and_carries_into_the_merge_queue(server, app):
    base = app.hub.commit(policy(**PROTECTING))
    pull = app.hub.open_pull({"deploy/site.txt": "new\n"})
    assert outcome(server, app.delivery("pull_request", "opened", pull)).status == "BLOCKED"
    assert conclusions(app, pull.head) == ["failure"]
    approval = app.delivery("pull_request_review", "submitted", pull, "writer", review=pull.review("writer"))
    assert outcome(server, approval).status == "SUCCEEDED"
    assert [(each.needs_approval, each.outcome) for each in rows(server, FindingRow)] == [(True, "approved")]
    head = app.hub.remote.merge(base, pull.head)
    group = {"base_sha": base, "head_sha": head, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-1-{base}"}
    assert (
        outcome(server, app.delivery("merge_group", "checks_requested", merge_group=group)).status
        == "SUCCEEDED"
    )
    assert conclusions(app, head) == ["success"]


def test_a_resolved_thread_dismisses_and_a_fork_waits_to_be_asked_for(server, app, model):
    pull = open_buggy(app, fork=True)
    outcome(server, app.delivery("pull_request", "opened", pull))
    assert model.sent() == []
    comment = pull.comment("writer", "/githarness review")
    asked = app.delivery("issue_comment", "created", pull, "writer", comment=comment)
    assert outcome(server, asked).status == "FAILED"
    assert server.deliver(app.delivery("pull_request", "closed", pull)) == []
    assert [finding.state for finding in rows(server, FindingRow)] == ["closed"]
    pull.resolve(pull.review_comments[0], "writer")
    resolved = app.delivery("pull_request_review_thread", "resolved", pull, "writer")
    assert outcome(server, resolved).status == "SUCCEEDED"


def test_bad_deliveries_and_idle_talk_start_nothing(server, app):
    pull, stranger = open_buggy(app), server.client_for()
    good = app.delivery("pull_request", "opened", pull)
    refused = [
        (401, good | {"headers": {}}),
        (401, good | {"content": good["content"] + b" "}),
        (401, app.signed("pull_request", good["content"], secret="another")),
        (413, app.signed("pull_request", b" " * (LARGEST_BODY + 1))),
        (400, app.signed("pull_request", b"payload=%7B")),
        (400, app.delivery("pull_request", "opened", pull_request={"number": 1, "head": {"sha": "--all"}})),
    ]
    assert [stranger.post(**each).status_code for _, each in refused] == [status for status, _ in refused]
    ignored = [
        app.signed("ping", b'{"zen": "Hello."}'),
        app.delivery("pull_request", "opened", pull, repository={"full_name": "acme/other"}),
        app.delivery("pull_request", "labeled", pull),
        app.delivery("issue_comment", "created", pull, comment={"id": 1, "body": "Thanks!"}),
        app.delivery("issue_comment", "created", pull, app.login, comment={"id": 2, "body": "@githarness?"}),
        app.delivery("pull_request_review", "submitted", pull, app.login, review={"state": "commented"}),
    ]
    assert [server.deliver(each) for each in ignored] == [[]] * len(ignored)
    assert (rows(server, RunRow), app.hub.calls) == ([], [])


def test_without_a_secret_no_signature_is_valid(start_server, app):
    server = start_server(**app.settings | {"webhook_secret": ""})
    content = app.delivery("pull_request", "opened", open_buggy(app))["content"]
    assert server.client.post(**app.signed("pull_request", content, secret="")).status_code == 401


def test_a_newer_push_supersedes_and_a_late_delivery_loses_nothing(server, app, model):
    release, pull = hold_model(model), open_buggy(app)
    old_head, late = pull.head, app.delivery("pull_request", "reopened", pull)
    (first,) = server.deliver(app.delivery("pull_request", "opened", pull))
    wait_for(model.sent)
    pull.push({"pay.py": FIXED})
    (second,) = server.deliver(app.delivery("pull_request", "synchronize", pull))
    old = server.finished(first)
    assert (old.status, old.report["reasons"]) == ("CANCELED", ["superseded"])
    (third,) = server.deliver(late)
    release.set()
    assert (server.finished(third).status, server.run(third).head) == ("SUCCEEDED", pull.head)
    assert server.run(second).state == "finished"
    assert (conclusions(app, old_head), conclusions(app, pull.head)) == (["cancelled"], ["success"])
    assert posted(pull) == (1, 0)


def test_a_failure_after_posting_is_tried_again_without_duplicates(server, app):
    pull = open_buggy(app)
    app.hub.fail("checks/create", stored=True)
    app.hub.fail("checks/update", times=3)
    run = outcome(server, app.delivery("pull_request", "opened", pull))
    assert (run.status, run.attempts, posted(pull)) == ("FAILED", 3, (1, 1))
    assert conclusions(app, pull.head) == ["failure"]


def test_a_repository_cannot_point_at_the_servers_files(server, app, model, tmp_path):
    for settings in (
        f"[prompts]\nlibrary_path = '{tmp_path}'",
        "[prompts]\nlibrary_path = '../..'",
        f"[models]\nfallback = 'local:{tmp_path}/model.gguf'",
        "[models]\nprovider = 'codex'",
    ):
        app.hub.commit({"githarness.toml": settings})
        pull = open_buggy(app)
        run = outcome(server, app.delivery("pull_request", "opened", pull))
        assert (run.status, conclusions(app, pull.head), model.sent()) == ("BLOCKED", ["failure"], [])
        assert run.report["notes"][0].startswith("githarness.toml: ")


@pytest.mark.parametrize("backend", ["auto", "none"])
def test_gates_run_in_the_sandbox_or_not_at_all(start_server, app, tmp_path, monkeypatch, backend):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("GITHARNESS_SANDBOX_BACKEND", backend)
    if backend == "auto" and not find_sandbox(load_settings(lambda _: None)):
        pytest.skip("no sandbox works here")
    server, trace = start_server(**app.settings), tmp_path / "ran-outside"
    app.hub.commit(policy(gates=[{"id": "unit", "run": ["python", "probe.py"], "on": ["pr"]}]))
    probe = f"""import contextlib, os
with contextlib.suppress(OSError):
    open({str(trace)!r}, "w")
assert not os.path.exists({str(server.config.data_dir / "server.sqlite3")!r})
assert not [name for name in os.environ if name.startswith(("GITHARNESS_SERVER", "GITHARNESS_API"))]
"""
    pull = app.hub.open_pull({"probe.py": probe})
    run = outcome(server, app.delivery("pull_request", "opened", pull))
    (result,) = run.report["gates"]
    assert not trace.exists()
    if backend == "auto":
        assert (run.status, result["status"]) == ("SUCCEEDED", "passed")
    else:
        assert (run.status, result["status"]) == ("BLOCKED", "blocked")
        assert "no sandbox" in pull.issue_comments[0]["body"]
