"""One run: its report, its record, and who is told of its progress."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from githarness.git.change import Change
from githarness.llm.budget import Budget
from githarness.report.data import camel_keys
from githarness.report.model import Report
from githarness.settings import Settings
from githarness.state.runs import RunRecord
from githarness.threads import share_one_heap

Progress = Callable[[str], None]  # told what is being waited for


def silent(_activity: str) -> None:
    pass


@dataclass
class Run:
    report: Report
    record: RunRecord
    progress: Progress
    root: Path
    budget: Budget | None = None
    seconds_checking: float = 0

    def budget_for(self, settings: Settings, seconds: float) -> Budget:
        """One budget covers the run; whoever asks first sets its deadline. Gates have limits of their own."""
        self.budget = self.budget or Budget(
            settings.cost, seconds - self.seconds_checking, run_id=self.record.id, repository=self.root
        )
        return self.budget

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Work before the model counts towards the deadline, but is never cut short: it may find a secret."""
        started = time.monotonic()
        yield
        self.seconds_checking += time.monotonic() - started


@contextmanager
def running(change: Change, command: str, progress: Progress = silent) -> Iterator[Run]:
    """Ctrl-C ends the block and leaves a `CANCELED` report; an error is recorded and raised."""
    started = time.monotonic()
    share_one_heap()
    record = RunRecord(
        change.repository.state_dir, command, stage=change.stage, base=change.base, head=change.head
    )
    report = Report(run_id=record.id)
    run = Run(report, record, progress, change.repository.root)
    try:
        yield run
    except KeyboardInterrupt:
        report.status, report.reasons = "CANCELED", ["interrupted"]
    except BaseException:
        report.status, report.reasons = "BLOCKED", ["error"]
        raise
    finally:
        report.usage = run.budget.usage if run.budget else report.usage
        report.notes += filter(None, [run.budget.alert if run.budget else None])
        report.seconds = time.monotonic() - started
        for each in report.findings:
            record(
                "finding.reported",
                id=each.id,
                rule=each.rule,
                severity=each.severity,
                path=each.path,
                line=each.line,
            )
        record(
            "run.finished",
            status=report.status,
            reasons=report.reasons,
            findings=len(report.findings),
            files=Counter(file.state for file in report.files),
            ms=round(report.seconds * 1000),
            **camel_keys(report.usage),
        )
