"""The background process. It does its runs in turn, tells the person what came of them, and ends."""

import os
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.git.change import Change
from githarness.git.remotes import BRANCHES, Remote, current_branch, merge_base
from githarness.git.repository import Repository
from githarness.hooks.notice import tell
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.checks import code_checks, limit_passed, secret_checks
from githarness.pipeline.draft import note_reproduced
from githarness.pipeline.job import Job
from githarness.pipeline.open_findings import agents_result, open_on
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
        root = queue.working_tree(last)
        report = _report_on(queue, current)
        if queue.working_tree(last) != root:  # its worktree was removed meanwhile, which makes git fail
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
        with suppress(UsageError, OSError):  # the next hook tells of it, and later runs must still run
            if self._lines() and tell(queued.ancestors, self._lines, may_wait=may_wait):
                self._told |= {finding.id for report in self._untold.values() for finding in report.findings}
                self._untold.clear()

    def _lines(self) -> list[str]:
        """Less what has been fixed or dismissed meanwhile, and what a hook or `findings` has shown."""
        repository, records = Repository.find(), History.read(self._state_dir).records
        seen = {record.finding.id for record in records} - {
            record.finding.id for record in records if not record.is_seen
        }
        reviews, of_agents, by_branch = [], [], dict[str | None, set[str]]()
        for queued in RunQueue(self._state_dir).all():
            if queued.is_seen or queued.is_made_up_for or not (report := self._untold.get(queued.id)):
                continue
            if queued.kind == "review":
                reviews.append(report)
                if ids := {finding.id for finding in report.findings} - self._told - seen:
                    by_branch.setdefault(_if_left(repository, queued.branch), set()).update(ids)
            elif agents_result(queued, Change(repository, "HEAD", "HEAD", "push", None), "HEAD"):
                of_agents += brief.agents_notice(report)
        findings, branches = dict[str, Finding](), list[str]()
        for branch, ids in by_branch.items():
            found = {finding.id: finding for finding in open_on(repository, branch) if finding.id in ids}
            findings |= found
            branches += [branch] if branch and found else []
        return brief.review_notice(reviews, list(findings.values()), branches) + of_agents


def _if_left(repository: Repository, branch: str | None) -> str | None:
    """The branch, if it is still there and another is checked out."""
    is_left = branch and branch != current_branch(repository) and repository.commit(BRANCHES + branch)
    return branch if is_left else None


def _report_on(queue: RunQueue, current: Sequence[QueuedRun]) -> Report:
    try:
        os.chdir(queue.working_tree(current[-1]))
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
