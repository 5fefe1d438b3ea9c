"""The one sequence: built-in checks, gates, the model's review, people's decisions, and the verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from githarness.checks.registry import CheckResults
from githarness.git.repository import Repository
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.checks import code_checks, guarding_checks, limit_passed
from githarness.pipeline.decisions import HostDecisions, apply_decisions
from githarness.pipeline.events import ChecksFinished, Joining, Listener, ignore
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run, running
from githarness.pipeline.tracked_review import TrackedReview
from githarness.pipeline.verdict import decide
from githarness.report.model import FileResult, GatesReport, Report
from githarness.review.cache import LocalCache, ReviewCache

RunStep = Literal["checks", "gates", "model"]

_UNFINISHED = "The run ended first."


@dataclass
class Pipeline:
    """The steps for one change. An interface overrides a step whose result it gets elsewhere."""

    job: Job
    run: Run
    steps: tuple[RunStep, ...] = ("checks", "model")
    gates_of: Literal["push", "pr"] | None = None  # None stands for every gate
    model_off_by: str | None = None
    approved: bool = False  # whether the code host has a person's approval of the whole change
    # Whether the clone keeps the findings and what was covered. Only a hook also builds on what is kept.
    remembers: Literal["no", "yes", "at-hook"] = "no"
    is_within_limits: bool = field(default=True, init=False)
    _crashed: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def report(self) -> Report:
        return self.run.report

    def run_checks(self) -> None:
        job, report = self.job, self.report
        with self.run.checking():
            self.add_check_results(guarding_checks(job))
            if limit := limit_passed(job):
                self.is_within_limits = False
                report.reasons.append("limit-passed")
                report.notes.append(limit)
            else:
                self.add_check_results(code_checks(job))
        self.run.emit(ChecksFinished(len(job.change.files), list(report.findings)))

    def add_check_results(self, results: CheckResults) -> None:
        self.report.findings += results.findings
        self._crashed |= results.failures

    def run_gates(self) -> None:
        from githarness.pipeline.gates import run_gates

        run_gates(self.job, self.run, self.gates_of)

    def ask_model(self) -> None:
        if self.remembers == "no":
            self.review_with(LocalCache(self.job.change, read=self.job.uses_cache))
        else:
            self.join_reviews()
            self.tracked_review().run(self.run)

    def join_reviews(self) -> None:
        """Wait for the background reviews of this branch or these files, since their results make calls needless."""
        job, queue = self.job, RunQueue(self.job.change.repository.state_dir)
        paths = {path for file in job.change.files for path in file.paths}

        def is_awaited(queued: QueuedRun) -> bool:
            is_on_branch = queued.branch is not None and queued.branch == job.intent.branch
            return queued.kind == "review" and (is_on_branch or not paths.isdisjoint(queued.paths))

        if job.uses_cache and not self.model_off_by and queue.is_running(is_awaited):
            self.run.emit(Joining())
            queue.wait(is_awaited, job.deadline)

    def review_with(self, cache: ReviewCache) -> None:
        self._model_review().run(self.run, cache)

    def tracked_review(self) -> TrackedReview:
        return TrackedReview(
            self._model_review(), at_hook=self.remembers == "at-hook" and not self.model_off_by
        )

    def _model_review(self) -> ModelReview:
        off_by, awaits_approval = self.model_off_by, self.report.awaits_approval and not self.approved
        if self.job.loaded_policy.source == "repair" and awaits_approval:
            # The broken policy may have kept paths from hosted models.
            off_by = "the unapproved repair of the policy"
        return ModelReview.of(self.job, off_by)

    def host_decisions(self) -> HostDecisions:
        return HostDecisions(approves=lambda _: self.approved)

    def judge(self) -> bool:
        """Apply people's decisions, set the status, and say whether the change passes so far."""
        report = self.report
        if self._crashed:
            report.reasons.append("check-crashed")
        failures = self._crashed
        if not self.is_within_limits:
            failures = dict.fromkeys(self.job.change.by_path, "The change is too large.")
        results = {path: FileResult(path, "checked") for path in self.job.change.by_path}
        results |= {file.path: file for file in report.files if file.reason != _UNFINISHED}
        results |= {path: FileResult(path, "failed", why) for path, why in failures.items()}
        report.files = list(results.values())
        report.notes = list(dict.fromkeys([*self.job.loaded_policy.notes, *report.notes]))
        apply_decisions(self.job, report, self.host_decisions())
        decide(self.job, report)
        return report.status == "SUCCEEDED"


def run_pipeline(*pipelines: Pipeline, stop_at_failure: bool = False) -> bool:
    """Take each step for every change before the next step. Returns False if it stopped at a failure."""

    def may_go_on() -> bool:
        passes = [pipeline.judge() for pipeline in pipelines] if stop_at_failure else []
        return all(passes)

    for pipeline in pipelines:
        pipeline.report.files = [
            FileResult(path, "failed", _UNFINISHED) for path in pipeline.job.change.by_path
        ]
        if "checks" in pipeline.steps:
            pipeline.run_checks()
    if not may_go_on():
        return False
    for pipeline in pipelines:
        if "gates" in pipeline.steps:
            pipeline.run_gates()
    if not may_go_on():
        return False
    for pipeline in pipelines:
        if "model" in pipeline.steps and pipeline.is_within_limits:
            pipeline.ask_model()
        pipeline.judge()
    return True


def review_change(
    job: Job,
    *,
    command: str = "review",
    model_off_by: str | None = None,
    approved: bool = False,
    remembers: bool = True,
    after_verdict: Callable[[Job, Run], None] | None = None,
    listener: Listener = ignore,
) -> Report:
    """Run the built-in checks and the model on one change. With `remembers`, `findings` lists what they find."""
    with running(job.change, command, listener) as run:
        pipeline = Pipeline(job, run, model_off_by=model_off_by, approved=approved)
        pipeline.remembers = "yes" if remembers and job.trusts_clone else "no"
        run_pipeline(pipeline)
        run.report.notes += how_to_approve(job, run.report)
        if after_verdict:
            after_verdict(job, run)
    return run.report


def check_gates(job: Job, listener: Listener = ignore, stage: Literal["push", "pr"] | None = None) -> Report:
    """Run only the gates of one stage, or all of them."""
    from githarness.pipeline.gates import notes_on_gates

    with running(job.change, "gates", listener) as run:
        run.report.notes += notes_on_gates(job)
        run_pipeline(Pipeline(job, run, ("gates",), gates_of=stage))
    return GatesReport(**vars(run.report))


def how_to_approve(job: Job, report: Report) -> list[str]:
    if not report.awaits_approval:
        return []
    # A branch with uncommitted edits ends in a commit that the clone itself does not have.
    if job.change.stage == "pr" and Repository.find(job.change.repository.root).commit(job.change.head):
        return ["This needs a person's approval. Once the code host has one, run again with `--approved`."]
    commands = {
        "githarness approve" if finding.rule == "protected-path" else "githarness dismiss ID --reason WHY"
        for finding in report.findings
        if finding.needs_approval
    }
    listed = " and ".join(f"`{command}`" for command in sorted(commands))
    return [f"This needs a person's approval: they can run {listed} at a terminal."]
