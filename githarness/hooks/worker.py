"""The background process. It does its runs in turn, tells the person what came of them, and ends."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from githarness.hooks.notice import tell
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.job import Job
from githarness.pipeline.run import running
from githarness.pipeline.sequence import Pipeline, run_pipeline
from githarness.pipeline.tracking import History
from githarness.report import brief
from githarness.report.model import FileResult, Report
from githarness.report.stored import finding_from
from githarness.secrets import mask


class _Unattended(Pipeline):
    def ask_model(self) -> None:
        self.tracked_review().run(self.run, must_record=True)


def work(state_dir: Path) -> None:
    queue = RunQueue(state_dir)
    current = queue.take()
    while current:
        ended, report = current, _report_on(queue, current)
        current = queue.take(ended, report)
        last = ended[-1]
        lines = brief.review_notice(report) if last.kind == "review" else brief.agents_notice(report)
        if lines:
            tell(
                last.ancestors,
                lines,
                is_needed=partial(_is_unseen, queue, last.id),
                may_wait=not current,
            )


def _is_unseen(queue: RunQueue, queued_id: str) -> bool:
    return any(queued.id == queued_id and not queued.is_seen for queued in queue.all())


def _report_on(queue: RunQueue, current: Sequence[QueuedRun]) -> Report:
    try:
        job = queue.job_of(current)
        return _review(job) if current[0].kind == "review" else _run_agents(job, current[0])
    except Exception as error:  # noqa: BLE001 (nobody would see a traceback, and later runs must still run)
        why = mask(f"It stopped with an error: {error}")
        files = [FileResult(path, "failed", why) for queued in current for path in queued.paths]
        return Report(run_id="", reasons=["model-failed"], files=files)


def _review(job: Job) -> Report:
    with running(job.change, "background") as run:
        run_pipeline(_Unattended(job, run, ("model",), remembers="at-hook"))
    return run.report


def _run_agents(job: Job, queued: QueuedRun) -> Report:
    from githarness.agents.push_tasks import after_push

    with running(job.change, "agents") as run:
        run.report.status, run.report.findings = "SUCCEEDED", list(map(finding_from, queued.findings))
        after_push(job, run, run.report.findings)
    proved = {finding.id: finding for finding in run.report.findings if finding.proof}
    with suppress(OSError), History.editing(job.change.repository.state_dir) as history:
        for record in history.records:
            if finding := proved.get(record.finding.id):
                record.finding = replace(record.finding, proof=finding.proof, evidence=finding.evidence)
    return run.report
