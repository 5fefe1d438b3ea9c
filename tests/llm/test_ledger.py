import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from githarness.llm.budget import Budget, Tokens
from githarness.llm.errors import OutOfBudget, OutOfTime
from githarness.llm.ledger import calls_this_month, ledger_file
from githarness.llm.routing import choose_route
from githarness.settings import CostSettings, load_settings, user_settings_file
from githarness.state.runs import RunRecord
from tests.llm.clock import ManualClock

PRICED = "gpt-4o"  # 2.50 USD for a million tokens in, 10 out
CALL = Tokens(20_000, 5_000)  # 0.10 USD
SPENDER = """
import sys, time
from githarness.llm.errors import OutOfBudget
from tests.llm.test_ledger import CALL, Budget, CostSettings, named
budget, model = Budget(CostSettings(**{sys.argv[1]: 1.001}), 60, run_id=sys.argv[2]), named()
print("ready", flush=True)
sys.stdin.readline()
try:
    while (held := budget.reserve(model, CALL.input, CALL.output)):
        print("holding", flush=True)
        time.sleep(float(sys.argv[3]))
        budget.settle(held, CALL, "test")
except OutOfBudget as error:
    print(error)
"""


def named(name=PRICED, provider="compatible"):
    flags = {"models.provider": provider, "models.model": name, "models.base_url": "http://127.0.0.1:1/v1"}
    return choose_route(load_settings(lambda _: None, flags), "test").primary


def spend(budget, model=None, stage="test"):
    budget.settle(budget.reserve(model or named(), CALL.input, CALL.output), CALL, stage)


def spenders(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", SPENDER, *each], **pipes) for each in arguments]
    assert all(child.stdout.readline() == "ready\n" for child in children)
    for child in children:
        print(file=child.stdin, flush=True)
    return children


@pytest.mark.parametrize(("limit", "run"), [("monthly_budget", ""), ("per_task_limit", "shared")])
def test_processes_cannot_overspend_together(limit, run):
    outputs = [child.communicate()[0] for child in spenders(*[(limit, run, "0.05")] * 3)]
    assert all(f"`cost.{limit}`" in output for output in outputs)
    assert sum(call.usage.cost_usd for call in calls_this_month()) == pytest.approx(1)


def test_a_reservation_blocks_others_until_its_run_is_killed():
    (child,) = spenders(("monthly_budget", "", "60"))
    with child:
        try:
            assert child.stdout.readline() == "holding\n"
            with pytest.raises(OutOfTime):
                spend(Budget(CostSettings(monthly_budget=0.15), 0.3, clock=ManualClock()))
        finally:
            child.kill()
        spend(Budget(CostSettings(monthly_budget=0.15), 10))
    assert len(list(calls_this_month())) == 1


def test_a_spent_month_leaves_only_free_models():
    spend(Budget(CostSettings(), 9))
    budget = Budget(CostSettings(monthly_budget=0.05), 9)
    for name in (PRICED, "unpriced"):
        with pytest.raises(OutOfBudget, match="GITHARNESS_COST_MONTHLY_BUDGET"):
            spend(budget, named(name))
    spend(budget, named("small", "ollama"))
    assert (budget.usage.calls, budget.alert) == (1, None)


def test_an_earlier_month_does_not_count():
    spend(Budget(CostSettings(), 9))
    with closing(sqlite3.connect(ledger_file())) as books:
        books.executescript("UPDATE months SET month = '2020-01'; UPDATE calls SET day = '2020-01-31'")
    spend(Budget(CostSettings(monthly_budget=0.11), 9))
    assert len(list(calls_this_month())) == 1


def test_the_alert_comes_at_the_threshold():
    budget = Budget(CostSettings(monthly_budget=1, alert_threshold=15), 9)
    spend(budget)
    assert budget.alert is None
    spend(budget)
    assert "$0.20 of this month's $1.00" in budget.alert


def test_a_view_shares_money_and_pauses_but_not_its_deadline(clock):
    budget = Budget(CostSettings(per_task_limit=0.11), 60, clock=clock)
    spend(budget.within(30))
    assert budget.usage.calls == 1
    with pytest.raises(OutOfBudget):
        spend(budget)
    assert budget.within(600).seconds_left <= 60
    with budget.paused():
        view = budget.within(0.02)
        with view.paused():
            clock.sleep(0.03)
        clock.sleep(0.03)
        assert view.seconds_left == pytest.approx(0.02)
    clock.sleep(0.03)
    assert view.seconds_left == 0 < budget.seconds_left


def test_a_repository_cannot_raise_the_users_monthly_budget():
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text("[cost]\nmonthly_budget = 5\nper_task_limit = 50")
    theirs = (
        b"[cost]\nmonthly_budget = 6\nper_task_limit = 9\nper_task_tokens = 9000000\nalert_threshold = 100"
    )
    assert load_settings(lambda _: theirs).cost == CostSettings(
        monthly_budget=5, per_task_limit=9, per_task_tokens=9_000_000, alert_threshold=100
    )


def test_reviews_are_recorded_and_shown_outside_a_repository(project, model, tmp_path):
    project.stage({"a.py": "x = 1\n"})
    assert project.report("--no-model")["exit"] == 0
    assert not ledger_file().exists()
    priced = project.report(env={"GITHARNESS_MODEL": PRICED, "GITHARNESS_COST_ALERT_THRESHOLD": "0"})
    assert any("githarness cost" in note for note in priced["notes"])
    project.report()
    shown = json.loads(project.run("cost", "--detail", "--format", "json", cwd=tmp_path).stdout)
    usd = priced["usage"]["costUsd"]
    assert (shown["today"]["costUsd"], shown["month"]["knownCostUsd"]) == (None, usd)
    assert [row["costUsd"] for row in shown["byModel"]] == [usd, None]
    assert [(row["agent"], row["calls"]) for row in shown["byAgent"]] == [("critique", 2)]
    assert [row["costUsd"] for row in shown["runs"]] == [None, usd]
    assert (shown["runs"][1]["runId"], shown["runs"][1]["repository"]) == (priced["runId"], str(project.root))
    text = project.run("cost", "--detail").stdout
    assert "at least $" in text and "unknown" in text and shown["runs"][0]["runId"] in text
    refused = project.report(
        "--no-cache", env={"GITHARNESS_MODEL": PRICED, "GITHARNESS_COST_MONTHLY_BUDGET": "0"}
    )
    assert (refused["exit"], refused["reasons"], len(model.requests)) == (3, ["budget-spent"], 2)


@pytest.mark.parametrize("fault", ["damaged", "newer", "folder"])
def test_an_unusable_ledger_is_reported_and_left_alone(project, model, fault):
    path = ledger_file()
    path.parent.mkdir(parents=True)
    if fault == "newer":
        with closing(sqlite3.connect(path)) as books:
            books.execute("PRAGMA user_version = 2")
    elif fault == "folder":
        path.mkdir()
    else:
        path.write_bytes(b"not a database\n" * 20)
    before = path.is_dir() or path.read_bytes()
    project.stage({"a.py": "x = 1\n"})
    report, shown = project.report(), project.run("cost")
    assert report["exit"] == 0 and any(str(path) in note for note in report["notes"])
    assert shown.returncode == 2 and str(path) in shown.stderr
    budget = Budget(CostSettings(per_task_limit=0.11), 9)
    spend(budget)
    with pytest.raises(OutOfBudget):
        spend(budget)
    assert str(path) in budget.alert
    assert (path.is_dir() or path.read_bytes()) == before


def test_statistics_by_command(project):
    for number in range(1, 21):
        record = RunRecord(project.repository.state_dir, "run")
        hit = {1: ["deadline"], 2: ["max-steps"], 3: ["budget-spent", "deadline"], 4: ["error"]}.get(
            number, []
        )
        record("run.finished", status="BLOCKED" if hit else "SUCCEEDED", reasons=hit, ms=number * 1000)
        if number > 16:
            record("proposal.decided", decision="rejected" if number == 20 else "accepted")
    RunRecord(project.repository.state_dir, "still-running")
    project.report()
    review, run = json.loads(project.run("runs", "--stats", "--format", "json").stdout)["commands"]
    assert (review["successRate"], review["approvalRate"]) == (1, None)
    assert [run[key] for key in ("successRate", "approvalRate", "budgetHitRate", "p95Seconds")] == [
        0.8,
        0.75,
        0.15,
        19,
    ]
    assert "run 20 80% 75% 15% 19.0 s" in " ".join(project.run("runs", "--stats").stdout.split())
