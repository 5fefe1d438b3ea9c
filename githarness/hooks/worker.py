"""The background process. It does its runs in turn, tells the person what came of them, and ends."""

from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from githarness.git.change import Change
from githarness.git.remotes import Remote, merge_base
from githarness.git.repository import Repository
from githarness.hooks.notice import tell
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.checks import code_checks, limit_passed, secret_checks
from githarness.pipeline.draft import note_reproduced
from githarness.pipeline.job import Job
from githarness.pipeline.open_findings import agents_result
from githarness.pipeline.run import running
from githarness.pipeline.sequence import Pipeline, run_pipeline
from githarness.pipeline.tracking import History
from githarness.report import brief
from githarness.report.model import FileResult, Report
from githarness.report.stored import finding_from
from githarness.secrets import mask
from githarness.threads import in_background


class _Unattended(Pipeline):
    def ask_model(self) -> None:
        self.tracked_review().run(self.run, must_record=True)


def work(state_dir: Path) -> None:
    queue, notice = RunQueue(state_dir), _Notice(state_dir)
    current = queue.take()
    while current:
        last = current[-1]
        # The review is mostly a wait for the model, so this costs it no time.
        prepared = in_background(partial(_prepare_push, last))
        report = _report_on(queue, current)
        current = queue.take(current, report)
        notice.add(last, report, may_wait=not current)
        wait([prepared])


def _prepare_push(queued: QueuedRun) -> None:
    """Cache the built-in checks for what the branch would push, so that the push need not wait for them."""
    if queued.kind == "review" and (branch := queued.branch):
        repository = Repository.find(Path(queued.root))
        remote = Remote.for_branch(repository, branch)
        tips = list(filter(None, [remote.tips.get(branch), remote.default_tip]))
        head = repository.commit_with_tree(queued.head)
        if head and tips and (base := merge_base(repository, head, *tips)):
            job = Job.of(Change(repository, base, head, "push", remote.default_tip or base))
            if not limit_passed(job):
                secret_checks(job)
                code_checks(job)


class _Notice:
    """What this process has yet to tell. A result that finds the shell busy is told with the next one."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._untold: dict[str, Report] = {}  # by run
        self._told: set[str] = set()  # ids of findings, which a commit that is tried again brings again

    def add(self, queued: QueuedRun, report: Report, *, may_wait: bool) -> None:
        self._untold[queued.id] = report
        if self._lines() and tell(queued.ancestors, self._lines, may_wait=may_wait):
            self._told |= {finding.id for report in self._untold.values() for finding in report.findings}
            self._untold.clear()

    def _lines(self) -> list[str]:
        """Less what a hook or `findings` has shown meanwhile."""
        unseen = [
            (queued, self._untold[queued.id])
            for queued in RunQueue(self._state_dir).all()
            if queued.id in self._untold and not (queued.is_seen or queued.is_made_up_for)
        ]
        records = History.read(self._state_dir).records
        shown = {record.finding.id for record in records} - {
            record.finding.id for record in records if not record.is_seen
        }
        reviews = [report for queued, report in unseen if queued.kind == "review"]
        return brief.review_notice(reviews, self._told | shown) + [
            line for queued, report in unseen if _has_proposal(queued) for line in brief.agents_notice(report)
        ]


def _has_proposal(queued: QueuedRun) -> bool:
    repository = Repository.find(Path(queued.root))
    return bool(agents_result(queued, Change(repository, "HEAD", "HEAD", "push", None), "HEAD"))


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
    proved = {finding.id: finding for finding in run.report.findings if finding.evidence == "reproduced"}
    note_reproduced(job.change, proved)
    with suppress(OSError), History.editing(job.change.repository.state_dir) as history:
        for record in history.records:
            if finding := proved.get(record.finding.id):
                record.finding = replace(record.finding, proof=finding.proof, evidence=finding.evidence)
    return run.report
