"""`run` and `pipeline`: agents work on a proposal, the harness checks it, and a person decides."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from githarness.agents import apply as applying
from githarness.agents import store
from githarness.agents.contract import Contract, Incomplete, checked
from githarness.agents.files import AgentFiles
from githarness.agents.loop import Agent
from githarness.agents.permissions import AgentPermissions, within
from githarness.agents.personas import REVIEWER, Persona, load_personas, persona_named
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.router import DEFAULT_AGENT, MODES, route
from githarness.agents.session import AgentSession
from githarness.agents.stage import (
    Inspection,
    called_for,
    carry_out,
    inspect,
    permissions_for,
    supervise,
    violations_of,
)
from githarness.agents.store import StoredProposal
from githarness.agents.task_briefing import (
    Briefing,
    Stop,
    Task,
    TaskState,
    brief_agents,
    brief_of,
    instructions,
    is_about_local_code,
)
from githarness.agents.user_interface import ProposalChoice, UserInterface
from githarness.errors import UsageError
from githarness.llm.errors import ModelError, NoModel
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run, running
from githarness.pipeline.verdict import decide
from githarness.policy.model import Gate
from githarness.report.model import FileResult, ProposalView, Report, StageResult
from githarness.secrets import mask
from githarness.settings import Mode

_FAILURES = {"proposal-rejected", "check-failed"}
_ADVICE = {
    "interrupted": "To go on",
    "checkpoint": "To go on",
    "unfinished": "To go on",
    "deadline": "To go on with a fresh time limit",
    "max-steps": "To go on (`permissions.max_iterations` allows more steps)",
    "budget-spent": "To go on (`[cost]` sets the limits)",
    "gate-blocked": "Make the gate runnable, then go on",
    "model-missing": "Set a model up, then go on",
    "model-unreachable": "When the model can be reached, go on",
    "model-failed": "To try again",
    "not-applied": None,  # its note has the remedy
}


def report_on(job: Job, state: TaskState) -> Report:
    inspection, review = state.inspection, state.review or Report(run_id="")
    reasons = [
        state.stop and state.stop.reason,
        state.stages[-1].reason if state.stages else None,
        inspection.reason,
        *review.reasons,
    ]
    report = Report(
        run_id=state.saved.id,
        reasons=[each for each in reasons if each],
        findings=inspection.findings + review.findings,
        files=review.files or [FileResult(path, "checked") for path in state.paths],
        gates=inspection.gates,
        dropped=review.dropped,
        notes=_notes(state) + review.notes,
        stages=list(state.stages),
        proposal=_view(state),
        briefing=str(state.briefing) if state.briefing else None,
    )
    # Those of this run have given their own reasons, or are still to come.
    settled = state.saved.finished_agents.union(state.task.agents)
    unfinished = [agent for agent in state.saved.plan if agent not in settled]
    if unfinished and not report.reasons and not state.task.dry_run:
        report.reasons.append("unfinished")
        report.notes.append(f"These stages have not finished: {', '.join(unfinished)}.")
    decide(job, report)
    if _FAILURES.intersection(report.reasons):
        report.status = "FAILED"
    if "interrupted" in report.reasons:
        report.status = "CANCELED"
    if report.status == "SUCCEEDED" and report.proposal and not report.gates:
        report.notes.append("No gate ran on this proposal, so nothing shows that its tests pass.")
    if report.status != "SUCCEEDED" and not state.saved.decision:
        report.next_step = _next_step(state, report.reasons)
    return report


def _notes(state: TaskState) -> list[str]:
    notes = [*state.stop.notes] if state.stop else []
    notes += [f"The proposal is rejected. {each}" for each in state.inspection.violations]
    if state.task.dry_run:
        agents = ", ".join(state.task.agents) or "one, chosen by the router"
        notes.append(f"Dry run: nothing was sent. Agents: {agents}.")
    return notes


def _view(state: TaskState) -> ProposalView | None:
    if not state.paths:
        return None
    view = ProposalView(state.saved.id, state.paths, state.diff)
    if state.saved.decision == "accepted":
        view.state = "applied"
    elif state.saved.decision == "rejected" or state.inspection.violations:
        view.state = "rejected"
    return view


def _next_step(state: TaskState, reasons: list[str]) -> str | None:
    resume = f"githarness {'pipeline' if len(state.saved.plan) > 1 else 'run'} --resume {state.saved.id}"
    if state.task.checkpoint:
        resume += " --checkpoint"
    for reason in reasons:
        if reason in _ADVICE:
            return _ADVICE[reason] and f"{_ADVICE[reason]}: {resume}"
    lead = "To answer" if "needs-answers" in reasons else "Say what to do differently"
    return f'{lead}: {resume} --feedback "…"'


def run_task(job: Job, task: Task, person: UserInterface, command: str = "run") -> Report:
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
        session = AgentSession(job.settings, job.policy, job.prompt, budget, run.record, person, cleanup)
        conductor = _Conductor(job, task, contract, run, session)
        conductor.conduct()
        vars(run.report).update(vars(conductor.report()))
    return run.report


class _Conductor:
    """Runs the stages in order, and asks the person between and after them."""

    def __init__(self, job: Job, task: Task, contract: Contract, run: Run, session: AgentSession) -> None:
        self.job, self.task, self.contract, self.run, self.session = job, task, contract, run, session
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
            self.saved = StoredProposal(
                id=run.report.run_id, contract=contract.masked(), plan=list(task.agents)
            )
        self.state = TaskState(task, self.saved)
        self._note_feedback(task.feedback)
        named, brief = [*task.files, *contract.allowed_paths], brief_of(contract, self.saved)
        session.local_only = self.saved.local_only or is_about_local_code(
            job, named, brief, self.proposal.files
        )

    @property
    def permissions(self) -> AgentPermissions:
        allows = partial(within, self.contract.allowed_paths, root=self.repository.root)
        is_local = self.session.local_only or self.job.settings.models.privacy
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
        report.usage, report.seconds = self.session.budget.usage, time.monotonic() - self.started
        return report

    def _brief(self, first: Persona) -> None:
        window = self.job.settings.context.max_tokens
        if not self.task.dry_run:
            window = min(window, self.session.client(first.role).prompt_capacity(self.mode))
        self.session.person.tell("briefing", "choosing the code to show")
        folder = store.folder_of(self.repository.state_dir, self.saved.id) / "briefing"
        brief = brief_of(self.contract, self.saved)
        self.briefing = brief_agents(self._desk(first), self.task, brief, folder, window)
        self.state.briefing = folder

    def _routed(self, stages: list[Persona]) -> list[Persona]:
        """Empty if the router's questions stay unanswered."""
        task = f"# Task\n{brief_of(self.contract, self.saved)}"
        routing = route(self.session, task, self.personas, self.briefing.likely_files)
        self.mode = self.job.settings.review.mode or MODES[routing.complexity]
        if routing.questions:
            answer = self.session.answers(routing.questions)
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
        self.session.person.tell(persona.name, "started")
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

    def _carry_out(self, desk: AgentFiles) -> StageResult:
        task = instructions(desk, self.contract, self.saved, self.gates, self.briefing.window)
        agent = Agent(desk, task, self.briefing.for_agent(desk), self._save)
        agent.mode = self.mode
        return carry_out(agent, partial(self._inspect, desk), self.contract.max_attempts)[0]

    def _inspect(self, desk: AgentFiles) -> Inspection:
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
            is_automatic = self.saved.status == "SUCCEEDED" and not self.session.needs_approval("write_file")
            choice = ProposalChoice("accept") if is_automatic else self._ask(checkpoint=False)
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

    def _settle(self, choice: ProposalChoice) -> None:
        if choice.kind == "reject":
            applying.settle(self.repository, self.saved, "rejected")
        elif choice.kind == "accept":
            try:
                applying.accept(applying.rebuilt(self.repository, self.saved), self.saved)
            except UsageError as refusal:
                self.state.stop = Stop("not-applied", [str(refusal)])

    def _ask(self, *, checkpoint: bool) -> ProposalChoice:
        with self.session.budget.paused():
            return self.session.person.decides(self.report(), checkpoint=checkpoint)

    def _note_feedback(self, feedback: str | None) -> None:
        if feedback:
            self.saved.remarks.append(mask(f"Feedback from the person: {feedback}"))

    def _desk(self, persona: Persona) -> AgentFiles:
        return AgentFiles(self.session, persona, self.proposal, self.permissions)

    def _save(self) -> None:
        change = self.proposal.change
        # Privacy mode shows `localOnly` code to the agents, and may be off when the task is resumed.
        is_private = self.job.settings.models.privacy and bool(self.job.policy.local_only)
        self.saved.local_only = self.session.local_only or is_private
        self.saved.record(self.proposal)
        self.saved.save(self.repository.state_dir)
        self.state.paths, self.state.diff = [file.path for file in change.files], diff_of(change)
        self.session.person.show_diff(self.state.diff)

    def _save_status(self) -> None:
        self.saved.status = self.report().status
        self.saved.save(self.repository.state_dir)
