"""The model's part of a review: whether it runs, on which files, and what came of it."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from githarness.git.change import FileChange
from githarness.llm.errors import ModelError, NoModel, OutOfTime, TooLarge
from githarness.llm.routing import Route, choose_route
from githarness.pipeline.checks import naming_cells
from githarness.pipeline.events import BatchFinished, ReviewPlanned
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.report.model import FileResult
from githarness.review.batches import Chunk
from githarness.review.cache import BatchResult, ReviewCache
from githarness.review.candidates import merged, place
from githarness.review.overview import overview_of, remember
from githarness.review.plan import TOO_MUCH_TEXT, Plan
from githarness.settings import Mode
from githarness.tools.visibility import EXCLUDED, Visibility

if TYPE_CHECKING:
    from githarness.review.batch_plan import BatchPlan


@dataclass
class ModelReview:
    job: Job
    route: Route | None
    absence: str = ""  # why there is no route

    @classmethod
    def of(cls, job: Job, turned_off_by: str | None = None) -> "ModelReview":
        if turned_off_by:
            return cls(job, None, f"It was turned off by {turned_off_by}.")
        try:
            route = choose_route(job.settings, "supervise", local_only=job.local_only)
        except NoModel as missing:
            return cls(job, None, str(missing))
        if job.policy.local_only and route.primary.is_local:
            route = choose_route(job.settings, "supervise", local_only=True)
        return cls(job, route)

    @cached_property
    def scope(self) -> Visibility:
        job = self.job
        visibility = Visibility(job.settings, job.policy, bool(self.route and self.route.primary.is_local))
        return (visibility.across(job.built_on) if job.built_on else visibility).across(job.change)

    @cached_property
    def left_out(self) -> dict[str, FileResult]:
        return {file.path: result for file in self.job.change.files if (result := self.scope.left_out(file))}

    @cached_property
    def files(self) -> list[FileChange]:
        return [file for file in self.job.change.files if file.path not in self.left_out]

    @cached_property
    def plan(self) -> Plan:
        model = f"{self.route.primary.name} at {self.route.primary.base_url}" if self.route else ""
        return Plan(self.files, self.scope, self.job.prompt, model, self.job.intent)

    def batch_plan(
        self,
        chunks: list[Chunk],
        capacity_in: Callable[[Mode], int],
        check_time: Callable[[], None] = lambda: None,
    ) -> "BatchPlan":
        from githarness.review.batch_plan import BatchPlan

        usual = self.route.primary.provider.concurrency if self.route else 1
        concurrency = self.job.settings.review.concurrency or usual
        return BatchPlan(self.plan, chunks, capacity_in, concurrency, check_time, self.job.precedents)

    def run(self, run: Run, cache: ReviewCache, covered: Container[FileChange] = ()) -> None:
        """`covered` are the files whose edits have been reviewed already."""
        report, results = run.report, dict(self.left_out)
        if self.route and self.files:
            asked = [file for file in self.files if file not in covered]
            failures = self._review(self.route, asked, run, cache) if asked else {}
            results |= {file.path: FileResult(file.path, "reviewed") for file in self.files}
            results |= {path: FileResult(path, "failed", str(error)) for path, error in failures.items()}
            report.reasons += dict.fromkeys(error.reason for error in failures.values())
        elif self.files:
            results |= {file.path: FileResult(file.path, "checked") for file in self.files}
            report.notes.append(f"Only the built-in checks ran: not reviewed by a model. {self.absence}")
        excluded = any(
            result.reason == EXCLUDED or result.state == "failed" for result in self.left_out.values()
        )
        if self.job.policy.review.require_model and (excluded or (self.files and not self.route)):
            report.reasons.append("model-required")
            report.notes.append(
                "The policy sets `requireModel`, so a model must review every file that it does not `ignore`."
            )
        report.files = [results[file.path] for file in self.job.change.files]

    def _review(
        self, route: Route, files: list[FileChange], run: Run, cache: ReviewCache
    ) -> dict[str, ModelError]:
        plan, report, reviewed = self.plan, run.report, BatchResult()
        unseen = {}
        with run.checking():
            keys = {chunk: plan.key(chunk) for file in files for chunk in plan.chunks_in(file)}
        for chunk, key in keys.items():
            claims = cache.get(key, chunk)
            if claims is None:
                unseen[chunk] = key
            elif notes := cache.notes(key):
                reviewed.notes[chunk] += notes
            for candidate in filter(
                None, (place(claim, [chunk], plan, is_known=True) for claim in claims or ())
            ):
                reviewed.keep(chunk, candidate.recalled())
        run.emit(ReviewPlanned(len(files), len(keys), len(keys) - len(unseen)))
        if unseen:
            reviewed.add(self._ask(route, unseen, run, cache))
        report.findings += naming_cells(self.job.change, merged(reviewed.all_findings))
        report.overview = overview_of(reviewed.notes, self.job.intent)
        if report.overview:
            remember(self.job.change, report.overview)
        report.dropped |= reviewed.dropped
        late = OutOfTime(
            f"The review did not finish within the deadline of {self.job.deadline:g} s; "
            "raise `review.deadline` or review less at once."
        )
        return {file.path: TooLarge(TOO_MUCH_TEXT) for file in plan.oversized.intersection(files)} | {
            chunk.file.path: late if isinstance(error, OutOfTime) else error
            for chunk, error in reviewed.failures.items()
        }

    def _ask(self, route: Route, keys: dict[Chunk, str], run: Run, cache: ReviewCache) -> BatchResult:
        from githarness.llm.client import Client, preload

        preload(route)  # the SDK loads while git searches for context
        from githarness.review.reviewer import Reviewer

        budget = run.budget_for(self.job.settings, self.job.deadline)
        with Client(route, budget, on_event=run.record) as client:
            try:
                batch_plan = self.batch_plan(list(keys), client.prompt_capacity, budget.check_time)
            except ModelError as error:
                return BatchResult(failures=dict.fromkeys(keys, error))
            total, unfinished = (
                BatchResult(),
                Counter(chunk.whole for batch in batch_plan.batches for chunk in batch),
            )
            for done, (batch, result) in enumerate(Reviewer(batch_plan, client, cache, budget).review(), 1):
                total.add(result)
                unfinished.subtract(chunk.whole for chunk in batch)
                # A fallback's answer is not kept, so that the primary model reviews the code next time.
                if client.answered_by == {route.primary.label}:
                    for chunk in {chunk.whole for chunk in batch} - total.failures.keys() - total.cut_short:
                        if not unfinished[chunk]:
                            cache.put(
                                keys[chunk],
                                chunk,
                                total.findings.get(chunk, []),
                                total.context[chunk],
                                total.read[chunk],
                                total.notes[chunk],
                            )
                run.emit(BatchFinished(done, len(batch_plan.batches), result.all_findings))
        run.report.usage, run.report.model = budget.usage, ", ".join(sorted(client.answered_by)) or None
        return total
