"""State that the released githarness (commit 0f64113) wrote still opens whole.

It wrote `released_state/` in the repository that `build_repository` makes: it judged a push of `topic`, a finding
was dismissed, the staged edit of the policy was approved, and `run "Fix add"` saved a proposal. To keep the
fixtures readable, cache entries are decompressed and databases are SQL dumps. Never write them again with newer code.
"""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from tests.support.model import calling
from tests.support.project import Project

FIXTURES = Path(__file__).with_name("released_state")
RECORDED_ON = "2027-01-02"
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
GATE = {"id": "smoke", "run": ["git", "--version"]}


def build_repository(folder, monkeypatch):
    """Dates and contents are fixed, so every object gets the id that the state refers to."""
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2026-01-01T12:00:00Z")
    project = Project(folder / "project", "--object-format=sha1")
    project.commit({"calc.py": BUGGY, "quality-gates.json": json.dumps({"gates": [GATE]})}, "Start")
    project.git("init", "-q", "--bare", "--object-format=sha1", "../remote.git")
    project.git("remote", "add", "origin", "../remote.git")
    project.git("push", "-q", "origin", "main")
    project.git("remote", "set-head", "origin", "main")
    project.git("switch", "-q", "-c", "topic")
    files = {
        "mean.py": "def mean(total, count):\n    return total / 0\n",
        "last.py": "def last(items):\n    return items[len(items)]\n",
    }
    project.commit(files, "Add helpers")
    project.stage({"quality-gates.json": json.dumps({"gates": [GATE], "ignore": ["vendor/"]})})
    return project


def script_findings(model):
    model.finds("mean.py", "return total / 0", "major", line=2, title="Divides by zero")
    model.finds("last.py", "return items[len(items)]", "major", line=2, title="Reads past the end")


def restore(path, dump):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(dump)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    project = build_repository(tmp_path, monkeypatch)
    state = shutil.copytree(FIXTURES / "clone", project.root / ".git" / "githarness")
    for entry in state.glob("cache/*/*"):
        entry.write_bytes(zlib.compress(entry.read_bytes()))
    restore(state / "cache" / "search-1.2" / "index.sqlite", (FIXTURES / "search.sql").read_text())
    return project


def test_every_run_is_listed_with_all_its_events(clone):
    records = sorted((FIXTURES / "clone" / "runs").iterdir(), reverse=True)
    listed = json.loads(clone.run("runs", "--format", "json").stdout)
    assert [(run["runId"], run["status"]) for run in listed] == [(path.stem, "SUCCEEDED") for path in records]
    table = clone.run("runs").stdout
    for path in records:
        events = [json.loads(line) for line in path.read_text().splitlines()]
        assert clone.report(path.stem, command="runs")["events"] == events
        assert len(clone.run("runs", path.stem).stdout.splitlines()) == len(events) + 1
        assert path.stem in table
    assert clone.report("--stats", command="runs")["runs"] == len(records) == 2


def test_the_ledger_is_counted_and_added_to(clone, model, monkeypatch):
    ledger = Path(clone.report(command="cost")["ledger"])
    today = date.today().isoformat()
    # `cost` shows the current month alone, so the calls move to today.
    dump = (FIXTURES / "ledger.sql").read_text().replace(RECORDED_ON, today)
    restore(ledger, dump.replace(f"'{RECORDED_ON[:7]}'", f"'{today[:7]}'"))
    with closing(sqlite3.connect(ledger)) as database:
        calls, usd = database.execute("SELECT count(*), total(usd) FROM calls").fetchone()
    cost = clone.report("--detail", command="cost")
    assert (cost["month"]["calls"], cost["month"]["costUsd"]) == (calls, pytest.approx(usd))
    assert usd > 0 and len(cost["runs"]) == 2
    monkeypatch.setenv("GITHARNESS_MODEL", "gpt-4o")
    clone.stage({"new.py": "value = 1\n"})
    assert "budget-spent" in clone.report(env={"GITHARNESS_COST_MONTHLY_BUDGET": str(usd)})["reasons"]
    added = clone.report()["usage"]["calls"]
    assert clone.report(command="cost")["month"]["calls"] == calls + added > calls


def test_the_dismissal_holds(clone, model):
    script_findings(model)
    report = clone.report("main..topic")
    assert [finding["title"] for finding in report["findings"]] == ["Divides by zero"]
    assert report["dropped"]["dismissed"] == 1


def test_the_approval_holds_for_its_content_alone(clone, model):
    report = clone.report()
    assert (report["status"], report["findings"]) == ("SUCCEEDED", [])
    clone.stage({"quality-gates.json": json.dumps({"gates": [GATE], "ignore": ["src/"]})})
    assert [finding["rule"] for finding in clone.report()["findings"]] == ["protected-path"]


def test_the_saved_proposal_is_applied(clone):
    result = clone.run("apply")
    assert result.returncode == 0, result.stderr
    assert (clone.root / "calc.py").read_text() == FIXED


def test_the_draft_holds_the_judged_push(clone):
    draft = clone.run("draft").stdout
    assert "| `smoke` | passed |" in draft and "- **Major** `mean.py:2` Divides by zero" in draft
    assert "Reads past the end" not in draft.partition("Dismissed")[0] and "(Never called)" in draft


def test_a_new_task_runs_beside_the_old_caches(clone, model):
    model.script["scaffolder"] = [calling(("write_file", {"path": "calc.py", "content": FIXED})), "Done."]
    report = clone.report("Fix add", "--agent", "scaffolder", command="run")
    assert (report["status"], report["proposal"]["state"]) == ("SUCCEEDED", "saved")
    assert "return a - b" in model.sent("scaffolder")[0].text
