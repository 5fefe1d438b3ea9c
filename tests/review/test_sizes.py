"""Large changes, and machines with little room."""

import sys
import time
from threading import Event

import pytest

from githarness.checks.registry import CheckResults
from githarness.context import neighbours
from githarness.git.change import Change
from githarness.pipeline import sequence as review
from githarness.pipeline.job import Job
from githarness.review.reviewer import Reviewer
from tests.support.credentials import github_token, private_key

ROWS = "INSERT INTO orders VALUES (1, 'one row of a dump');\n" * 12_000


def job_for(project, files, deadline):
    base = project.git("rev-parse", "HEAD")
    change = Change(project.repository, base, project.commit(files), "commit", base)
    return Job.of(change, {"review.deadline": deadline})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_many_requests_at_once_fit_under_a_cap_on_addresses(project, model):
    project.stage({f"m{n}.py": "".join(f"value_{n}_{k} = {k}\n" for k in range(300)) for n in range(12)})
    model.script["critique"] = lambda _: time.sleep(0.5) or {"findings": []}
    result = project.execute(
        "sh", "-c", "ulimit -v 1048576 && GITHARNESS_CONTEXT_MAX_TOKENS=4500 exec githarness review"
    )
    assert (result.returncode, "12 files reviewed" in result.stdout) == (0, True), result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_decision_that_the_disk_cuts_short_is_an_error(project):
    script = (
        "import resource, pathlib; from githarness.state.decisions import LocalDecisions;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20));"
        "LocalDecisions(pathlib.Path('state')).dismiss('3fa9c1d2', 'major', 'Intended')"
    )
    assert "File too large" in project.execute(sys.executable, "-c", script).stderr


def test_looking_for_a_callee_gives_up_on_a_local_name(project, model, monkeypatch):
    looked_at, read_use = [], neighbours.read_use
    monkeypatch.setattr(neighbours, "read_use", lambda *use: looked_at.append(use) or read_use(*use))
    report = review.review_change(job_for(project, {"a.py": "def run(step):\n" + "    step(1)\n" * 300}, 60))
    assert (report.status, len(looked_at)) == ("SUCCEEDED", 1 + 20)  # `run`, then `step`


def test_a_huge_line_is_refused_and_the_other_files_are_reviewed(project, model):
    project.stage({"huge.py": "value = f(1); " * 80_000, "image.py": f"A = '{'Ab1/' * 300_000}'\n"})
    report = project.report()
    assert (report["status"], [each["state"] for each in report["files"]]) == (
        "BLOCKED",
        ["failed", "reviewed"],
    )
    assert "more than 1 MB" in report["files"][0]["reason"] and len(model.requests) == 1
    assert "more than 1 MB" in project.run("review", "--dry-run").stdout
    project.commit()
    project.stage({"huge.py": None})
    assert project.report()["status"] == "SUCCEEDED"


def test_secrets_added_to_a_large_file_are_found_on_their_lines(project):
    project.commit({"dump.sql": ROWS * 2})
    project.stage({"dump.sql": f"-- {github_token()}\n{ROWS}{private_key()}\n{ROWS}"})
    assert [each["line"] for each in project.report()["findings"]] == [1, 12_002]


def test_files_read_in_bulk_hold_their_own_bytes(project):
    files = {f"f{n}": b"\n\0" * n for n in range(60)} | {"twin": b"\n\0", "large": b"a\n" * 1_100_000}
    change = job_for(project, files, 60).change
    assert {file.path: (file.new.data, file.new.size) for file in change.files} == {
        path: (data, len(data)) for path, data in files.items()
    }


def test_slow_checks_use_up_the_deadline_and_still_finish(project, model, monkeypatch):
    monkeypatch.setattr(review, "code_checks", lambda _: time.sleep(2.1) or CheckResults())
    report = review.review_change(job_for(project, {"a.py": f"KEY = '{github_token()}'\n"}, 2))
    assert (report.status, report.reasons[-1], model.requests) == ("FAILED", "deadline", [])
    assert "deadline of 2 s" in report.files[0].reason


def test_a_stuck_thread_does_not_outlast_the_deadline(project, model, monkeypatch):
    released = Event()
    monkeypatch.setattr(Reviewer, "_review_batch", lambda *_: released.wait(60))
    report = review.review_change(job_for(project, {"a.py": "A = 1\n"}, 2))
    released.set()
    assert (report.status, report.reasons) == ("BLOCKED", ["deadline"])
