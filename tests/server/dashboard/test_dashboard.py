"""The pages in a real Chromium."""

from datetime import timedelta
from urllib.parse import quote

import pytest

from githarness.report.model import GateResult, StageResult
from githarness.server.dashboard.period import Period
from githarness.server.dashboard.rendering import PAGE_SIZE
from githarness.server.db import findings, queue
from githarness.server.db.schema import Spend, now
from tests.server.dashboard.browser import click, follow, listed, rows, sign_in, tile
from tests.support.history import add_run, add_task, files, finding, on_branch

MARKUP = (
    """</title></svg>"'><img src=x onerror="document.title=1"><script>document.title=1</script><b>{{7*7}}"""
)
PAGES = ("/", "/runs", "/findings", "/cost", "/cost?by=member", "/cost?by=agent", "/calls")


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
        assert "$" not in tab.locator("section:not([aria-label=Budgets])").all_inner_texts()[-1]
        assert "%" not in text
    assert tab.evaluate("getComputedStyle(document.body).margin") == "0px"  # the policy admits the style


def test_markup_stays_text(tab, server, visit):
    hostile = finding(title=MARKUP, detail=f"{MARKUP}\u202e\udcff", path=f"{MARKUP}/a.py")
    run = add_run(server.database, "FAILED", title=MARKUP, findings=[hostile], calls=[(MARKUP, 1.0)])
    task = add_task(server.database, diff=MARKUP, payload={"goal": MARKUP})
    pages = ("/", "/runs", "/findings", "/cost?by=agent", "/calls", f"/calls?member={quote(MARKUP)}")
    for path in (*pages, f"/runs/{task}", f"/runs/{run}"):
        assert MARKUP in visit(path)
        assert tab.locator("img, main script, b, [onerror]").count() == 0
    assert tab.title() == f"{MARKUP} · githarness"
    assert f"{MARKUP}\\u202e\ufffd" in tab.inner_text("article")
    assert "model.finished" in tab.get_by_label("Timeline").inner_text()

    visit("/findings")
    click(tab, "link", f"acme/shop {MARKUP}/")
    assert len(rows(tab.get_by_label("List"))) == 1
    visit(f"/findings?repository={quote(MARKUP)}")
    click(tab, "button", "Show")
    assert tab.get_by_label("Repository").input_value() == MARKUP.lower()
    assert tab.locator("img, main script, b, [onerror]").count() == 0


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
    visit("/findings?state=all")
    assert [tile(tab, title) for title in ("Critical", "Major", "Minor")] == ["1", "3", "0"]
    assert rows(tab.get_by_label("Areas")) == [["acme/shop src/", "3"], ["acme/shop /", "1"]]
    click(tab, "link", "acme/shop /")
    assert [row[3] for row in rows(tab.get_by_label("List"))] == ["dismissed"]


def test_an_unknown_price_is_never_zero(tab, server, visit):
    server.add_member("dev")
    run = add_run(server.database, repository="acme/docs", author="ada", calls=[("verify", None)])
    for path in (*PAGES, f"/runs/{run}"):
        visit(path)
        assert "$" not in "".join(tab.locator("section:not([aria-label=Budgets])").all_inner_texts())
    assert tile(tab, "Cost") == "unknown"

    add_run(server.database, member="dev", calls=[("review", 1.5), ("verify", 0.25)])
    expected = {
        "repository": {"acme/shop": "$1.75", "acme/docs": "unknown"},
        "member": {"dev": "$1.75", "Pull requests by ada": "unknown"},
        "agent": {"review": "$1.50", "verify": "≥ $0.25"},
    }
    for by, costs in expected.items():
        assert "≥ $1.75 for 3 calls, 1 at an unknown price" in visit(f"/cost?by={by}")
        assert {row[0]: row[-1] for row in listed(tab)} == costs
    heights = [bar.bounding_box()["height"] for bar in tab.locator(".plot rect").all()]
    assert heights[0] == pytest.approx(6 * heights[1], rel=0.01)


def test_the_amounts_of_a_column_have_the_same_decimals(tab, server, visit):
    for name, usd in (("dev", 0.03), ("ops", 0.15)):
        server.add_member(name)
        add_run(server.database, member=name, calls=[("review", usd)])
    for path in ("/runs", "/calls", "/cost?by=member"):
        visit(path)
        assert [row[-1] for row in listed(tab)] == ["$0.1500", "$0.0300"]
    # This worker has counted nothing, which is not the same as runs that cost nothing.
    spent = [row[1] for row in rows(tab.get_by_label("Budgets"))]
    assert spent == ["\N{EN DASH}", "\N{EN DASH}", "$0.0300", "$0.1500"]


def test_decisions_are_shown_for_every_rule_when_nothing_is_open(tab, server, visit):
    add_run(
        server.database, findings=[finding("a"), finding("b", rule="protected-path", needs_approval=True)]
    )
    add_run(server.database, decided={"a": "dismissed", "b": "approved"})
    visit("/findings")
    assert rows(tab.get_by_label("Rules")) == [["model", "1", "1", "0"], ["protected-path", "1", "0", "1"]]


def test_a_member_sees_all_spending_but_only_their_own_budget(tab, server):
    tokens = {name: server.add_member(name, monthlyBudget=7) for name in ("dev", "ops")}
    for name in tokens:
        add_run(server.database, member=name, calls=[("review", 1.0)])
    tab.goto(f"{server.url}/cost?by=member")
    sign_in(tab, tokens["dev"])
    assert [(row[0], row[-1]) for row in listed(tab)] == [("dev", "$1.00"), ("ops", "$1.00")]
    assert rows(tab.get_by_label("Budgets"))[1:] == [["dev", "$1.00", "$7.00"]]
    click(tab, "link", "Runs")
    assert [row[-1] for row in listed(tab)] == ["$1.00", "$1.00"]


def test_a_waiting_proposal_counts_neither_way(tab, server, visit):
    for decision in ("accepted", "accepted", "accepted", "rejected", None):
        add_task(server.database, decision)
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


def test_findings_are_listed_once_by_state_and_open_ones_whatever_their_age(tab, server, visit):
    def found(title, **columns):
        add_run(server.database, "FAILED", findings=[finding(title, title=title)], **columns)

    found("Old", number=1, hours_ago=24 * 35)
    found("Fixed", number=2)
    add_run(server.database, number=2, report={"files": files()})
    found("Dismissed", number=3)
    add_run(server.database, number=3, decided={"Dismissed": "dismissed"})
    found("Closed", number=4)
    with server.database.begin() as session:
        findings.set_closed(session, "acme/shop", 4, True)
    for head in "abc":
        found("Repeated", **on_branch(head))
    visit("/")
    assert tile(tab, "Open findings") == "2"
    follow(tab, tab.get_by_label("Open findings"))
    assert [(row[1], row[-1]) for row in listed(tab)] == [("Repeated", "open"), ("Old", "open")]
    for state in ("fixed", "dismissed", "closed"):
        click(tab, "link", f"{state} 1")
        assert [(row[1], row[-1]) for row in listed(tab)] == [(state.title(), state)]


def test_only_a_run_that_did_its_job_reads_succeeded(tab, server, visit):
    add_run(server.database, report={"files": files("failed", reason="HTTP 401"), "waived_by": "ada"})
    add_run(server.database, report={"files": files("checked")}, **on_branch("a"))
    add_task(server.database, diff=None)
    add_task(server.database)
    add_task(server.database, "rejected")
    add_run(server.database, report={"files": files()})
    visit("/runs")
    outcomes = ["succeeded", "rejected", "waiting", "no change", "checks only", "waived"]
    assert [row[0] for row in listed(tab)] == outcomes
    for outcome in outcomes:
        click(tab, "link", outcome)
        assert [row[0] for row in listed(tab)] == [outcome]
    visit("/")
    assert tile(tab, "Success rate") == "20.0%"


@pytest.fixture
def failed_run(server):
    failure = {"status": "failed", "output": "assert 1 == 2", "failed_tests": ["test_new", "test_old"]}
    report = {
        "reasons": ["critical-finding", "gate-failed", "model-failed", "approval-needed"],
        "files": files("failed", "tax.py", "The key was refused"),
        "gates": [
            GateResult(id="unit", failed_on_base=["test_old"], **failure),
            GateResult(id="style", status="failed", required=False),
        ],
    }
    found = [
        finding("a", severity="critical", title="Crash", path="src/a #1.py", suggestion="return 0"),
        finding("b", title="Advice"),
        finding("c", title="Edits CI", needs_approval=True),
    ]
    columns = {"title": "W" * 150, "head": "abc", "hours_ago": 24 * 35, "calls": [("critique", 12.5)]}
    return add_run(server.database, "FAILED", findings=found, report=report, **columns)


def test_a_run_shows_what_it_stored_and_links_to_the_host(tab, server, visit, failed_run):
    text = visit(f"/runs/{failed_run}")
    for stored in ("assert 1 == 2", "test_old fails on the base too", "The key was refused", "return 0"):
        assert stored in text
    assert tab.get_by_label("Gates").locator(".tag").all_inner_texts() == [
        "required",
        "optional: does not block",
    ]
    assert tab.get_by_label("Gates").locator(".key.failed").count() == 1
    links = {"acme/shop#1": "pull/1", "abc": "commit/abc", "src/a #1.py:3": "blob/abc/src/a%20%231.py#L3"}
    for name, path in links.items():
        address = tab.get_by_role("link", name=name, exact=True).get_attribute("href")
        assert address == f"{server.config.github_url}/acme/shop/{path}"


def test_a_run_that_did_not_pass_leads_to_the_next_step(tab, server, visit, failed_run):
    assert "/githarness waive REASON" in visit(f"/runs/{failed_run}")
    add_run(server.database)
    assert "/githarness waive REASON" not in visit(f"/runs/{failed_run}")
    click(tab, "link", "See its current verdict")
    assert tile(tab, "Outcome") == "succeeded"

    stage = StageResult(agent="scaffolder", reason="model-failed", detail="The key was refused")
    report = {"reasons": ["model-failed"], "stages": [stage], "notes": ["No gate ran."]}
    visit(f"/runs/{add_run(server.database, 'BLOCKED', kind='task', number=None, report=report)}")
    assert tab.locator("li").all_inner_texts() == ["Model failed: The key was refused"]


def test_one_filter_shows_all_that_holds_pull_requests_up(tab, server, visit, failed_run):
    for number in (2, 3, 4):
        add_run(server.database, "FAILED", number=number)
    add_run(server.database, number=2)
    add_run(server.database, "FAILED", **on_branch("a"))
    with server.database.begin() as session:
        findings.set_closed(session, "acme/shop", 3, True)
        queue.submit(session, "pull_request", "acme/shop", number=4)
    visit("/?repository=acme/shop")
    assert tile(tab, "Pull requests held up") == "2"
    follow(tab, tab.get_by_label("Pull requests held up"))
    assert [row[0] for row in listed(tab)] == ["queued", "failed"]
    assert tab.locator("li").all_inner_texts() == [
        "Critical: Crash (src/a #1.py:3)",
        "Needs approval: Edits CI (src/pay.py:3)",
        "Gate unit failed: test_new, test_old",
        "1 file not reviewed: The key was refused",
    ]


def test_a_calendar_month_shows_budgets_and_explains_gateway_calls(tab, server, visit):
    server.add_member("dev", monthlyBudget=3)
    server.client.put("/api/members/dev/stage-budgets", json={"critique": 5})
    add_run(server.database, member="dev", calls=[("review", 1.0)])
    add_run(server.database, author="ada", calls=[("review", 0.5)])
    month = Period.month()
    with server.database.begin() as session:
        for time, usd in ((now(), 2.0), (month.start - timedelta(seconds=1), 40.0)):
            session.add(Spend(time=time, member="dev", stage="critique", model="m", usd=usd))
    visit("/cost")
    for period, total in ((Period.month(1), "$40.00 for 1 call"), (month, "$3.50 for 3 calls")):
        tab.get_by_label("Period").select_option(label=period.label)
        click(tab, "button", "Show")
        assert total in tab.inner_text("main")
    budgets = [["dev used up", "$3.00", "$3.00"], ["dev: critique", "$2.00", "$5.00"]]
    assert rows(tab.get_by_label("Budgets"))[-2:] == budgets
    for page in ("Runs", "Cost"):
        click(tab, "link", page)
        sources = tab.get_by_label("Sources").inner_text()
        assert "runs spent $1.50" in sources and "$2.00 more in gateway calls" in sources


def test_each_total_of_cost_links_to_the_calls_that_add_up_to_it(tab, server, visit):
    server.add_member("dev")
    add_run(server.database, member="dev", calls=[("review", 1.0), ("verify", 2.0)])
    add_run(server.database, repository="acme/docs", author="ada", calls=[("review", 4.0)])
    add_run(server.database, calls=[("review", 8.0)])
    with server.database.begin() as session:
        session.add(Spend(member="dev", stage="verify", model="m", usd=16.0))
    for by in ("repository", "member", "agent"):
        visit(f"/cost?by={by}")
        for name, *_, total in listed(tab):
            follow(tab, tab.get_by_label("List").get_by_role("cell", name=name, exact=True))
            assert sum(float(row[-1][1:]) for row in listed(tab)) == float(total[1:])
            tab.go_back()
    with tab.expect_navigation():
        tab.locator(".plot rect").first.click()
    assert [row[-1] for row in listed(tab)] == ["$16.00", "$2.00"]


def test_an_empty_server_names_what_is_missing(tab, server, visit, request):
    text = visit("/")
    assert "Missing for pull request reviews: GitHub App, Webhook secret, Repositories, Model" in text
    assert f"{server.url}/webhooks/github" in text
    assert "Next step: Create a GitHub App" in text
    request.getfixturevalue("model")
    assert "Repositories, Model" not in visit("/")


def test_filters_offer_the_repositories_and_survive_navigation_and_sign_in(tab, server, visit):
    for repository in ("acme/shop", "acme/docs"):
        add_run(server.database, repository=repository, title="A run")
    visit("/runs?status=succeeded")
    choice = tab.get_by_label("Repository")
    assert choice.locator("option").all_inner_texts() == ["All repositories", "acme/docs", "acme/shop"]
    choice.select_option("acme/docs")
    tab.get_by_label("Period").select_option("7")
    click(tab, "button", "Show")
    assert "status=succeeded" in tab.url
    for name in ("A run", "Members", "Findings"):
        click(tab, "link", name)
    click(tab, "button", "Sign out")
    sign_in(tab, server.token)
    assert (choice.input_value(), tab.get_by_label("Period").input_value()) == ("acme/docs", "7")


def test_a_wrong_address_or_value_gets_a_page(tab, server, visit):
    wrong = {
        "/nowhere": (404, "no page"),
        "/runs/unknown": (404, "no such run"),
        "/sign-in": (405, "no page"),
        "/runs?status=x": (422, "status must be"),
        "/findings?severity=x": (422, "'critical'"),
        "/cost?period=2030-13": (422, "period must be"),
        "/cost?days=x": (422, "days"),
    }
    for path, (status, words) in wrong.items():
        assert tab.goto(server.url + path).status == status
        assert words in tab.get_by_role("alert").inner_text()
    assert click(tab, "link", "Go back") == 200
    assert tab.url == f"{server.url}/cost"


def test_nothing_is_out_of_sight_on_a_phone(tab, server, visit, failed_run):
    server.add_member("m" * 100, monthlyBudget=1000)
    task = add_task(server.database, diff="+" + "x" * 300, repository=f"acme/{'r' * 90}", member="m" * 100)
    tab.set_viewport_size({"width": 390, "height": 800})
    too_wide = (
        "[...document.querySelectorAll('html, section')].some(part => part.scrollWidth > part.clientWidth)"
    )
    for path in (*PAGES, "/runs?status=holding", "/members", f"/runs/{failed_run}", f"/runs/{task}"):
        visit(path + ("&" if "?" in path else "?") + "period=90")
        assert not tab.evaluate(too_wide), path
    visit("/cost?period=90")
    assert tab.get_by_label("List").get_by_text("$12.50").is_visible()
