"""`run` and `pipeline`: agents work on a proposal, the harness checks it, and a person decides."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from githarness.agents import store
from githarness.agents.briefing import write_briefing
from githarness.agents.loop import Agent
from githarness.agents.permissions import WriteLimit
from githarness.agents.personas import (
    DEFAULT_AGENT,
    MODES,
    REVIEWER,
    Persona,
    persona_named,
    route,
)
from githarness.agents.session import AgentSession
from githarness.agents.stage import Inspection, carry_out, inspect, set_status, supervise
from githarness.agents.store import StoredProposal
from githarness.agents.task import (
    Contract,
    IncompleteContract,
    Task,
    checked,
    instructions,
    is_about_local_code,
)
from githarness.agents.tools import AgentFiles
from githarness.agents.user_interface import ProposalChoice, UserInterface
from githarness.errors import UsageError
from githarness.llm.errors import ModelError, NoModel
from githarness.llm.tool_loop import Stop
from githarness.pipeline.job import Job
from githarness.pipeline.run import running
from githarness.report.model import FileResult, ProposalView, Reason, Report, StageResult
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.secrets import mask
from githarness.settings import Mode

_BRIEFING_TOKENS = 12_000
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


def run_task(job: Job, task: Task, ui: UserInterface, command: str = "run") -> Report:
    """Run a task. `job.change` is the working tree against `HEAD`, and the proposal starts from the former."""
    with running(job.change, command) as run, ExitStack() as cleanup:
        try:
            contract = checked(task.contract, job.policy, job.change.repository.state_dir)
        except IncompleteContract as problem:
            run.report.reasons, run.report.notes = ["contract-incomplete"], str(problem).splitlines()
            return run.report
        if not task.dry_run:
            run.record("task.started", task=contract.id)
        budget = run.budget_for(job.settings, contract.timeout_ms / 1000)
        session = AgentSession(job, run, budget, ui, cleanup, contract.gates(job.settings, job.policy))
        runner = TaskRunner(session, task, contract)
        runner.run()
        vars(run.report).update(vars(runner.report()))
    return run.report


class TaskRunner:
    """Runs a task's stages in order, and asks the user between and after them."""

    def __init__(self, session: AgentSession, task: Task, contract: Contract) -> None:
        self.session, self.task, self.contract = session, task, contract
        self.proposal, self.started = session.start.fork(), time.monotonic()
        self.repository, run_id = self.proposal.repository, session.run.report.run_id
        self.mode: Mode = session.settings.review.mode or "standard"
        self.window = session.settings.context.max_tokens
        self.stages: list[StageResult] = []  # of this run alone
        self.view = ProposalView(run_id, [], "")  # the proposal as last saved
        self.inspection, self.review = Inspection(), Report(run_id=run_id)
        self.inspected_tree: str | None = None
        self.briefing: str | None = None
        self.stop = Stop(None, "")  # what ended the run outside any stage
        if task.resumed:
            task.resumed.replay(self.proposal)
            self.stored = task.resumed.continued_as(run_id)
        else:
            self.stored = StoredProposal(id=run_id, contract=contract.masked(), plan=list(task.agents))
        self._note_feedback(task.feedback)
        named = [*task.files, *contract.allowed_paths]
        is_local = self.stored.local_only or is_about_local_code(
            session.job, named, self.brief, self.proposal.files
        )
        session.local_only = is_local

    @property
    def brief(self) -> str:
        return "\n\n".join([self.contract.brief, *self.stored.feedback])

    def run(self) -> None:
        store.prune(self.repository.state_dir)
        personas = [persona_named(name, self.session.personas) for name in self.task.agents]
        first = personas[0] if personas else self.session.personas[DEFAULT_AGENT]
        if self.task.dry_run:
            self._choose_context(first)
            return
        try:
            self._save()
            if self.task.resumed:
                self.task.resumed.supersede(self.repository.state_dir)
            likely_files = self._choose_context(first)
            if self.task.asks_router:
                personas = self._route(personas, likely_files)
            self._run_stages(personas, checkpoints=self.task.checkpoint)
            self._decide(personas)
        except ModelError as error:
            self.stop = Stop(error.reason, str(error))
        except NoModel as error:
            self.stop = Stop("model-missing", str(error))
        except KeyboardInterrupt:
            self.stop = Stop("interrupted", "")
        self._save_status()

    def _choose_context(self, first: Persona) -> list[str]:
        """Choose the guidance and code to show, write the briefing, and return the likeliest files."""
        session, files = self.session, self._files(first)
        if not self.task.dry_run:
            self.window = min(self.window, session.client(first.role).prompt_capacity(self.mode))
        session.ui.tell("briefing", "choosing the code to show")
        folder, search = (
            store.folder_of(self.repository.state_dir, self.stored.id) / "briefing",
            files.search(),
        )
        code = write_briefing(
            folder,
            self.brief,
            search,
            files=self.task.files,
            docs=self.task.docs,
            tokens=min(_BRIEFING_TOKENS, self.window // 3),
            max_files=session.settings.context.max_files,
        )
        likely = [hit.version.path for hit in search.find(self.brief, 8)]
        guidance = Guidance(session.job.change, files.permissions.visibility)
        rules = guidance.for_paths([*likely, "."], min(GUIDANCE_TOKENS, self.window // 10))
        session.context, self.briefing = f"{rules}\n\n{code}", str(folder)
        return likely

    def _route(self, personas: list[Persona], likely_files: list[str]) -> list[Persona]:
        """Ask the router, and return the personas to run: none if its questions stay unanswered."""
        session, task = self.session, f"# Task\n{self.brief}"
        routing = route(
            session.client("route"), session.job.prompt("route"), task, session.personas, likely_files
        )
        questions = routing.questions
        session.record(
            "route.finished", agent=routing.agent, complexity=routing.complexity, questions=len(questions)
        )
        self.mode = session.settings.review.mode or MODES[routing.complexity]
        if questions:
            answer = session.answers(questions)
            self.stored.feedback.append("\n".join(["Questions:", *questions]))
            if not answer:
                self.stop = Stop("needs-answers", "\n".join(["The task is too vague to start.", *questions]))
                return []
            self.stored.feedback.append(mask(f"Answer: {answer}"))
        personas = personas or [session.personas[routing.agent]]
        self.stored.plan = self.stored.plan or [personas[0].name]
        return personas

    def _run_stages(self, personas: list[Persona], *, checkpoints: bool = False) -> None:
        """Run the stages until one does not succeed, or the user stops at a checkpoint."""
        waiting = list(personas)
        while waiting and self._run_stage(waiting[0]):
            choice = self._ask(checkpoint=True) if checkpoints and waiting[1:] else ProposalChoice("accept")
            if choice.kind == "accept":
                waiting.pop(0)
            elif choice.kind == "revise":
                self._note_feedback(choice.feedback)
            else:
                self.stop = Stop("checkpoint", "")
                return

    def _run_stage(self, persona: Persona) -> bool:
        self.session.ui.tell(persona.name, "started")
        if persona.name == REVIEWER:
            result, self.review = supervise(self.session, self.proposal)
        else:
            if persona.writes:  # a review speaks only for the code that it saw
                self.review = Report(run_id=self.stored.id)
            files = self._files(persona)
            task = instructions(files, self.brief, self.stored.stages, self.window)
            agent = Agent(files, task, self.session.gates, self._save)
            agent.mode = self.mode
            result = carry_out(agent, partial(self._inspect, persona), self.contract.max_attempts)
        self.stages.append(result)
        self.stored.stages.append(result)
        self._save()
        if result.reason is None and (self.view.files or self.contract.named_checks):
            self._inspect(persona)  # a resumed proposal is checked even if this stage could not change it
        elif self.inspected_tree != self.proposal.tree:
            self.inspection, self.inspected_tree = inspect(self._files(persona)), None
        return result.reason is None

    def _inspect(self, persona: Persona) -> Inspection:
        if self.inspected_tree != self.proposal.tree or self.inspection.reason == "gate-blocked":
            gates = self.session.gates
            # A gate is left out for its `paths` only if there are edits, and the task did not ask for it.
            if self.proposal.change.files and not self.contract.named_checks:
                due = self.session.due_gates(self.proposal)
                gates = [gate for gate in gates if gate in due or f"gate {gate.id}" in self.contract.goal]
            self.inspection, self.inspected_tree = inspect(self._files(persona), gates), self.proposal.tree
        return self.inspection

    def _decide(self, personas: list[Persona]) -> None:
        """Have the user accept or reject the proposal, revising it for as long as they ask."""
        while self.view.files and not self.stop.reason and not self.inspection.violations:
            self._save_status()
            is_automatic = self.stored.status == "SUCCEEDED" and not self.session.needs_approval("write_file")
            choice = ProposalChoice("accept") if is_automatic else self._ask(checkpoint=False)
            if choice.kind != "revise":
                self._settle(choice)
                return
            self.stored.status = "INTERRUPTED"
            self._note_feedback(choice.feedback)
            writer = next(
                (persona for persona in personas if persona.writes), self.session.personas[DEFAULT_AGENT]
            )
            # The writer runs again, and then the Supervisor and every stage that has not finished.
            done = (self.stored.finished_agents - {REVIEWER}) | {writer.name}
            self._run_stages([writer, *(persona for persona in personas if persona.name not in done)])

    def _settle(self, choice: ProposalChoice) -> None:
        if choice.kind == "reject":
            store.settle(self.repository, self.stored, "rejected")
        elif choice.kind == "accept":
            try:
                store.accept(store.rebuilt(self.repository, self.stored), self.stored)
            except UsageError as refusal:
                self.stop = Stop("not-applied", str(refusal))

    def _ask(self, *, checkpoint: bool) -> ProposalChoice:
        with self.session.budget.paused():
            return self.session.ui.decides(self.report(), checkpoint=checkpoint)

    def _note_feedback(self, feedback: str | None) -> None:
        if feedback:
            self.stored.feedback.append(mask(f"Feedback from the person: {feedback}"))

    def _files(self, persona: Persona) -> AgentFiles:
        limit = WriteLimit.under(self.contract.allowed_paths, self.repository.root)
        return AgentFiles(self.session, persona, self.proposal, limit)

    def _save(self) -> None:
        self.stored.save_work(self.session, self.proposal)
        self.view = self.proposal.view(self.stored.id)
        self.session.ui.show_diff(self.view.diff)

    def _save_status(self) -> None:
        self.stored.status = self.report().status
        self.stored.save(self.repository.state_dir)

    def report(self) -> Report:
        inspection, review, stored = self.inspection, self.review, self.stored
        last_stage = self.stages[-1].reason if self.stages else None
        report = Report(
            run_id=stored.id,
            reasons=list(filter(None, [self.stop.reason, last_stage, inspection.reason, *review.reasons])),
            findings=inspection.findings + review.findings,
            files=review.files or [FileResult(path, "checked") for path in self.view.files],
            gates=inspection.gates,
            usage=self.session.budget.usage,
            dropped=review.dropped,
            notes=self.stop.text.splitlines(),
            stages=list(self.stages),
            proposal=self._decided_view() if self.view.files else None,
            briefing=self.briefing,
            model=self.session.models,
            seconds=time.monotonic() - self.started,
        )
        report.notes += [f"The proposal is rejected. {violation}" for violation in inspection.violations]
        report.notes += review.notes
        # Only stages left over from an earlier run count: those of this run give their own reasons.
        unfinished = [
            name for name in stored.plan if name not in {*stored.finished_agents, *self.task.agents}
        ]
        if self.task.dry_run:
            agents = ", ".join(self.task.agents) or "one, chosen by the router"
            report.notes.append(f"Dry run: nothing was sent. Agents: {agents}.")
        elif unfinished and not report.reasons:
            report.reasons.append("unfinished")
            report.notes.append(f"These stages have not finished: {', '.join(unfinished)}.")
        set_status(self.session.job, self.proposal, report)
        if report.status == "SUCCEEDED" and report.proposal and not report.gates:
            report.notes.append("No gate ran on this proposal, so nothing shows that its tests pass.")
        if report.status != "SUCCEEDED" and not stored.decision:
            report.next_step = self._next_step(report.reasons)
        return report

    def _decided_view(self) -> ProposalView:
        if self.stored.decision == "accepted":
            return replace(self.view, state="applied")
        is_rejected = self.stored.decision == "rejected" or self.inspection.violations
        return replace(self.view, state="rejected") if is_rejected else self.view

    def _next_step(self, reasons: list[Reason]) -> str | None:
        resume = f"githarness {'pipeline' if len(self.stored.plan) > 1 else 'run'} --resume {self.stored.id}"
        if self.task.checkpoint:
            resume += " --checkpoint"
        for reason in reasons:
            if reason in _ADVICE:
                return _ADVICE[reason] and f"{_ADVICE[reason]}: {resume}"
        lead = "To answer" if "needs-answers" in reasons else "Say what to do differently"
        return f'{lead}: {resume} --feedback "…"'
