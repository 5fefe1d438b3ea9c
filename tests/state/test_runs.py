import json
import subprocess
import sys
import threading

from githarness.state import runs
from tests.support.credentials import aws_key


def listed(project, *arguments):
    return json.loads(project.run("runs", "--format", "json", *arguments).stdout)


def test_a_run_is_recorded_without_prompts_or_secrets(project, model):
    project.stage({"a.py": f'private_logic = "{(key := aws_key())}"\n'})
    report = project.report()
    [run] = listed(project)
    assert (run["runId"], run["status"]) == (report["runId"], "FAILED")
    events = listed(project, run["runId"])["events"]
    assert [events[0]["type"], events[-1]["type"]] == ["run.started", "run.finished"]
    assert all(event["runId"] == run["runId"] and event["time"] for event in events)
    assert "model.finished" in project.run("runs", "last").stdout
    assert not any(text in json.dumps(events) for text in (key, "private_logic"))


def test_a_killed_run_never_reads_as_succeeded(project, model):
    asked, released = threading.Event(), threading.Event()
    model.script["critique"] = lambda _: (asked.set(), released.wait(60), "")[2]
    project.stage({"a.py": "x = 1\n"})
    process = subprocess.Popen([sys.executable, "-m", "githarness", "review"], cwd=project.root)
    assert asked.wait(60)
    assert listed(project)[0]["status"] == "RUNNING"
    process.kill()
    process.wait()
    released.set()
    [record] = (project.root / ".git/githarness/runs").iterdir()
    record.write_bytes(record.read_bytes() + b'{"type": "run.finished", "status": "SUCCEE')
    assert listed(project)[0]["status"] == "INTERRUPTED"
    assert "INTERRUPTED" in project.run("runs").stdout


def test_old_records_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "KEPT_RUNS", 3)
    (tmp_path / "runs").mkdir()
    (old := tmp_path / "runs/20010101-000000000-0000.jsonl").touch()
    runs.RunRecord(tmp_path, "review")
    assert not old.exists()
    for _ in range(5):
        runs.RunRecord(tmp_path, "review")
    assert len(list(runs.past_runs(tmp_path))) == 3
