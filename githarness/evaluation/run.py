"""Running every reviewer on every case."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from githarness.errors import UsageError
from githarness.evaluation.case import Case, job_for
from githarness.evaluation.judge import assess, match_by_meaning, match_by_rule
from githarness.evaluation.peers import peer_result
from githarness.evaluation.scores import CaseResult, ReviewerName, ScoredFinding
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.errors import ModelError, NoModel
from githarness.llm.routing import Route, choose_route
from githarness.pipeline.events import ignore
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.sequence import review_change
from githarness.prompt_library import load_prompt, read_override
from githarness.review.replies import Critique
from githarness.secrets import mask
from githarness.settings import Settings, files_in
from githarness.threads import run_parallel
from githarness.tools.listing import file_diff

_USUAL_JOBS = 4  # each review sends several requests at once itself

ResultsByReviewer = dict[ReviewerName, CaseResult]


def plain_review(model: ModelReview, client: Client) -> list[ScoredFinding]:
    if not model.files:
        return []
    reply = client.ask(
        "baseline",
        model.job.prompt("baseline"),
        "\n\n".join(map(file_diff, model.files)),
        Critique,
        mode=model.plan.mode,
    )
    return sorted(
        ScoredFinding(
            mask(each.path),
            each.line or 0,
            mask(each.title),
            mask(each.scenario),
            mask(each.quote),
            each.severity,
        )
        for each in reply.findings
    )


@dataclass
class EvaluationResults:
    cases: Mapping[str, Case]
    case_results: dict[str, ResultsByReviewer]
    model: str | None
    judge: str | None
    seconds: float
    notes: list[str] = field(default_factory=list)

    @property
    def reviewers(self) -> list[ReviewerName]:
        """`model` and `checks`, and between them the others that ran."""
        ran = (reviewer for results in self.case_results.values() for reviewer in results)
        return [*dict.fromkeys(["model", *(reviewer for reviewer in ran if reviewer != "checks")]), "checks"]

    def of(self, reviewer: ReviewerName) -> list[CaseResult]:
        return [
            case_results[reviewer] for case_results in self.case_results.values() if reviewer in case_results
        ]

    @property
    def problems(self) -> list[tuple[str, ReviewerName, str]]:
        return [
            (name, reviewer, result.problem)
            for name, case_results in self.case_results.items()
            for reviewer, result in case_results.items()
            if result.problem
        ]


@dataclass
class Evaluation:
    home: Path  # whose prompt overrides apply
    settings: Settings
    judge_settings: Settings
    baseline: bool = False
    jobs: int | None = None
    peers: Mapping[str, Path] = field(default_factory=dict)  # the folders of other reviewers' reports
    _notes: list[str] = field(default_factory=list)
    _alert: str | None = None

    def run(self, cases: Mapping[str, Case], progress: Callable[[str], None] = ignore) -> EvaluationResults:
        started, route = time.monotonic(), self._route
        try:
            judge = choose_route(self.judge_settings, "supervise").primary.label if route else None
        except NoModel as missing:
            raise UsageError(f"--judge: {missing}") from None
        for prompt in ("critique", "reflection", "judge", "assessment", "baseline") if route else ():
            # A broken override is the user's to mend, not a miss in every case.
            load_prompt(
                prompt, lambda name: read_override(name, self.settings, self.home, files_in(self.home))
            )
        workers = self.jobs or min(route.primary.provider.concurrency if route else _USUAL_JOBS, _USUAL_JOBS)
        case_results: dict[str, ResultsByReviewer] = {name: {} for name in cases}
        with tempfile.TemporaryDirectory(prefix="githarness-eval-", ignore_cleanup_errors=True) as scratch:
            tasks = [partial(self._score, name, case, Path(scratch)) for name, case in cases.items()]
            # Alone, a task stays on the main thread, where a signal can stop a local model's server.
            waits: Sequence[Callable[[], ResultsByReviewer]] = (
                tasks if workers == 1 else [future.result for future in run_parallel(tasks, workers)]
            )
            for done, (name, wait) in enumerate(zip(cases, waits, strict=True)):
                progress(f"{done} of {len(cases)} cases scored")
                case_results[name] |= wait()
        notes = [*self._notes, *filter(None, [self._alert])]
        return EvaluationResults(
            cases,
            case_results,
            route.primary.label if route else None,
            judge,
            time.monotonic() - started,
            notes,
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

    def _score(self, name: str, case: Case, scratch: Path) -> ResultsByReviewer:
        peers = {peer: peer_result(folder, name, case) for peer, folder in self.peers.items()}
        with_baseline = self.baseline and self._route
        try:
            with job_for(case, self.settings, self.home, scratch) as job:
                results = (
                    self._githarness(case, job) | (self._baseline(case, job) if with_baseline else {}) | peers
                )
                for result in results.values():
                    match_by_rule(result)
                if self._route:
                    self._judge(name, results, job)
                return results
        except UsageError as error:
            own = ["model", "checks"] if self._route else ["checks"]
            reviewers = [*own, *(["baseline"] if with_baseline else []), *peers]
            return {reviewer: CaseResult(case.expected, not_run=mask(str(error))) for reviewer in reviewers}

    def _githarness(self, case: Case, job: Job) -> ResultsByReviewer:
        report = review_change(job, command="eval", remembers=False)
        if report.status == "CANCELED":
            raise KeyboardInterrupt
        findings = sorted(map(ScoredFinding.of, report.findings))
        checks = CaseResult(case.expected, [each for each in findings if each.rule != "model"])
        whole = CaseResult(
            case.expected, findings, usage=report.usage, seconds=report.seconds, dropped=report.dropped
        )
        if "limit-passed" in report.reasons:
            checks = CaseResult(case.expected, not_run=report.notes[0])
        if failure := next((file.reason for file in report.files if file.state == "failed"), None):
            whole = replace(whole, findings=[], not_run=checks.not_run or failure)
        return {"model": whole, "checks": checks} if self._route else {"checks": checks}

    def _baseline(self, case: Case, job: Job) -> ResultsByReviewer:
        started, model, budget = time.monotonic(), ModelReview.of(job), self._budget(job)
        assert model.route
        result = CaseResult(case.expected)
        try:
            with Client(model.route, budget) as client:
                result.findings = plain_review(model, client)
        except ModelError as error:
            result.not_run = str(error)
        result.usage, result.seconds = budget.usage, time.monotonic() - started
        return {"baseline": result}

    def _judge(self, name: str, results: ResultsByReviewer, job: Job) -> None:
        judge, budget = ModelReview.of(replace(job, settings=self.judge_settings)), self._budget(job)
        assert judge.route
        with Client(judge.route, budget) as client:
            for result in (result for result in results.values() if result.missed and result.unmatched):
                try:
                    match_by_meaning(
                        result,
                        client,
                        job.prompt("judge"),
                        lambda path: not judge.scope.withheld_reason(path),
                    )
                except ModelError as error:
                    result.not_judged = str(error)
            try:
                assess(list(results.values()), judge, client, budget)
            except ModelError as error:
                self._notes.append(f"The findings on {name} are not assessed. {error}")
        results["model"].judge_usage, self._alert = budget.usage, budget.alert or self._alert

    def _budget(self, job: Job) -> Budget:
        return Budget(self.settings.cost, job.deadline, repository=job.change.repository.root)
