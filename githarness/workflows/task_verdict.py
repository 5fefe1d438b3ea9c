"""The report on a task: its verdict, and what to do next. It is built afresh from the state each time."""

from githarness.report.model import FileResult, ProposalView, Report
from githarness.workflows.job import Job
from githarness.workflows.task_state import TaskState
from githarness.workflows.verdict import decide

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
