"""One agent's stage. It has succeeded when the harness finds the checks passing, whatever the model says."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from githarness.agents.desk import Desk
from githarness.agents.loop import QUESTIONS, Agent
from githarness.agents.permissions import Permissions
from githarness.agents.proposal import Proposal
from githarness.agents.router import ESCALATED
from githarness.checks.secret import check_secrets
from githarness.findings import Finding
from githarness.gates.confined import run_gate_confined
from githarness.policy.model import Gate
from githarness.report.model import GateResult, StageResult
from githarness.report.wording import location, some_of
from githarness.workflows.checks import code_checks
from githarness.workflows.gates import is_called_for, record_gate
from githarness.workflows.job import Job


@dataclass
class Inspection:
    violations: list[str] = field(default_factory=list)  # any of these gets the proposal rejected
    findings: list[Finding] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)

    @property
    def reason(self) -> str | None:
        statuses = {gate.status for gate in self.gates}
        if self.violations:
            return "proposal-rejected"
        if "failed" in statuses or self.findings:
            return "gate-failed" if "failed" in statuses else "check-failed"
        return "gate-blocked" if "blocked" in statuses else None


def violations_of(job: Job, proposal: Proposal, permissions: Permissions) -> Inspection:
    change, limits = proposal.change, job.settings.permissions
    refused = [path for file in change.files for path in file.paths if permissions.why_unwritable(path)]
    found = [f"It changes files that an agent may not: {some_of(refused)}."] if refused else []
    links = [file.path for file in change.files if file.new and file.new.mode == "120000"]
    found += [f"It adds symbolic links: {some_of(links)}."] * bool(links)
    lines = sum(len(edit.old) + len(edit.new) for file in change.files for edit in file.edits)
    for size, most, key in (
        (len(change.files), limits.max_files, "files"),
        (lines, limits.max_lines, "lines"),
    ):
        found += [f"It changes {size:,} {key}; `permissions.max_{key}` is {most:,}."] * (size > most)
    findings = [*check_secrets(change), *code_checks(replace(job, change=change))]
    found += [f"{location(each)}: {each.title}." for each in findings if each.rule != "broken-reference"]
    return Inspection(found, findings)


def inspect(job: Job, desk: Desk, gates: Sequence[Gate]) -> Inspection:
    inspection = violations_of(job, desk.proposal, desk.permissions)
    if not inspection.violations:
        judged = replace(job, change=desk.proposal.between(desk.proposal.origin.base, desk.proposal.tree))
        inspection.gates = [run_gate(gate, desk) for gate in gates if is_called_for(gate, judged)]
    return inspection


def run_gate(gate: Gate, desk: Desk) -> GateResult:
    """Gates run what a model wrote, so they are confined like its commands."""
    bench, proposal = desk.bench, desk.proposal
    bench.person.tell(desk.persona.name, f"gate {gate.id}")
    if not bench.may_run(f"{shlex.join(gate.run)} on the proposal"):
        return GateResult(
            id=gate.id,
            status="blocked",
            attempts=0,
            reason="It runs the proposal's code, which needs a sandbox or a person's approval.",
        )
    timed = gate.model_copy(
        update={"timeout_ms": max(1, min(gate.timeout_ms, int(bench.budget.seconds_left * 1000)))}
    )
    tree = proposal.tree_without(desk.permissions.hidden_from_gates)
    result = run_gate_confined(
        proposal.repository, tree, timed, sandbox=bench.sandbox, key_variables=bench.key_variables
    )
    result = replace(result, required=True)
    record_gate(bench.record, result)
    return result


def output_for_model(gate: GateResult, desk: Desk) -> str:
    """Tests can print any file that they can open."""
    permissions = desk.permissions
    if any(
        permissions.scope.confined(path)
        and not permissions.hidden_from_gates(path)
        and permissions.hidden_from_commands(path)
        for path in desk.proposal.files
    ):
        return "Its output is withheld, since it may show code that you may not see."
    return gate.output[-6000:]


def carry_out(agent: Agent, check: Callable[[], Inspection], attempts: int) -> tuple[StageResult, Inspection]:
    desk, bench, name = agent.desk, agent.desk.bench, agent.desk.persona.name
    bench.record("stage.started", agent=name, mode=agent.mode)
    inspection, feedback, attempt, failures = Inspection(), None, 0, 0
    while True:
        attempt += 1
        ending = agent.work(feedback)
        reason = None if ending.reason == "answered" else ending.reason
        if not reason and ending.text.startswith(QUESTIONS):
            with bench.budget.paused():
                feedback = bench.person.answers([ending.text.removeprefix(QUESTIONS).strip()])
            if feedback:
                continue
            reason = "needs-answers"
        if reason or not desk.persona.writes:
            break
        inspection = check()
        reason, failures = inspection.reason, failures + 1
        if reason in (None, "gate-blocked"):
            break
        feedback = _feedback(inspection, desk)
        if failures >= attempts:
            with bench.budget.paused():
                advice = bench.person.answers(
                    [f"The checks still fail after {failures} attempts. What should {name} try?"]
                )
            if not advice:
                break
            feedback += f"\n\nThe person you work for says: {advice}"
        elif failures == 2:
            agent.role, agent.mode = "scaffold", ESCALATED[agent.mode]
            bench.record("stage.escalated", agent=name, mode=agent.mode)
    detail = None if ending.reason == "answered" else ending.text
    bench.record("stage.finished", agent=name, attempts=attempt, reason=reason)
    return StageResult(
        agent=name, summary=agent.last_words, attempts=attempt, reason=reason, detail=detail
    ), inspection


def _feedback(inspection: Inspection, desk: Desk) -> str:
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
