import pytest

from githarness.checks.registry import CheckResults
from githarness.git import selectors
from githarness.pipeline import sequence
from githarness.pipeline.events import BatchFinished
from githarness.pipeline.job import Job
from tests.support.credentials import github_token


def review(project, **options):
    return sequence.review_change(Job.of(selectors.staged(project.repository)), **options)


def test_a_run_tells_its_listener_of_each_step(project, model):
    project.stage({"a.py": "x = 1 / 0\n"})
    model.finds("a.py", "x = 1 / 0")
    events = []
    report = review(project, listener=events.append)
    kinds = [type(event).__name__ for event in events]
    assert kinds == ["ChecksFinished", "ReviewPlanned", "BatchFinished", "RunFinished"]
    assert events[2].findings == report.findings != []


def test_a_batch_that_ended_is_kept_when_the_run_is_interrupted(project, model):
    def interrupt(event):
        if isinstance(event, BatchFinished):
            raise KeyboardInterrupt

    project.stage({"a.py": "x = 1 / 0\n"})
    model.finds("a.py", "x = 1 / 0")
    assert review(project, listener=interrupt).status == "CANCELED"
    again = review(project)
    assert (again.usage.calls, len(again.findings)) == (0, 1)


@pytest.mark.parametrize(
    ("beside", "status"), [("x = 1\n", "BLOCKED"), (f"t = '{github_token()}'\n", "FAILED")]
)
def test_a_crashed_check_fails_its_file_and_keeps_the_other_findings(project, monkeypatch, beside, status):
    monkeypatch.setattr(sequence, "code_checks", lambda _: CheckResults(failures={"a.js": "It crashed."}))
    project.stage({"a.js": "f()\n", "b.py": beside})
    report = review(project)
    assert (report.status, report.reasons[-1]) == (status, "check-crashed")
    assert [(file.path, file.state) for file in report.files] == [("a.js", "failed"), ("b.py", "checked")]
