"""One run: its report, its budget, its stored record and its listener."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from githarness.git.change import Change
from githarness.llm.budget import Budget
from githarness.pipeline.events import (
    ChecksFinished,
    GateFinished,
    Listener,
    ReviewPlanned,
    RunEvent,
    RunFinished,
    ignore,
)
from githarness.report.data import camel_keys
from githarness.report.model import Report
from githarness.settings import Settings
from githarness.state.runs import RunRecord
from githarness.threads import repeat_dropped_interrupts, share_one_heap


@dataclass
class Run:
    report: Report
    record: RunRecord
    listener: Listener
    root: Path
    budget: Budget | None = None
    seconds_checking: float = 0
    whole: "Run | None" = None  # the run that this one is a part of

    def emit(self, event: RunEvent) -> None:
        record_event(self.record, event)
        self.listener(event)

    def part(self) -> "Run":
        """A run with an empty report of its own, which shares this one's record and budget."""
        return replace(self, report=Report(run_id=self.report.run_id), whole=self)

    def budget_for(self, settings: Settings, seconds: float) -> Budget:
        """The run's one budget. Whoever asks first sets its deadline; gates have limits of their own."""
        if self.budget is None and self.whole:
            self.budget = self.whole.budget_for(settings, seconds)
        self.budget = self.budget or Budget(
            settings.cost, seconds - self.seconds_checking, run_id=self.record.id, repository=self.root
        )
        return self.budget

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Count work towards the deadline without cutting it short, since it may find a secret."""
        started = time.monotonic()
        yield
        (self.whole or self).seconds_checking += time.monotonic() - started


@contextmanager
def running(change: Change, command: str, listener: Listener = ignore) -> Iterator[Run]:
    """Start a run. Ctrl-C ends the block and leaves a `CANCELED` report; an error is recorded and raised."""
    started = time.monotonic()
    share_one_heap()
    repeat_dropped_interrupts()
    record = RunRecord(
        change.repository.state_dir, command, stage=change.stage, base=change.base, head=change.head
    )
    report = Report(run_id=record.id)
    run = Run(report, record, listener, change.repository.root)
    try:
        yield run
    except KeyboardInterrupt:
        report.status, report.reasons = "CANCELED", ["interrupted"]
    except BaseException:
        report.status, report.reasons = "BLOCKED", ["error"]
        raise
    finally:
        if run.budget:
            report.usage = run.budget.usage
            report.notes += filter(None, [run.budget.alert])
        report.seconds = time.monotonic() - started
        run.emit(RunFinished(report))


def record_event(record: RunRecord, event: RunEvent) -> None:
    """Add an event to the stored record, which holds counts and places but no code."""
    match event:
        case ChecksFinished(files, findings):
            record("checks.finished", files=files, findings=len(findings))
        case ReviewPlanned(_, chunks, cached):
            record("review.planned", pieces=chunks, reused=cached)
        case GateFinished(gate):
            record(
                "gate.finished",
                id=gate.id,
                status=gate.status,
                required=gate.required,
                exitCode=gate.exit_code,
                tests=gate.tests,
                attempts=gate.attempts,
                ms=round(gate.seconds * 1000),
            )
        case RunFinished(report):
            for finding in report.findings:
                fields = ("id", "rule", "severity", "path", "line")
                record("finding.reported", **{field: getattr(finding, field) for field in fields})
            record(
                "run.finished",
                status=report.status,
                reasons=report.reasons,
                findings=len(report.findings),
                files=Counter(file.state for file in report.files),
                ms=round(report.seconds * 1000),
                **camel_keys(report.usage),
            )
