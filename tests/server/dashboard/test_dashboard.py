"""The dashboard in a real Chromium."""

import os

import pytest
from playwright.sync_api import sync_playwright

from githarness.server.dashboard import PAGE_SIZE
from githarness.server.db.schema import Patch
from tests.server.hub import open_buggy, outcome
from tests.support.history import add_run, finding
from tests.support.programs import program

MARKUP = (
    """</title></svg>"'><img src=x onerror="document.title=1"><script>document.title=1</script><b>{{7*7}}"""
)
PAGES = ("/", "/runs", "/findings", "/cost", "/cost?by=member", "/cost?by=agent")


@pytest.fixture
def tab():
    """Any script error or breach of the content policy fails the test."""
    path, is_root = program("chromium"), hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, chromium_sandbox=not is_root)
        tab, complaints = browser.new_page(), []
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        yield tab
        browser.close()
    assert [each for each in complaints if "the server responded with a status of 40" not in each] == []


def click(tab, role, name):
    with tab.expect_navigation() as navigation:
        tab.get_by_role(role, name=name, exact=True).click()
    return navigation.value.status


def sign_in(tab, token):
    tab.get_by_label("Token").fill(token)
    return click(tab, "button", "Sign in")


@pytest.fixture
def visit(tab, server):
    tab.goto(server.url)
    sign_in(tab, server.token)

    def visit(path):
        assert tab.goto(server.url + path).status == 200
        return tab.inner_text("main")

    return visit


def tile(tab, title):
    return tab.get_by_label(title, exact=True).locator("strong").inner_text()


def rows(scope):
    return [
        [cell for cell in row.split("\t") if cell.strip()]
        for row in scope.locator("tbody tr").all_inner_texts()
    ]


def test_signing_in_and_out(tab, server):
    token, addresses = server.add_member("dev"), []
    tab.on("request", lambda request: addresses.append(request.url))
    assert tab.goto(f"{server.url}/cost?by=agent").status == 401
    assert sign_in(tab, "gith_wrong") == 401
    assert "unknown or revoked" in tab.get_by_role("alert").inner_text()
    assert sign_in(tab, token) == 200
    assert tab.url == f"{server.url}/cost?by=agent"
    [cookie] = tab.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert token not in tab.content() + "".join(addresses)

    assert click(tab, "button", "Sign out") == 401
    assert tab.context.cookies() == []
    assert sign_in(tab, token) == 200
    server.client.delete("/api/members/dev").raise_for_status()
    assert tab.reload().status == 401


def test_an_empty_server_says_so_and_invents_no_figure(tab, visit):
    for path in PAGES:
        text = visit(path)
        assert "No " in text
        assert "$" not in text
        assert "%" not in text
    assert tab.evaluate("getComputedStyle(document.body).margin") == "0px"  # the policy admits the style


def test_markup_stays_text(tab, server, visit):
    hostile = finding(title=MARKUP, detail=f"{MARKUP}\u202e\udcff", path=f"{MARKUP}/a.py")
    run = add_run(server.database, "FAILED", title=MARKUP, findings=[hostile], calls=[(MARKUP, 1.0)])
    for path in ("/", "/runs", "/findings", "/cost?by=agent", f"/runs/{run}"):
        assert MARKUP in visit(path)
        assert tab.locator("img, script, b, [onerror]").count() == 0
    assert tab.title() == f"{MARKUP} · githarness"
    assert f"{MARKUP}\\u202e\ufffd" in tab.inner_text("article")
    assert "model.finished" in tab.get_by_label("Timeline").inner_text()

    visit("/findings")
    click(tab, "link", f"acme/shop {MARKUP}/")
    assert len(rows(tab.get_by_label("List"))) == 1
    tab.get_by_label("Repository").fill(MARKUP)
    click(tab, "button", "Show")
    assert tab.get_by_label("Repository").input_value() == MARKUP
    assert tab.locator("img, script, b, [onerror]").count() == 0


def test_rates_and_areas_count_a_finding_once(tab, server, visit):
    kept, noise = finding("a", severity="critical"), finding("b", path="setup.py")
    guarded = [finding(id, rule="protected-path", needs_approval=True) for id in "cd"]
    add_run(server.database, "FAILED", findings=[kept, noise, *guarded])
    add_run(server.database, findings=[kept, guarded[0]], decided={"b": "dismissed", "d": "approved"})
    add_run(server.database, "CANCELED")
    add_run(server.database, "BLOCKED", hours_ago=24 * 40)
    visit("/")
    titles = ("Runs", "Success rate", "Dismissal rate", "Approval rate")
    assert [tile(tab, title) for title in titles] == ["3", "50.0%", "25.0%", "50.0%"]
    visit("/?days=90")
    assert tile(tab, "Success rate") == "33.3%"
    visit("/findings")
    assert [tile(tab, title) for title in ("Critical", "Major", "Minor")] == ["1", "3", "0"]
    assert rows(tab.get_by_label("Areas")) == [["acme/shop src/", "3"], ["acme/shop /", "1"]]
    click(tab, "link", "acme/shop /")
    assert [row[3] for row in rows(tab.get_by_label("List"))] == ["dismissed"]


def test_an_unknown_price_is_never_zero(tab, server, visit):
    server.add_member("dev")
    run = add_run(server.database, repository="acme/docs", calls=[("verify", None)])
    for path in (*PAGES, f"/runs/{run}"):
        assert "$" not in visit(path)
    assert tile(tab, "Cost") == "unknown"

    add_run(server.database, member="dev", calls=[("review", 1.5), ("verify", 0.25)])
    expected = {
        "repository": {"acme/shop": "$1.75", "acme/docs": "unknown"},
        "member": {"dev": "$1.75", "(no member)": "unknown"},
        "agent": {"review": "$1.50", "verify": "≥ $0.25"},
    }
    for by, costs in expected.items():
        assert "≥ $1.75 for 3 calls, 1 at an unknown price" in visit(f"/cost?by={by}")
        assert {row[0]: row[-1] for row in rows(tab)} == costs
    heights = [bar.bounding_box()["height"] for bar in tab.locator(".plot rect").all()]
    assert heights[0] == pytest.approx(6 * heights[1], rel=0.01)


def test_only_an_admin_sees_each_members_spending(tab, server):
    tokens = {name: server.add_member(name) for name in ("dev", "ops")}
    for name in tokens:
        add_run(server.database, member=name, calls=[("review", 1.0)])
    tab.goto(f"{server.url}/cost?by=member")
    sign_in(tab, tokens["dev"])
    assert [(row[0], row[-1]) for row in rows(tab)] == [("dev", "$1.00")]


def test_a_waiting_proposal_counts_neither_way(tab, server, visit):
    for decision in ("accepted", "accepted", "accepted", "rejected", None):
        run = add_run(server.database)
        with server.database.begin() as session:
            session.add(Patch(run_id=run, content=b"", decision=decision))
    assert "3 of 4 decided, 1 waiting" in visit("/")
    assert tile(tab, "Proposals accepted") == "75.0%"


def test_pages_keep_their_filter(tab, server, visit):
    for number in range(PAGE_SIZE + 2):
        add_run(server.database, "FAILED" if number else "SUCCEEDED", title=f"Run {number}")
    visit("/runs")
    click(tab, "link", "failed")
    assert [row[1] for row in rows(tab)] == [f"Run {number}" for number in range(PAGE_SIZE + 1, 1, -1)]
    click(tab, "link", "Next")
    assert [row[1] for row in rows(tab)] == ["Run 1"]
    assert tab.get_by_role("link", name="Next").count() == 0


def test_a_review_that_a_webhook_started_is_shown(tab, app, start_server):
    server = start_server(**app.settings)
    run = outcome(server, app.delivery("pull_request", "opened", open_buggy(app)))
    tab.goto(f"{server.url}/findings")
    sign_in(tab, server.token)
    assert click(tab, "link", "Division by zero") == 200
    assert tab.get_by_role("heading", level=1).inner_text() == run.title
    assert (tile(tab, "Status"), tile(tab, "Cost")) == ("failed", "unknown")
    events = [row[1] for row in rows(tab.get_by_label("Timeline"))]
    assert events[:2] == ["job.queued", "job.started"]
    assert {"model.finished", "run.finished"} <= set(events)
