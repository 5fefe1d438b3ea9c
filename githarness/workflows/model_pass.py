"""The model's part of a review: whether it runs, on which files, and what came of it."""

from dataclasses import dataclass, replace
from functools import cached_property

from githarness.git.change import FileChange
from githarness.llm.budget import Budget
from githarness.llm.client import Client, preload
from githarness.llm.errors import ModelError, NoModel
from githarness.llm.routing import Route, choose_route
from githarness.report.model import FileResult
from githarness.review.plan import Plan
from githarness.review.scope import EXCLUDED, Scope
from githarness.settings import Mode
from githarness.workflows.job import Job
from githarness.workflows.run import Run

# With start-up, this keeps a commit made offline under two seconds.
_COMMIT_CONNECT_SECONDS = 0.9


@dataclass
class ModelPass:
    job: Job
    route: Route | None
    absence: str = ""  # why there is no route

    @classmethod
    def of(cls, job: Job, turned_off_by: str | None = None) -> "ModelPass":
        if turned_off_by:
            return cls(job, None, f"It was turned off by {turned_off_by}.")
        try:
            route = choose_route(job.settings, "supervise")
        except NoModel as missing:
            return cls(job, None, str(missing))
        if (
            job.policy.local_only
            and route.primary.is_local
            and route.fallback
            and not route.fallback.is_local
        ):
            route = replace(route, fallback=None)
        return cls(job, route)

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.job.settings, self.job.policy, bool(self.route and self.route.primary.is_local))

    @cached_property
    def left_out(self) -> dict[str, FileResult]:
        return {file.path: result for file in self.job.change.files if (result := self.scope.left_out(file))}

    @cached_property
    def files(self) -> list[FileChange]:
        return [file for file in self.job.change.files if file.path not in self.left_out]

    @property
    def mode(self) -> Mode:
        return self.job.settings.review.mode or "standard"

    def plan(self, capacity: int) -> Plan:
        concurrency = self.job.settings.review.concurrency or (
            self.route.primary.provider.concurrency if self.route else 1
        )
        return Plan(
            self.files,
            self.scope,
            self.job.prompt,
            mode=self.mode,
            capacity=capacity,
            concurrency=concurrency,
        )

    def run(self, run: Run) -> None:
        report, results = run.report, dict(self.left_out)
        if self.route and self.files:
            failures = self._review(self.route, run)
            results |= {file.path: FileResult(file.path, "reviewed") for file in self.files}
            results |= {path: FileResult(path, "failed", str(error)) for path, error in failures.items()}
            report.reasons += dict.fromkeys(error.reason for error in failures.values())
        elif self.files:
            results |= {file.path: FileResult(file.path, "checked") for file in self.files}
            report.notes.append(f"Only the built-in checks ran: not reviewed by a model. {self.absence}")
        excluded = any(result.reason == EXCLUDED for result in results.values())
        if self.job.policy.review.require_model and (excluded or (self.files and not self.route)):
            report.reasons.append("model-required")
            report.notes.append(
                "The policy sets `requireModel`, so a model must review every file that it does not `ignore`."
            )
        report.files = [results[file.path] for file in self.job.change.files]

    def _review(self, route: Route, run: Run) -> dict[str, ModelError]:
        from githarness.review.supervisor import Supervisor

        preload()
        job, report = self.job, run.report
        budget = Budget(job.settings.cost, job.deadline)
        connect_seconds = _COMMIT_CONNECT_SECONDS if job.change.stage == "commit" else 10
        with Client(route, budget, connect_seconds=connect_seconds, on_event=run.record) as client:
            try:
                plan = self.plan(client.prompt_capacity(self.mode))
            except ModelError as error:
                return {file.path: error for file in self.files}
            outcome = Supervisor(job.change, plan, client).review(run.progress)
        report.findings += outcome.findings
        report.dropped |= outcome.dropped
        report.usage = budget.usage
        report.model = ", ".join(sorted(client.answered_by)) or None
        return outcome.failures
