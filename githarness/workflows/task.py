"""`run` and `pipeline`: agents work on a proposal, the harness checks it, and a person decides."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from githarness.agents import saved as store
from githarness.agents.contract import Contract, Incomplete, checked
from githarness.agents.desk import Desk
from githarness.agents.loop import Agent
from githarness.agents.permissions import Permissions, within
from githarness.agents.person import Choice, Person
from githarness.agents.personas import REVIEWER, Persona, load_personas, persona_named
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.router import DEFAULT_AGENT, MODES, route
from githarness.agents.saved import Saved
from githarness.agents.workbench import Workbench
from githarness.errors import UsageError
from githarness.llm.errors import ModelError, NoModel
from githarness.policy.model import Gate
from githarness.report.model import Report, StageResult
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.workflows import applying
from githarness.workflows.job import Job
from githarness.workflows.run import Run, running
from githarness.workflows.stage import (
    Inspection,
    called_for,
    carry_out,
    inspect,
    permissions_for,
    supervise,
    violations_of,
)
from githarness.workflows.task_briefing import (
    Briefing,
    brief_agents,
    brief_of,
    instructions,
    is_about_local_code,
)
from githarness.workflows.task_state import Stop, Task, TaskState
from githarness.workflows.task_verdict import report_on


def run_task(job: Job, task: Task, person: Person, command: str = "run") -> Report:
    """`job.change` is the working tree against `HEAD`; the proposal starts from the working tree."""
    with running(job.change, command) as run, ExitStack() as cleanup:
        try:
            contract = checked(task.contract, job.policy, job.change.repository.state_dir)
        except Incomplete as problem:
            run.report.reasons, run.report.notes = ["contract-incomplete"], str(problem).splitlines()
            return run.report
        if not task.dry_run:
            run.record("task.started", task=contract.id)
        budget = run.budget_for(job.settings, contract.timeout_ms / 1000)
        bench = Workbench(job.settings, job.policy, job.prompt, budget, run.record, person, cleanup)
        conductor = _Conductor(job, task, contract, run, bench)
        conductor.conduct()
        vars(run.report).update(vars(conductor.report()))
    return run.report


class _Conductor:
    """Runs the stages in order, and asks the person between and after them."""

    def __init__(self, job: Job, task: Task, contract: Contract, run: Run, bench: Workbench) -> None:
        self.job, self.task, self.contract, self.run, self.bench = job, task, contract, run, bench
        self.repository, self.started = job.change.repository, time.monotonic()
        self.personas = load_personas(job.read_override)
        self.gates = contract.gates(job.settings, job.policy)
        self.mode: Mode = job.settings.review.mode or "standard"
        self.briefing, self.proposal = Briefing(), Proposal(job.change)
        self.inspected_tree: str | None = None
        if task.resumed:
            task.resumed.replay(self.proposal)
            self.saved = task.resumed.continued_as(run.report.run_id)
        else:
            self.saved = Saved(id=run.report.run_id, contract=contract.masked(), plan=list(task.agents))
        self.state = TaskState(task, self.saved)
        self._note_feedback(task.feedback)
        named, brief = [*task.files, *contract.allowed_paths], brief_of(contract, self.saved)
        bench.local_only = self.saved.local_only or is_about_local_code(
            job, named, brief, self.proposal.files
        )

    @property
    def permissions(self) -> Permissions:
        allows = partial(within, self.contract.allowed_paths, root=self.repository.root)
        is_local = self.bench.local_only or self.job.settings.models.privacy
        return permissions_for(self.job, allows, is_local=is_local)

    def conduct(self) -> None:
        store.prune(self.repository.state_dir)
        stages = [persona_named(name, self.personas) for name in self.task.agents]
        first = stages[0] if stages else self.personas[DEFAULT_AGENT]
        if self.task.dry_run:
            self._brief(first)
            return
        try:
            self._save()
            if self.task.resumed:
                self.task.resumed.supersede(self.repository.state_dir)
            self._brief(first)
            stages = self._routed(stages) if self.task.asks_router else stages
            all(self._pass(persona, is_last=persona is stages[-1]) for persona in stages)
            self._decide(stages)
        except (ModelError, NoModel) as error:
            self.state.stop = Stop(getattr(error, "reason", "model-missing"), [str(error)])
        except KeyboardInterrupt:
            self.state.stop = Stop("interrupted")
        self._save_status()

    def report(self) -> Report:
        report = report_on(replace(self.job, change=self.proposal.change), self.state)
        report.usage, report.seconds = self.bench.budget.usage, time.monotonic() - self.started
        return report

    def _brief(self, first: Persona) -> None:
        window = self.job.settings.context.max_tokens
        if not self.task.dry_run:
            window = min(window, self.bench.client(first.role).prompt_capacity(self.mode))
        self.bench.person.tell("briefing", "choosing the code to show")
        folder = store.folder_of(self.repository.state_dir, self.saved.id) / "briefing"
        brief = brief_of(self.contract, self.saved)
        self.briefing = brief_agents(self._desk(first), self.task, brief, folder, window)
        self.state.briefing = folder

    def _routed(self, stages: list[Persona]) -> list[Persona]:
        """Empty if the router's questions stay unanswered."""
        task = f"# Task\n{brief_of(self.contract, self.saved)}"
        routing = route(self.bench, task, self.personas, self.briefing.likely_files)
        self.mode = self.job.settings.review.mode or MODES[routing.complexity]
        if routing.questions:
            answer = self.bench.answers(routing.questions)
            self.saved.remarks.append("\n".join(["Questions:", *routing.questions]))
            if not answer:
                self.state.stop = Stop(
                    "needs-answers", ["The task is too vague to start.", *routing.questions]
                )
                return []
            self.saved.remarks.append(mask(f"Answer: {answer}"))
        stages = stages or [self.personas[routing.agent]]
        self.saved.plan = self.saved.plan or [stages[0].name]
        return stages

    def _pass(self, persona: Persona, *, is_last: bool) -> bool:
        """One stage and its checkpoint. Returns whether to go on."""
        while self._stage(persona):
            if is_last or not self.task.checkpoint:
                return True
            choice = self._ask(checkpoint=True)
            if choice.kind == "accept":
                return True
            if choice.kind != "revise":
                self.state.stop = Stop("checkpoint")
                break
            self._note_feedback(choice.feedback)
        return False

    def _stage(self, persona: Persona) -> bool:
        self.bench.person.tell(persona.name, "started")
        desk, state = self._desk(persona), self.state
        if persona.name == REVIEWER:
            result, state.review = supervise(self.job, self.run, desk)
        else:
            state.review = None if persona.writes else state.review
            result = self._carry_out(desk)
        state.stages.append(result)
        self.saved.stages.append(result)
        self._save()
        if result.reason is None and (state.paths or self.contract.named_checks):
            self._inspect(desk)  # a resumed proposal is checked even if this stage could not change it
        elif self.inspected_tree != self.proposal.tree:
            state.inspection = violations_of(self.job, self.proposal, self.permissions)
            self.inspected_tree = None
        return result.reason is None

    def _carry_out(self, desk: Desk) -> StageResult:
        task = instructions(desk, self.contract, self.saved, self.gates, self.briefing.window)
        agent = Agent(desk, task, self.briefing.for_agent(desk), self._save)
        agent.mode = self.mode
        return carry_out(agent, partial(self._inspect, desk), self.contract.max_attempts)[0]

    def _inspect(self, desk: Desk) -> Inspection:
        if self.inspected_tree != self.proposal.tree or self.state.inspection.reason == "gate-blocked":
            self.state.inspection = inspect(self.job, desk, self._due_gates())
            self.inspected_tree = self.proposal.tree
        return self.state.inspection

    def _due_gates(self) -> list[Gate]:
        """A gate's `paths` excuse it only if nobody asked for it, and there is a change to match them with."""
        if self.contract.named_checks or not self.proposal.change.files:
            return self.gates
        touched = called_for(self.gates, self.job, self.proposal)
        return [gate for gate in self.gates if gate in touched or f"gate {gate.id}" in self.contract.goal]

    def _decide(self, stages: list[Persona]) -> None:
        state = self.state
        while state.paths and not state.stop and not state.inspection.violations:
            self._save_status()
            is_automatic = self.saved.status == "SUCCEEDED" and not self.bench.needs_approval("write_file")
            choice = Choice("accept") if is_automatic else self._ask(checkpoint=False)
            if choice.kind != "revise":
                self._settle(choice)
                return
            self.saved.status = "INTERRUPTED"
            self._note_feedback(choice.feedback)
            writer = next((each for each in stages if each.writes), self.personas[DEFAULT_AGENT])
            # After a stage that stopped, those behind it have yet to run.
            finished = self.saved.finished_agents - {REVIEWER}
            again = [writer, *(each for each in stages if each is not writer and each.name not in finished)]
            all(map(self._stage, again))

    def _settle(self, choice: Choice) -> None:
        if choice.kind == "reject":
            applying.settle(self.repository, self.saved, "rejected")
        elif choice.kind == "accept":
            try:
                applying.accept(applying.rebuilt(self.repository, self.saved), self.saved)
            except UsageError as refusal:
                self.state.stop = Stop("not-applied", [str(refusal)])

    def _ask(self, *, checkpoint: bool) -> Choice:
        with self.bench.budget.paused():
            return self.bench.person.decides(self.report(), checkpoint=checkpoint)

    def _note_feedback(self, feedback: str | None) -> None:
        if feedback:
            self.saved.remarks.append(mask(f"Feedback from the person: {feedback}"))

    def _desk(self, persona: Persona) -> Desk:
        return Desk(self.bench, persona, self.proposal, self.permissions)

    def _save(self) -> None:
        change = self.proposal.change
        # Privacy mode shows `localOnly` code to the agents, and may be off when the task is resumed.
        is_private = self.job.settings.models.privacy and bool(self.job.policy.local_only)
        self.saved.local_only = self.bench.local_only or is_private
        self.saved.record(self.proposal)
        self.saved.save(self.repository.state_dir)
        self.state.paths, self.state.diff = [file.path for file in change.files], diff_of(change)
        self.bench.person.show_diff(self.state.diff)

    def _save_status(self) -> None:
        self.saved.status = self.report().status
        self.saved.save(self.repository.state_dir)
