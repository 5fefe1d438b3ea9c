"""A commit: the built-in checks at once, and the model's review for only as long as it is worth waiting."""

import time
from dataclasses import dataclass, field, replace

from githarness.git.remotes import current_branch
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import Pipeline
from githarness.pipeline.tracked_review import TrackedReview
from githarness.report.model import FileResult, Report

_RECENT = 3


@dataclass(kw_only=True)
class Commit(Pipeline):
    started: float  # when the hook did, since `hooks.wait` counts from then
    in_ci: bool
    queued: QueuedRun | None = field(default=None, init=False)  # the review, if it goes on in the background

    def ask_model(self) -> None:
        job, review = self.job, self.tracked_review()
        if self.in_ci or _model_can_stop(job) or not review.unreviewed:
            review.run(self.run)
            return
        queue = RunQueue(job.change.repository.state_dir)
        patience = 0 if _is_slow(queue.all(), job.settings.hooks.wait) else job.settings.hooks.wait
        named = replace(job, intent=replace(job.intent, branch=current_branch(job.change.repository)))
        try:
            review.record(self.report.findings)
            queued = queue.start(
                "review", named, [file.path for file in review.unreviewed], since=self.started
            )
        except OSError:  # with nowhere to keep its result, the review has to be shown now
            review.run(self.run)
            return
        queue.wait(lambda other: other.id == queued.id, self.started + patience - time.time())
        # Its state is read before its result, so that a run which ends just now is not taken for killed.
        is_running = queued.state == "running"
        queued = next((other for other in queue.all() if other.id == queued.id), queued)
        if result := queued.report or (None if is_running else _killed(queued)):
            self._take(result)
            queue.mark({queued.id}, is_seen=True)
        else:
            self.queued = queued
            self.report.files = _waiting(job, review)

    def _take(self, result: Report) -> None:
        report = self.report
        report.findings += result.findings
        report.files = [file for file in result.files if file.path in self.job.change.by_path]
        report.reasons += result.reasons
        report.notes += result.notes
        report.dropped |= result.dropped
        report.usage, report.model = result.usage, result.model


def _model_can_stop(job: Job) -> bool:
    return job.threshold != "never" or job.policy.review.require_model


def _is_slow(queue: list[QueuedRun], wait: float) -> bool:
    """Whether most of the latest reviews took longer than `wait`, or have so far."""
    were_slow = []
    for queued in queue:
        is_slow = (queued.ended or time.time()) - queued.created > wait
        # A quick result that needed no call says nothing of the model. A slow failure does.
        has_called = queued.result and queued.result["usage"]["calls"]
        if queued.kind == "review" and (has_called or (is_slow and queued.state != "killed")):
            were_slow.append(is_slow)
    return 2 * sum(were_slow[-_RECENT:]) > len(were_slow[-_RECENT:])


def _waiting(job: Job, review: TrackedReview) -> list[FileResult]:
    return [review.left_out.get(path) or FileResult(path, "checked") for path in job.change.by_path]


def _killed(queued: QueuedRun) -> Report:
    files = [FileResult(path, "failed", queued.failure) for path in queued.paths]
    return Report(run_id="", reasons=["model-failed"], files=files)
