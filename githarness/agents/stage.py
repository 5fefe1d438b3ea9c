"""One agent's stage, and how its proposal is judged: by limits, checks, gates and the Supervisor's review."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import get_args

from githarness.agents.loop import QUESTIONS, Agent
from githarness.agents.permissions import AgentPermissions
from githarness.agents.personas import ESCALATED, REVIEWER
from githarness.agents.proposal import Layout, Proposal, masked_copies, note_on_masked
from githarness.agents.session import AgentSession
from githarness.agents.tools import AgentFiles
from githarness.checks.secret import check_secrets
from githarness.findings import Finding
from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.llm.budget import Budget
from githarness.llm.errors import OutOfTime
from githarness.llm.tool_loop import Stop
from githarness.pipeline.checks import code_checks
from githarness.pipeline.events import GateFinished
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import record_event
from githarness.pipeline.sequence import Pipeline, run_pipeline
from githarness.pipeline.verdict import decide
from githarness.policy.model import Gate
from githarness.report.model import FailureReason, GateResult, Reason, Report, StageResult
from githarness.report.wording import failed_tests, gate_output, location, some_of
from githarness.text import plural

_ESCALATE_AFTER = 2  # failed attempts
_FAILURES = set(get_args(FailureReason))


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


def violations_of(job: Job, proposal: Proposal, permissions: AgentPermissions) -> Inspection:
    change, limits = proposal.change, job.settings.permissions
    refused = [path for file in change.files for path in file.paths if permissions.why_unwritable(path)]
    links = [file.path for file in change.files if file.new and file.new.is_link]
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
    checked = code_checks(replace(job, change=change))
    checked.run("secret", partial(check_secrets, change), change.files)
    findings = checked.findings
    found += [f"{path}: {why}" for path, why in checked.failures.items()]
    found += [
        f"{location(finding)}: {finding.title}." for finding in findings if finding.rule != "broken-reference"
    ]
    return Inspection(found, findings)


def inspect(files: AgentFiles, gates: Sequence[Gate] = ()) -> Inspection:
    """Check a proposal, and run the gates on it unless it is rejected."""
    inspection = violations_of(files.session.job, files.proposal, files.permissions)
    if not inspection.violations:
        inspection.gates = [run_gate(gate, files, compare=True) for gate in gates]
    return inspection


def run_gate(
    gate: Gate, files: AgentFiles, *, compare: bool = False, is_hidden: Callable[[str], bool] | None = None
) -> GateResult:
    """Run a gate on the proposal, sandboxed like the agent's commands since it runs what a model wrote."""
    session, proposal = files.session, files.proposal
    session.ui.tell(files.persona.name, f"gate {gate.id}")
    if not session.may_run(f"{shlex.join(gate.run)} on the proposal"):
        return GateResult(
            id=gate.id,
            status="blocked",
            attempts=0,
            reason="It runs the proposal's code, which needs a sandbox or a person's approval.",
        )
    is_hidden = is_hidden or files.permissions.hidden_from_gates
    result = _run_on(
        proposal.without(is_hidden), gate, files, compare=compare and bool(session.sandbox and proposal.parts)
    )
    if result.status != "passed" and result.output:
        result = _without_credentials(result, gate, files, is_hidden)
    result = replace(result, required=True)
    record_event(session.record, GateFinished(result))
    return result


def _run_on(layout: Layout, gate: Gate, files: AgentFiles, *, compare: bool = False) -> GateResult:
    session = files.session
    timed = gate.model_copy(
        update={"timeout_ms": max(1, min(gate.timeout_ms, int(session.budget.seconds_left * 1000)))}
    )
    return run_gate_in_sandbox(
        files.proposal.repository,
        layout.tree,
        timed,
        sandbox=session.sandbox,
        key_variables=session.key_variables,
        base=session.start.without(files.permissions.hidden_from_gates).tree,
        compare=compare,
        submodule_edits=layout.submodule_edits,
    )


def _without_credentials(
    failure: GateResult, gate: Gate, files: AgentFiles, is_hidden: Callable[[str], bool]
) -> GateResult:
    """Keep the failure, but take its output from a second run on masked files, because a model reads it."""
    try:
        masked = masked_copies(files.proposal, files.session.budget, is_hidden)
    except OutOfTime:
        return failure  # no model is asked any more
    if not masked:
        return failure
    again = _run_on(files.proposal.without(is_hidden, masked), gate, files)
    # A test's name can hold a value from those files too.
    names = [name for name in failure.failed_tests if name in again.failed_tests]
    return replace(
        failure,
        output=f"{again.output}\n{note_on_masked(masked)}",
        reason=again.reason or "It passes with credentials masked.",
        failed_tests=names,
        failed_on_base=failure.failed_on_base and [name for name in failure.failed_on_base if name in names],
    )


def _output_for_model(gate: GateResult, files: AgentFiles) -> str:
    """The gate's output, unless its tests could have printed a file that the model may not see."""
    permissions = files.permissions
    if any(
        permissions.visibility.withheld_reason(path)
        and not permissions.hidden_from_gates(path)
        and permissions.hidden_from_commands(path)
        for path in files.proposal.with_submodules()
    ):
        return "Its output is withheld, since it may show code that you may not see."
    return "\n".join([gate.output[-6000:], *failed_tests(gate)])


def carry_out(agent: Agent, check: Callable[[], Inspection], attempts: int) -> StageResult:
    """Have the agent work until `check` passes, whatever it says itself, or until its attempts are used up."""
    files, session, name = agent.files, agent.files.session, agent.files.persona.name
    session.record("stage.started", agent=name, mode=agent.mode)
    feedback = None
    for attempt in count(1):
        stop = _with_answers(agent, feedback)
        reason = stop.reason
        if reason or not files.persona.writes:
            break
        inspection = check()
        reason = inspection.reason
        if reason in (None, "gate-blocked"):
            break
        feedback = _feedback(inspection, files)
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
    detail = None if stop.reason in (None, "needs-answers") else stop.text
    return StageResult(agent=name, summary=agent.last_words, attempts=attempt, reason=reason, detail=detail)


def review_proposal(session: AgentSession, proposal: Proposal, budget: Budget) -> Report:
    """The Supervisor's review of a proposal or, if that is empty, of the change beneath it.

    The report's reasons say only what kept the review from finishing; `set_status` judges its findings.
    """
    change = proposal.change if proposal.parts else proposal.whole_change
    job = replace(session.job, change=change, built_on=proposal.origin, local_only=session.local_only)
    part = replace(session.run.part(), budget=budget)
    run_pipeline(Pipeline(job, part, ("model",)))
    review = part.report
    review.reasons = [reason for reason in review.reasons if reason not in _FAILURES]
    session.reviewed_by.update(review.model.split(", ") if review.model else ())
    if review.findings and reviews_local_code(job):
        session.local_only = True  # the findings may quote that code, and later agents read them
    return review


def reviews_local_code(job: Job) -> bool:
    """Whether the reviewer may see `localOnly` files."""
    return bool(job.policy.local_only) and ModelReview.of(job).scope.model_is_local


def set_status(job: Job, proposal: Proposal, report: Report) -> None:
    """Give a proposal's report its status, from the findings, gates and reasons that it holds."""
    decide(replace(job, change=proposal.change), report)
    if "interrupted" in report.reasons:
        report.status = "CANCELED"
    elif _FAILURES.intersection(report.reasons):
        report.status = "FAILED"


def supervise(session: AgentSession, proposal: Proposal) -> tuple[StageResult, Report]:
    """Run the Supervisor's review as a stage of a task."""
    session.record("stage.started", agent=REVIEWER)
    review = review_proposal(session, proposal, session.budget)
    found = [
        f"{finding.severity} {location(finding)} {finding.title}. {finding.detail}"
        for finding in review.findings
    ]
    reason = next(iter(review.reasons), None)
    session.record("stage.finished", agent=REVIEWER, attempts=1, reason=reason)
    return StageResult(agent=REVIEWER, summary="\n".join(found), reason=reason), review


def _with_answers(agent: Agent, feedback: str | None) -> Stop:
    """One attempt, which goes on for as long as a person answers the agent's questions."""
    stop = agent.work(feedback)
    while stop.reason is None and stop.text.startswith(QUESTIONS):
        answer = agent.files.session.answers([stop.text.removeprefix(QUESTIONS).strip()])
        stop = agent.work(answer) if answer else Stop("needs-answers", stop.text)
    return stop


def _feedback(inspection: Inspection, files: AgentFiles) -> str:
    problems = [f"The proposal would be rejected. {violation}" for violation in inspection.violations]
    problems += [
        f"{location(finding)}: {finding.title}. {finding.detail}"
        for finding in inspection.findings
        if finding.rule == "broken-reference" and files.permissions.may_read(finding.path)
    ]
    problems += [
        f"Gate {gate.id} failed. {gate.reason}\n{_output_for_model(gate, files)}"
        for gate in inspection.gates
        if gate.status == "failed"
    ]
    return "\n\n".join(["The harness checked your work, and it is not done.", *problems, "Fix the cause."])
