"""Running every reviewer on every case."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from githarness.errors import UsageError
from githarness.evaluation.baseline import plain_review
from githarness.evaluation.case import Case
from githarness.evaluation.judge import match_by_meaning, match_by_rule
from githarness.evaluation.staging import job_for
from githarness.evaluation.trial import Remark, Reviewer, Trial
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.errors import ModelError, NoModel
from githarness.llm.routing import Route, choose_route
from githarness.prompt_library import load_prompt, read_override
from githarness.secrets import mask
from githarness.settings import Settings, files_in
from githarness.threads import side_by_side
from githarness.workflows.job import Job
from githarness.workflows.model_pass import ModelPass
from githarness.workflows.review import review_change
from githarness.workflows.run import Progress, silent

_USUAL_JOBS = 4  # each review sends several requests at once itself

Trials = dict[Reviewer, Trial]


@dataclass
class Results:
    cases: Mapping[str, Case]
    trials: dict[str, Trials]
    model: str | None
    judge: str | None
    seconds: float
    notes: list[str] = field(default_factory=list)

    def of(self, reviewer: Reviewer) -> list[Trial]:
        return [trials[reviewer] for trials in self.trials.values() if reviewer in trials]

    @property
    def problems(self) -> list[tuple[str, Reviewer, str]]:
        return [
            (name, reviewer, trial.problem)
            for name, trials in self.trials.items()
            for reviewer, trial in trials.items()
            if trial.problem
        ]


@dataclass
class Evaluation:
    home: Path  # whose prompt overrides apply
    settings: Settings
    judge_settings: Settings
    baseline: bool = False
    jobs: int | None = None
    _notes: list[str] = field(default_factory=list)
    _alert: str | None = None

    def run(self, cases: Mapping[str, Case], progress: Progress = silent) -> Results:
        started, route = time.monotonic(), self._route
        try:
            judge = choose_route(self.judge_settings, "supervise").primary.label if route else None
        except NoModel as missing:
            raise UsageError(f"--judge: {missing}") from None
        for prompt in ("critique", "reflection", "judge", "baseline") if route else ():
            # A broken override is the user's to mend, not a miss in every case.
            load_prompt(
                prompt, lambda name: read_override(name, self.settings, self.home, files_in(self.home))
            )
        reviews = [self._githarness, *([self._baseline] if self.baseline and route else [])]
        work = [(name, review) for name in cases for review in reviews]
        workers = self.jobs or min(route.primary.provider.concurrency if route else _USUAL_JOBS, _USUAL_JOBS)
        trials: dict[str, Trials] = {name: {} for name in cases}
        with tempfile.TemporaryDirectory(prefix="githarness-eval-", ignore_cleanup_errors=True) as scratch:
            tasks = [partial(self._try, review, cases[name], Path(scratch)) for name, review in work]
            # Alone, a task stays on the main thread, where a signal can stop a local model's server.
            waits: Sequence[Callable[[], Trials]] = (
                tasks if workers == 1 else [future.result for future in side_by_side(tasks, workers)]
            )
            for done, ((name, _), wait) in enumerate(zip(work, waits, strict=True)):
                progress(f"{done} of {len(work)} reviews scored")
                trials[name] |= wait()
        notes = [*self._notes, *filter(None, [self._alert])]
        return Results(
            cases, trials, route.primary.label if route else None, judge, time.monotonic() - started, notes
        )

    @cached_property
    def _route(self) -> Route | None:
        try:
            return choose_route(self.settings, "supervise")
        except NoModel as missing:
            self._notes.append(
                "The model did not run: only the built-in checks are scored, and only by the `rule` of "
                f"expected findings. {missing}"
            )
            return None

    def _try(self, review: Callable[[Case, Job], Trials], case: Case, scratch: Path) -> Trials:
        try:
            with job_for(case, self.settings, self.home, scratch) as job:
                trials = review(case, job)
                for trial in trials.values():
                    self._judge(trial, job)
                return trials
        except UsageError as error:
            own: list[Reviewer] = ["model", "checks"] if self._route else ["checks"]
            reviewers: list[Reviewer] = ["baseline"] if review == self._baseline else own
            return {each: Trial(case.expected, not_run=mask(str(error))) for each in reviewers}

    def _githarness(self, case: Case, job: Job) -> Trials:
        report = review_change(job, command="eval")
        if report.status == "CANCELED":
            raise KeyboardInterrupt
        remarks = sorted(map(Remark.of, report.findings))
        checks = Trial(case.expected, [each for each in remarks if each.rule != "model"])
        whole = Trial(
            case.expected, remarks, usage=report.usage, seconds=report.seconds, dropped=report.dropped
        )
        if "limit-passed" in report.reasons:
            checks = Trial(case.expected, not_run=report.notes[0])
        if failure := next((file.reason for file in report.files if file.state == "failed"), None):
            whole = replace(whole, remarks=[], not_run=checks.not_run or failure)
        return {"model": whole, "checks": checks} if self._route else {"checks": checks}

    def _baseline(self, case: Case, job: Job) -> Trials:
        started, model, budget = time.monotonic(), ModelPass.of(job), self._budget(job)
        assert model.route
        trial = Trial(case.expected)
        try:
            with Client(model.route, budget) as client:
                trial.remarks = plain_review(model, client)
        except ModelError as error:
            trial.not_run = str(error)
        trial.usage, trial.seconds = budget.usage, time.monotonic() - started
        return {"baseline": trial}

    def _judge(self, trial: Trial, job: Job) -> None:
        match_by_rule(trial)
        if not self._route or not trial.missed or not trial.unmatched:
            return
        judge, budget = ModelPass.of(replace(job, settings=self.judge_settings)), self._budget(job)
        assert judge.route
        try:
            with Client(judge.route, budget) as client:
                match_by_meaning(
                    trial, client, job.prompt("judge"), lambda path: not judge.scope.confined(path)
                )
        except ModelError as error:
            trial.not_judged = str(error)
        trial.judge_usage, self._alert = budget.usage, budget.alert or self._alert

    def _budget(self, job: Job) -> Budget:
        return Budget(self.settings.cost, job.deadline, repository=job.change.repository.root)
