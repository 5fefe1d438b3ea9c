"""One agent's stage. It has succeeded when the harness finds the checks passing, whatever the model says."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from githarness.agents.credential_files import masked_copies
from githarness.agents.files import AgentFiles
from githarness.agents.gate_files import gate_files
from githarness.agents.loop import QUESTIONS, Agent
from githarness.agents.permissions import AgentPermissions
from githarness.agents.proposal import Proposal
from githarness.agents.router import ESCALATED
from githarness.checks.secret import check_secrets
from githarness.findings import Finding
from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.llm.errors import OutOfTime
from githarness.llm.tool_loop import Stop
from githarness.pipeline.checks import code_checks
from githarness.pipeline.events import GateFinished
from githarness.pipeline.gates import is_called_for
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run, record_event
from githarness.pipeline.sequence import Pipeline, run_pipeline
from githarness.policy.model import Gate
from githarness.report.model import FailureReason, GateResult, Reason, Report, StageResult
from githarness.report.wording import gate_output, location, some_of
from githarness.text import plural
from githarness.tools.visibility import Visibility

_ESCALATE_AFTER = 2  # failed attempts


@dataclass
class Inspection:
    violations: list[str] = field(default_factory=list)  # any of these gets the proposal rejected
    findings: list[Finding] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)

    @property
    def reason(self) -> Reason | None:
        statuses = {gate.status for gate in self.gates}
        if self.violations:
            return "proposal-rejected"
        if "failed" in statuses:
            return "gate-failed"
        if self.findings:
            return "check-failed"
        return "gate-blocked" if "blocked" in statuses else None


def permissions_for(job: Job, may_write: Callable[[str], bool], *, is_local: bool) -> AgentPermissions:
    """For agents that start from the head of `job.change`."""
    change = job.change
    scope = Visibility(job.settings, job.policy, is_local).across(change)
    return AgentPermissions(change.repository.root, scope, may_write, gate_files(job.policy.gates, change))


def violations_of(job: Job, proposal: Proposal, permissions: AgentPermissions) -> Inspection:
    change, limits = proposal.change, job.settings.permissions
    refused = [path for file in change.files for path in file.paths if permissions.why_unwritable(path)]
    links = [file.path for file in change.files if file.new and file.new.mode == "120000"]
    lines = sum(len(edit.old) + len(edit.new) for file in change.files for edit in file.edits)
    found = []
    if refused:
        found.append(f"It changes files that an agent may not: {some_of(refused)}.")
    if links:
        found.append(f"It adds symbolic links: {some_of(links)}.")
    if len(change.files) > limits.max_files:
        found.append(
            f"It changes {len(change.files):,} files; `permissions.max_files` is {limits.max_files:,}."
        )
    if lines > limits.max_lines:
        found.append(f"It changes {lines:,} lines; `permissions.max_lines` is {limits.max_lines:,}.")
    findings = [*check_secrets(change), *code_checks(replace(job, change=change)).findings]
    found += [f"{location(each)}: {each.title}." for each in findings if each.rule != "broken-reference"]
    return Inspection(found, findings)


def inspect(job: Job, desk: AgentFiles, gates: Sequence[Gate]) -> Inspection:
    inspection = violations_of(job, desk.proposal, desk.permissions)
    if not inspection.violations:
        inspection.gates = [run_gate(gate, desk) for gate in gates]
    return inspection


def called_for(gates: Sequence[Gate], job: Job, proposal: Proposal) -> list[Gate]:
    """Those whose `paths` the proposal touches, or the change that it builds on."""
    judged = replace(job, change=proposal.between(proposal.origin.base, proposal.tree))
    return [gate for gate in gates if is_called_for(gate, judged)]


def run_gate(gate: Gate, desk: AgentFiles) -> GateResult:
    """Gates run what a model wrote, so they are confined like its commands."""
    session, proposal = desk.session, desk.proposal
    session.person.tell(desk.persona.name, f"gate {gate.id}")
    if not session.may_run(f"{shlex.join(gate.run)} on the proposal"):
        return GateResult(
            id=gate.id,
            status="blocked",
            attempts=0,
            reason="It runs the proposal's code, which needs a sandbox or a person's approval.",
        )
    tree = proposal.tree_without(desk.permissions.hidden_from_gates)
    result = _run_on(tree, gate, desk)
    if result.status == "failed" and session.sandbox:
        result = _without_credentials(result, gate, desk)
    result = replace(result, required=True)
    record_event(session.record, GateFinished(result))
    return result


def _run_on(tree: str, gate: Gate, desk: AgentFiles) -> GateResult:
    session = desk.session
    timed = gate.model_copy(
        update={"timeout_ms": max(1, min(gate.timeout_ms, int(session.budget.seconds_left * 1000)))}
    )
    return run_gate_in_sandbox(
        desk.proposal.repository, tree, timed, sandbox=session.sandbox, key_variables=session.key_variables
    )


def _without_credentials(failure: GateResult, gate: Gate, desk: AgentFiles) -> GateResult:
    """The real files decide. A model reads the output, so that comes from a run on masked ones."""
    try:
        masked = masked_copies(desk.proposal, desk.session.budget)
    except OutOfTime:
        return failure  # no model is asked any more
    if not masked:
        return failure
    again = _run_on(desk.proposal.tree_without(desk.permissions.hidden_from_gates, masked), gate, desk)
    return replace(failure, output=again.output, reason=again.reason or "It passes with credentials masked.")


def output_for_model(gate: GateResult, desk: AgentFiles) -> str:
    """Tests can print any file that they can open."""
    permissions = desk.permissions
    if any(
        permissions.scope.withheld_reason(path)
        and not permissions.hidden_from_gates(path)
        and permissions.hidden_from_commands(path)
        for path in desk.proposal.files
    ):
        return "Its output is withheld, since it may show code that you may not see."
    return gate.output[-6000:]


def carry_out(agent: Agent, check: Callable[[], Inspection], attempts: int) -> tuple[StageResult, Inspection]:
    desk, session, name = agent.desk, agent.desk.session, agent.desk.persona.name
    session.record("stage.started", agent=name, mode=agent.mode)
    inspection, feedback, attempt = Inspection(), None, 0
    while True:
        attempt += 1
        ending = _with_answers(agent, feedback)
        reason = ending.reason
        if reason or not desk.persona.writes:
            break
        inspection = check()
        reason = inspection.reason
        if reason in (None, "gate-blocked"):
            break
        feedback = _feedback(inspection, desk)
        if attempt >= attempts:
            failed = [f"gate {gate.id}" for gate in inspection.gates if gate.status == "failed"]
            problem = " ".join(inspection.violations) or f"Still failing: {some_of(failed) or 'a check'}."
            output = [line for gate in inspection.gates for line in gate_output(gate)[-15:]]
            question = f"{problem} After {plural(attempt, 'attempt')}, what should {name} try?"
            advice = session.answers(["\n".join([*output, question])])
            if not advice:
                break
            feedback += f"\n\nThe person you work for says: {advice}"
        elif attempt == _ESCALATE_AFTER:
            agent.role, agent.mode = "scaffold", ESCALATED[agent.mode]
            session.record("stage.escalated", agent=name, mode=agent.mode)
    session.record("stage.finished", agent=name, attempts=attempt, reason=reason)
    detail = None if ending.reason in (None, "needs-answers") else ending.text
    result = StageResult(agent=name, summary=agent.last_words, attempts=attempt, reason=reason, detail=detail)
    return result, inspection


def review_proposal(job: Job, run: Run, proposal: Proposal) -> Report:
    """Run the pipeline's model step on `job.change`, which a proposal made."""
    part = run.part()
    run_pipeline(Pipeline(replace(job, built_on=proposal.origin), part, ("model",)))
    run.report.model = run.report.model or part.report.model
    return part.report


def supervise(job: Job, run: Run, desk: AgentFiles) -> tuple[StageResult, Report]:
    """The Supervisor's verdict always comes from the one review. With no proposal, of what is uncommitted."""
    proposal, name = desk.proposal, desk.persona.name
    change = proposal.change if proposal.parts else proposal.between(proposal.origin.base, proposal.tree)
    job = replace(job, change=change, local_only=desk.session.local_only)
    run.record("stage.started", agent=name)
    review = review_proposal(job, run, proposal)
    review.reasons = [reason for reason in review.reasons if reason not in get_args(FailureReason)]
    if review.findings and job.policy.local_only and ModelReview.of(job).scope.model_is_local:
        desk.session.local_only = True  # they may quote that code, and later agents read them
    found = [f"{each.severity} {location(each)} {each.title}. {each.detail}" for each in review.findings]
    reason = next(iter(review.reasons), None)
    run.record("stage.finished", agent=name, attempts=1, reason=reason)
    return StageResult(agent=name, summary="\n".join(found), reason=reason), review


def _with_answers(agent: Agent, feedback: str | None) -> Stop:
    """An agent's questions, once answered, do not use up an attempt."""
    ending = agent.work(feedback)
    while ending.reason is None and ending.text.startswith(QUESTIONS):
        answer = agent.desk.session.answers([ending.text.removeprefix(QUESTIONS).strip()])
        ending = agent.work(answer) if answer else Stop("needs-answers", ending.text)
    return ending


def _feedback(inspection: Inspection, desk: AgentFiles) -> str:
    problems = [f"The proposal would be rejected. {each}" for each in inspection.violations]
    problems += [
        f"{location(each)}: {each.title}. {each.detail}"
        for each in inspection.findings
        if each.rule == "broken-reference" and desk.permissions.may_read(each.path)
    ]
    problems += [
        f"Gate {gate.id} failed. {gate.reason}\n{output_for_model(gate, desk)}"
        for gate in inspection.gates
        if gate.status == "failed"
    ]
    return "\n\n".join(["The harness checked your work, and it is not done.", *problems, "Fix the cause."])
