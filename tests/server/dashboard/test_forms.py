"""What a browser changes, and pages that follow a real worker."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from githarness.report.model import Report
from githarness.server.dashboard import forms
from githarness.server.dashboard.rendering import own_address
from githarness.server.db import queue
from githarness.server.db.queue import RunResult
from tests.hosts.bot import FIXED
from tests.server.dashboard.browser import click, listed, rows, sign_in, tile
from tests.server.hub import open_buggy, outcome
from tests.support.history import add_task
from tests.support.model import Http


def queued_task(server):
    with server.database.begin() as session:
        return queue.submit(session, "task", "acme/shop").id


def test_a_task_is_followed_live_until_it_ends(tab, server, visit):
    run = queued_task(server)
    assert "Following live" in visit(f"/runs/{run}")
    with server.database.begin() as session:
        report = Report(run_id=run, status="SUCCEEDED")
        queue.store_report(session, queue.locked(session, run), RunResult(report))
    expect(tab.get_by_label("Outcome")).to_contain_text("no change", timeout=30_000)
    assert tab.get_by_role("button", name="Cancel").count() == 0


def test_a_task_is_canceled_accepted_or_rejected(tab, server, visit):
    visit(f"/runs/{queued_task(server)}")
    click(tab, "button", "Cancel")
    assert tile(tab, "Outcome") == "canceled"
    for button, decision in (("Reject", "rejected"), ("Accept", "accepted")):
        run = add_task(server.database)
        assert "I did what was asked." in visit(f"/runs/{run}")
        assert tab.inner_text(".diff .added") == "+A = 1"
        click(tab, "button", button)
        assert tile(tab, "Outcome") == server.client.get(f"/api/runs/{run}").json()["decision"] == decision
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download the patch").click()
    assert download.value.path().read_text() == "+A = 1\n"


def test_an_admin_manages_members_budgets_and_tokens(tab, server, visit):
    visit("/members")
    tab.get_by_label("Name").fill("dev")
    click(tab, "button", "Add")
    dev, card = server.client_for(tab.inner_text("[role=status] pre")), tab.get_by_label("dev", exact=True)
    card.get_by_label("Monthly budget").fill("12.5")
    card.get_by_label("Budgets of stages").fill("critique")
    assert click(tab, "button", "Save", card) == 400
    assert "scaffolder=20" in tab.get_by_role("alert").inner_text()
    click(tab, "link", "Go back")
    card.get_by_label("Monthly budget").fill("12.5")
    card.get_by_label("Budgets of stages").fill("critique = 2")
    click(tab, "button", "Save", card)
    click(tab, "button", "Save", card)
    terms = dev.get("/api/members/dev/spending").json()
    assert (terms["monthlyBudget"], terms["stageBudgets"]) == (12.5, {"critique": 2})

    click(tab, "button", "Revoke", card)
    assert dev.get("/api/runs").status_code == 401
    click(tab, "button", "New token", card)
    dev = server.client_for(tab.inner_text("[role=status] pre"))
    assert dev.get("/api/runs").status_code == 200
    assert "gith_" not in visit("/members")
    card.get_by_text("Remove", exact=True).click()
    click(tab, "button", "Remove and revoke all tokens")
    assert (card.count(), dev.get("/api/runs").status_code) == (0, 401)

    tab.get_by_label("Name").fill("admin")
    assert click(tab, "button", "Add") == 409
    visit("/members")
    own = tab.get_by_label("admin", exact=True)
    assert click(tab, "button", "Revoke", own) == 409
    visit("/members")
    own.get_by_label("Role").select_option("member")
    assert click(tab, "button", "Save", own) == 409


def signed_in(server, token):
    """A client with the cookie, and the key that its forms carry."""
    browser = server.client_for()
    browser.post("/sign-in", data={"token": token})
    return browser, re.search(r'name="key" value="(\w+)"', browser.get("/members").text)[1]


def test_every_form_needs_its_key_and_the_right_to_act(server):
    (admin, key), (dev, dev_key) = (
        signed_in(server, server.token),
        signed_in(server, server.add_member("dev")),
    )
    run, fields = add_task(server.database), {"name": "new", "role": "admin"}
    token_id = server.client.get("/api/tokens").json()[0]["id"]
    paths = [
        route.path.format(run_id=run, action="accept", name="dev", token_id=token_id)
        for route in forms.router.routes
    ]
    assert len(paths) > 5
    for path in paths:
        refused = [admin.post(path, data=fields | {"key": wrong}) for wrong in ("", "é", dev_key)]
        refused.append(admin.post(path, data=fields | {"key": key}, headers={"Sec-Fetch-Site": "same-site"}))
        assert {answer.status_code for answer in refused} == {403}, path
        assert dev.post(path, data=fields | {"key": dev_key}).status_code in (400, 403), path
    assert [member["role"] for member in server.client.get("/api/members").json()] == ["admin", "member"]
    assert server.client.get(f"/api/runs/{run}").json()["decision"] is None
    assert "Accept" not in dev.get(f"/runs/{run}").text


def test_another_site_cannot_make_the_browser_accept(tab, server, visit):
    """The other site is another port of this host, to which `SameSite` makes no difference."""
    run = add_task(server.database)
    form = f'<form method="post" action="{server.url}/forms/runs/{run}/accept"><button>Win</button></form>'
    tab.route("http://127.0.0.1:18080/", lambda route: route.fulfill(content_type="text/html", body=form))
    tab.goto("http://127.0.0.1:18080/")
    assert click(tab, "button", "Win") == 403
    assert server.client.get(f"/api/runs/{run}").json()["decision"] is None


@given(st.text("/\\a:.\t\n @", max_size=8))
def test_a_destination_never_names_another_host(asked):
    # Browsers drop tabs and line breaks from an address, and read a backslash as a slash.
    as_read = re.sub("[\t\n]", "", own_address(asked)).replace("\\", "/")
    assert as_read.startswith("/") and not as_read.startswith("//")


@pytest.fixture
def real_server(tab, app, start_server):
    server = start_server(**app.settings)
    tab.goto(server.url)
    sign_in(tab, server.token)
    return server


def test_a_pull_request_from_its_finding_through_a_waiver_to_its_fix(tab, app, model, real_server):
    server, pull = real_server, open_buggy(app)
    assert "Ready for the first pull request" in tab.inner_text("main")
    run = outcome(server, app.delivery("pull_request", "opened", pull))
    assert app.hub.check_runs[0]["details_url"] == f"{server.url}/runs/{run.id}"
    click(tab, "link", "Findings")
    assert click(tab, "link", "Division by zero") == 200
    assert tab.get_by_role("heading", level=1).inner_text() == run.title
    assert (tile(tab, "Outcome"), tile(tab, "Cost")) == ("failed", "unknown")
    events = [row[1] for row in rows(tab.get_by_label("Timeline"))]
    assert events[:2] == ["job.queued", "job.started"]
    assert {"model.finished", "run.finished"} <= set(events)

    critique, model.script["critique"] = (
        model.script["critique"],
        Http(401, {"error": {"message": "Bad key"}}),
    )
    pull.push({"pay.py": FIXED})
    outcome(server, app.delivery("pull_request", "synchronize", pull))
    comment = pull.comment("writer", "/githarness waive The model is down")
    run = outcome(server, app.delivery("issue_comment", "created", pull, "writer", comment=comment))
    tab.goto(f"{server.url}/runs/{run.id}")
    assert tile(tab, "Outcome") == "waived"
    assert all(words in tab.get_by_label("Files").inner_text() for words in ("pay.py", "401"))
    click(tab, "link", "Findings")
    assert [row[-1] for row in listed(tab)] == ["open"]

    model.script["critique"] = critique
    pull.push({"tax.py": "rate = 19\n"})
    outcome(server, app.delivery("pull_request", "synchronize", pull))
    tab.reload()
    assert listed(tab) == []
    click(tab, "link", "fixed 1")
    click(tab, "link", "Division by zero")
    assert f"fixed in {pull.head[:7]}" in tab.inner_text("article")
