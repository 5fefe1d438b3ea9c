"""A commit: the built-in checks at once, and the model's review for only as long as it is worth waiting."""

import time
from dataclasses import dataclass, field, replace

from githarness.git.remotes import current_branch
from githarness.pipeline.background import Task, Tasks
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import Pipeline
from githarness.pipeline.tracked_review import TrackedReview
from githarness.report.model import FileResult, Report

_RECENT = 3


@dataclass(kw_only=True)
class Commit(Pipeline):
    started: float  # when the hook did, since `hooks.wait` counts from then
    in_ci: bool
    task: Task | None = field(default=None, init=False)  # the review, if it goes on in the background

    def ask_model(self) -> None:
        job, review = self.job, self.tracked_review()
        if self.in_ci or _model_can_stop(job) or not review.unreviewed:
            review.run(self.run)
            return
        tasks = Tasks(job.change.repository.state_dir)
        patience = 0 if _is_slow(tasks.all(), job.settings.hooks.wait) else job.settings.hooks.wait
        named = replace(job, intent=replace(job.intent, branch=current_branch(job.change.repository)))
        try:
            review.record(self.report.findings)
            task = tasks.start("review", named, [file.path for file in review.unreviewed])
        except OSError:  # with nowhere to keep its result, the review has to be shown now
            review.run(self.run)
            return
        tasks.wait(lambda other: other.id == task.id, self.started + patience - time.monotonic())
        task = next((other for other in tasks.all() if other.id == task.id), task)
        if result := task.report:
            self._take(result)
            tasks.mark({task.id}, is_seen=True)
        else:
            self.task = task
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


def _is_slow(tasks: list[Task], wait: float) -> bool:
    """Whether most of the latest reviews that called a model took longer than `wait`, or have so far."""
    seconds = [
        (task.ended or time.time()) - task.created
        for task in tasks
        if task.kind == "review"
        and (task.result["usage"]["calls"] if task.result else task.state == "running")
    ]
    # One that has only just started says nothing, but the next would have to queue behind it.
    is_busy = any(task.kind == "review" and task.state == "running" for task in tasks[-_RECENT:])
    telling = [each for each in seconds[-_RECENT:] if each > wait or not is_busy]
    return bool(telling) and 2 * sum(each > wait for each in telling) > len(telling)


def _waiting(job: Job, review: TrackedReview) -> list[FileResult]:
    return [review.left_out.get(path) or FileResult(path, "checked") for path in job.change.by_path]
