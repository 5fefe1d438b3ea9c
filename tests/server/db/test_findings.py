"""A finding's life, as a worker records it and as the migration works it out from older runs."""

from datetime import timedelta

from sqlalchemy import select, text, update

from githarness.server.config import Config
from githarness.server.dashboard.period import Period
from githarness.server.dashboard.stats import Stats
from githarness.server.db import fetch, findings, open_database, prune
from githarness.server.db.schema import FindingRow, PullRequestRow, RunRow, now
from tests.support.history import add_run, copy_as_released, files, finding, on_branch

# What follows a run that found a defect in src/pay.py, and the finding's state then.
LATER_RUNS = [
    ({"report": {"files": files()}}, "fixed"),
    ({"report": {"files": files(path="other.py")}}, "fixed"),
    ({"report": {"files": files()}, "findings": [finding()]}, "open"),
    ({"report": {"files": files("failed")}}, "open"),
    ({"report": {"files": files("checked")}}, "open"),
    ({"report": {"files": files("skipped")}}, "open"),
    ({"report": {"files": files("failed", "renamed.py")}}, "open"),
    ({"status": "CANCELED", "report": {"files": files(), "reasons": ["superseded"]}}, "open"),
    ({"status": "BLOCKED", "report": {"reasons": ["error"]}}, "open"),
    ({"decided": {"0000000a": "dismissed"}}, "dismissed"),
]


def states(database):
    return [state for (state,) in fetch(database, select(FindingRow.state).order_by(FindingRow.id))]


def test_only_a_review_of_its_file_fixes_a_finding(database):
    for number, (later, _) in enumerate(LATER_RUNS, 1):
        add_run(database, findings=[finding()], number=number)
        add_run(database, number=number, **later)
    assert states(database) == [state for _, state in LATER_RUNS]


def test_a_check_needs_no_model_and_a_fix_can_be_undone(database):
    for found, state in (
        ([finding(rule="secret")], "open"),
        ([], "fixed"),
        ([finding(rule="secret")], "open"),
    ):
        add_run(database, findings=found, report={"files": files("checked")})
        assert states(database) == [state]


def test_a_check_s_finding_is_fixed_while_the_model_is_down(database):
    add_run(database, findings=[finding(rule="secret")])
    for reason, state in (("check-crashed", "open"), ("limit-passed", "open"), ("model-failed", "fixed")):
        add_run(database, "BLOCKED", report={"files": files("failed"), "reasons": [reason]})
        assert states(database) == [state]


def test_reviews_of_commit_ids_list_a_finding_once_and_fix_none(database):
    for head, found in (("a" * 40, [finding()]), ("b" * 40, [finding()]), ("c" * 40, [])):
        add_run(database, findings=found, report={"files": files()}, **on_branch(head, head))
        assert states(database) == ["open"]


def test_what_is_open_is_kept_whatever_its_age(empty_database_url, tmp_path):
    database = open_database(Config(data_dir=tmp_path, database_url=empty_database_url))

    def old_run(status="FAILED", **columns):
        return add_run(database, status, hours_ago=24 * 41, **columns)

    kept = {
        old_run(findings=[finding()], number=1),
        old_run("SUCCEEDED", number=1, report={"files": files("failed"), "waived_by": "ada"}),
        old_run(findings=[finding()], **on_branch("a")),
    }
    old_run(number=2)
    kept.add(old_run(number=2))
    old_run(findings=[finding()], number=3)
    old_run(findings=[finding()], **on_branch("a", "deleted"))
    old_run(findings=[finding()], **on_branch("a" * 40, "a" * 40))
    with database.begin() as session:
        findings.set_closed(session, "acme/shop", 3, True)
        findings.close_branch(session, "acme/shop", "deleted")
        assert findings.branches_with_open_findings(session) == [("acme/shop", "topic")]
        session.execute(update(PullRequestRow).values(changed_at=now() - timedelta(days=41)))
    prune(database, 40)
    assert {run_id for (run_id,) in fetch(database, select(RunRow.id))} == kept
    assert states(database) == ["open", "open"]
    assert sorted(fetch(database, select(PullRequestRow.number))) == [(1,), (2,)]


def test_a_branch_finding_is_fixed_only_by_new_code_on_that_branch(database):
    add_run(database, findings=[finding()], **on_branch("a"))
    for same_defect in (on_branch("a"), on_branch("b", "other"), on_branch("b", base="release")):
        add_run(database, **same_defect)
        assert states(database) == ["open"]
    add_run(database, **on_branch("b"))
    assert states(database) == ["fixed"]


def test_findings_close_and_reopen_with_their_pull_request(database):
    for number in (1, 2):
        add_run(database, findings=[finding()], number=number)
    asked = now()
    add_run(database, findings=[finding()], number=3)
    with database.begin() as session:
        findings.keep_open(session, "acme/shop", {2}, asked)
    add_run(database, findings=[finding(), finding("late")], number=1)
    assert states(database) == ["closed", "open", "open", "closed"]
    with database.begin() as session:
        findings.keep_open(session, "acme/shop", {1}, now())
    assert states(database) == ["open", "closed", "closed", "open"]


def test_a_canceled_run_holds_up_only_a_head_without_a_verdict(database):
    add_run(database, head="a")
    for head, is_held in (("a", False), ("b", True)):
        add_run(database, "CANCELED", head=head, report={"reasons": ["interrupted"]})
        assert fetch(database, select(PullRequestRow.is_held)) == [(is_held,)]


def test_the_migration_gives_old_findings_the_same_states(database, empty_database_url, tmp_path):
    """The history is recorded, then copied into the released tables without what the release did not store."""
    for number, (later, _) in enumerate(LATER_RUNS, 1):
        add_run(database, "FAILED", findings=[finding()], number=number, hours_ago=2)
        add_run(database, number=number, hours_ago=1, **later)
    add_run(database, findings=[finding()], number=99, hours_ago=2)
    add_run(database, "CANCELED", number=99, report={"notes": ["The pull request is closed."]})
    for head in "abc":  # The release kept a row for each review of a branch.
        add_run(database, findings=[finding()], **on_branch(head, head))
    task = add_run(database, findings=[finding()], kind="task", number=None)
    with database.begin() as session:
        of_task = {
            "finding_id": "t",
            "rule": "model",
            "severity": "major",
            "path": "a",
            "line": 1,
            "title": "T",
        }
        session.add(FindingRow(run_id=task, repository="acme/shop", **of_task))
        session.execute(text("""UPDATE runs SET payload = '{"head": "topic"}' WHERE kind = 'review'"""))
        first = "SELECT id FROM runs WHERE runs.number = findings.number ORDER BY created_at LIMIT 1"
        session.execute(text(f"UPDATE findings SET run_id = ({first}) WHERE number IS NOT NULL"))

    copy_as_released(database.kw["bind"], empty_database_url)
    migrated = open_database(Config(data_dir=tmp_path, database_url=empty_database_url))
    tracked = [*(state for _, state in LATER_RUNS), "closed", "open"]
    assert states(migrated) == tracked + 3 * ["untracked"]
    assert Stats(migrated, Period.parse("7")).findings() == len(tracked)
    runs = select(RunRow.id, RunRow.outcome, RunRow.report, RunRow.finished_at).order_by(RunRow.finished_at)
    pulls = select(PullRequestRow.run_id, PullRequestRow.is_held).order_by(PullRequestRow.number)
    for query in (runs, pulls):
        assert fetch(migrated, query) == fetch(database, query)
