"""`run` and `pipeline`: agents work on a proposal, the harness checks it, and a person decides."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from githarness.agents import saved as store
from githarness.agents.contract import Contract, Incomplete, checked
from githarness.agents.desk import Desk
from githarness.agents.loop import Agent
from githarness.agents.permissions import Permissions, within
from githarness.agents.person import Choice, Person
from githarness.agents.personas import Persona, load_personas, persona_named
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.router import DEFAULT_AGENT, MODES, route
from githarness.agents.saved import Saved
from githarness.agents.workbench import Workbench
from githarness.context.briefing import write_briefing
from githarness.globs import matches
from githarness.llm.errors import ModelError, NoModel
from githarness.policy.model import Gate
from githarness.report.model import FileResult, ProposalView, Report, StageResult
from githarness.review.cache import ReviewCache
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.review.scope import Scope
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten
from githarness.workflows import applying
from githarness.workflows.job import Job
from githarness.workflows.judgement import apply_decisions
from githarness.workflows.model_pass import ModelPass
from githarness.workflows.run import Run, running
from githarness.workflows.stage import Inspection, carry_out, inspect, violations_of
from githarness.workflows.task_verdict import conclude

PIPELINE = ("scaffolder", "test_engineer", "documenter", "optimizer", "supervisor")
_BRIEFING_TOKENS = 12_000


@dataclass(frozen=True)
class Task:
    contract: dict[str, Any]
    agents: Sequence[str] = ()  # none: the router picks one
    asks_router: bool = True
    files: Sequence[str] = ()
    docs: Sequence[Path] = ()
    checkpoint: bool = False
    resumed: Saved | None = None
    feedback: str | None = None
    dry_run: bool = False


def run_task(job: Job, task: Task, person: Person, command: str = "run") -> Report:
    """`job.change` is the working tree against `HEAD`; the proposal starts from the working tree."""
    with running(job.change, command) as run, ExitStack() as cleanup:
        try:
            contract = checked(task.contract, job.policy, job.change.repository.state_dir)
        except Incomplete as problem:
            run.report.reasons, run.report.notes = ["contract-incomplete"], str(problem).splitlines()
            return run.report
        run.record("task.started", task=contract.id)
        budget = run.budget_for(job.settings, contract.timeout_ms / 1000)
        bench = Workbench(job.settings, job.policy, job.prompt, budget, run.record, person, cleanup)
        _Work(job, task, contract, run, bench).conduct()
    return run.report


class _Work:
    def __init__(self, job: Job, task: Task, contract: Contract, run: Run, bench: Workbench) -> None:
        self.job, self.task, self.contract, self.run, self.bench = job, task, contract, run, bench
        self.repository = job.change.repository
        self.personas = load_personas(job.read_override)
        self.proposal, self.inspection = Proposal(job.change), Inspection()
        self.saved = Saved(id=run.report.run_id, contract=task.contract | {"goal": mask(contract.goal)})
        self.brief = "\n\n".join(
            filter(None, [contract.brief, task.feedback and f"Feedback on the work so far: {task.feedback}"])
        )
        self.mode: Mode = job.settings.review.mode or "standard"
        self.briefing = ""
        self.review: Report | None = None
        if task.resumed:
            task.resumed.replay(self.proposal)
            self.saved.stages = list(task.resumed.stages)
        self.earlier_stages = len(self.saved.stages)
        self.saved.local_only = bench.local_only = self._is_about_local_code()
        scope = Scope(job.settings, job.policy, bench.local_only or job.settings.models.privacy)
        self.permissions = Permissions(
            self.repository.root,
            scope,
            lambda path: within(contract.allowed_paths, path, self.repository.root),
        )

    def conduct(self) -> None:
        store.prune(self.repository.state_dir)
        report = self.run.report
        try:
            stages = self._prepare()
            for persona in stages:
                if not self._stage_with_checkpoint(persona, is_last=persona is stages[-1]):
                    break
        except (ModelError, NoModel) as error:
            report.reasons.append(getattr(error, "reason", "model-missing"))
            report.notes.append(str(error))
            stages = []
        except KeyboardInterrupt:
            report.notes.append(
                f"Your files are untouched. To go on: githarness run --resume {self.saved.id}"
            )
            raise
        finally:
            self._report()
        if stages:
            self._decide(
                next((each for each in stages if each.writes), self.personas[DEFAULT_AGENT]), stages[-1]
            )

    def _is_about_local_code(self) -> bool:
        task, root = self.task, self.repository.root
        named = [*task.files, *(each for each in self.contract.allowed_paths if each not in (".", "**"))]
        private = (path for path in self.proposal.files if matches(self.job.policy.local_only, path))
        return bool(task.resumed and task.resumed.local_only) or any(
            within(named, path, root) or path in self.brief for path in private
        )

    def _prepare(self) -> list[Persona]:
        """Brief the agents and choose them. Empty if there is nothing to go on with."""
        task, bench, report = self.task, self.bench, self.run.report
        stages = [persona_named(name, self.personas) for name in task.agents]
        first = stages[0] if stages else self.personas[DEFAULT_AGENT]
        search, context = self._desk(first).search(), self.job.settings.context
        window = (
            context.max_tokens
            if task.dry_run
            else min(context.max_tokens, bench.client(first.role).prompt_capacity(self.mode))
        )
        bench.person.tell("briefing", "choosing the code to show")
        folder = store.folder_of(self.repository.state_dir, self.saved.id) / "briefing"
        code = write_briefing(
            folder,
            self.brief,
            search,
            files=task.files,
            docs=task.docs,
            tokens=min(_BRIEFING_TOKENS, window // 3),
            max_files=context.max_files,
        )
        likely = [hit.version.path for hit in search.find(self.brief, 8)]
        guidance = Guidance(self.job.change, self.permissions.scope).for_paths(
            [*likely, "."], min(GUIDANCE_TOKENS, window // 10)
        )
        self.briefing = f"{guidance}\n\n{code}"
        report.briefing = str(folder)
        if task.dry_run:
            report.notes.append(
                f"Dry run: nothing was sent. Agents: {', '.join(task.agents) or 'one, chosen by the router'}."
            )
            return []
        if not task.asks_router:
            return stages
        routing = route(bench, f"# Task\n{self.brief}", self.personas, likely)
        self.mode = self.job.settings.review.mode or MODES[routing.complexity]
        if questions := [shorten(mask(each), 400) for each in routing.questions[:5]]:
            with bench.budget.paused():
                answer = bench.person.answers(questions)
            if not answer:
                report.reasons.append("needs-answers")
                report.notes += ["The task is too vague to start. Say more:", *questions]
                return []
            self.brief += "\n\n" + "\n".join([*questions, f"Answer: {answer}"])
        return stages or [self.personas[routing.agent]]

    def _stage_with_checkpoint(self, persona: Persona, *, is_last: bool) -> bool:
        """Whether to go on with the next stage."""
        feedback = None
        while self._stage(persona, feedback).reason is None:
            if is_last or not self.task.checkpoint:
                return True
            choice = self._ask(checkpoint=True)
            if choice.kind != "revise":
                self.run.report.reasons += ["checkpoint"] * (choice.kind != "accept")
                return choice.kind == "accept"
            feedback = choice.feedback
        return False

    def _stage(self, persona: Persona, feedback: str | None) -> StageResult:
        self.bench.person.tell(persona.name, "started")
        if persona.name == "supervisor":
            result = self._review()
        else:
            desk = self._desk(persona)
            agent = Agent(desk, self._instructions(desk, feedback), self.briefing, self._save)
            agent.mode = self.mode
            gates = [gate for gate in self.job.policy.gates if gate.id in self.contract.required_checks]
            result, inspection = carry_out(
                agent, partial(self._inspect, desk, gates, self.proposal.tree), self.contract.max_attempts
            )
            if persona.writes:
                self.inspection = (
                    violations_of(self.job, self.proposal, self.permissions) if result.detail else inspection
                )
        self.saved.stages.append(result)
        self._save()
        return result

    def _inspect(self, desk: Desk, gates: Sequence[Gate], before: str) -> Inspection:
        is_known = self.proposal.tree == before and self.inspection.gates
        return self.inspection if is_known else inspect(self.job, desk, gates)

    def _instructions(self, desk: Desk, feedback: str | None) -> str:
        parts = [f"# Task\n{self.brief}"]
        parts += [
            f"# Report of the {each.agent}\n{each.summary}" for each in self.saved.stages if each.summary
        ]
        if diff := diff_of(self.proposal.change, desk.may_search):
            parts.append(
                f"# The proposal so far\n{shorten(diff, min(24_000, self.job.settings.context.max_tokens // 2))}"
            )
        gates = [
            " ".join(gate.run) for gate in self.job.policy.gates if gate.id in self.contract.required_checks
        ]
        limits = [
            f"You have {self.job.settings.permissions.max_iterations} turns, and may call several tools in each."
        ]
        limits += [f"Write only under: {', '.join(self.contract.allowed_paths)}."] * (
            self.contract.allowed_paths != ["."]
        )
        limits += [f"When you finish, the harness runs: {'; '.join(gates)}"] * bool(
            gates and desk.persona.writes
        )
        return "\n\n".join(
            [*parts, *([f"# Feedback\n{feedback}"] if feedback else []), "\n".join(["# Limits", *limits])]
        )

    def _review(self) -> StageResult:
        """The Supervisor's verdict always comes from the one review. With no proposal, of what is uncommitted."""
        proposal = self.proposal
        job = replace(
            self.job,
            change=proposal.change
            if proposal.parts
            else proposal.between(proposal.origin.base, proposal.tree),
        )
        review = replace(self.run, report=Report(run_id=self.saved.id))
        self.review = review.report
        ModelPass.of(job, local_only=self.bench.local_only).run(review, ReviewCache(job.change))
        apply_decisions(job, review.report, approves=lambda _: False, dismissed={})
        found = [
            f"{each.severity} {each.path}:{each.line} {each.title}. {each.detail}"
            for each in review.report.findings
        ]
        failed = next((each.reason for each in review.report.files if each.state == "failed"), None)
        return StageResult(
            agent="supervisor",
            summary="\n".join(found),
            reason=next(iter(review.report.reasons), None),
            detail=failed,
        )

    def _desk(self, persona: Persona) -> Desk:
        return Desk(self.bench, persona, self.proposal, self.permissions)

    def _save(self) -> None:
        self.saved.record(self.proposal)
        self.saved.save(self.repository.state_dir)
        self.bench.person.show_diff(diff_of(self.proposal.change))

    def _report(self) -> None:
        report, change = self.run.report, self.proposal.change
        reviewed = self.review or Report(run_id="")
        report.stages, report.gates = self.saved.stages[self.earlier_stages :], self.inspection.gates
        report.findings, report.dropped = self.inspection.findings + reviewed.findings, reviewed.dropped
        report.files = reviewed.files or [FileResult(file.path, "checked") for file in change.files]
        report.proposal = (
            ProposalView(self.saved.id, [file.path for file in change.files], diff_of(change))
            if change.files
            else None
        )
        conclude(replace(self.job, change=change), report, self.inspection.violations)
        self.saved.status = report.status
        self._save()

    def _ask(self, *, checkpoint: bool) -> Choice:
        self._report()
        with self.bench.budget.paused():
            return self.bench.person.decides(self.run.report, checkpoint=checkpoint)

    def _decide(self, writer: Persona, last: Persona) -> None:
        report = self.run.report
        while report.proposal and not self.inspection.violations and "checkpoint" not in report.reasons:
            is_automatic = report.status == "SUCCEEDED" and not self.bench.needs_approval("write_file")
            choice = Choice("accept") if is_automatic else self._ask(checkpoint=False)
            if choice.kind != "revise":
                self._settle(choice)
                return
            self.review = None
            if self._stage(writer, choice.feedback).reason is None and last.name == "supervisor":
                self._stage(last, None)
            self._report()

    def _settle(self, choice: Choice) -> None:
        view = self.run.report.proposal
        if choice.kind == "accept":
            applying.apply(applying.rebuilt(self.repository, self.saved))
        if view and choice.kind != "later":
            view.state = "applied" if choice.kind == "accept" else "rejected"
            applying.settle(
                self.repository, self.saved, "accepted" if choice.kind == "accept" else "rejected"
            )
