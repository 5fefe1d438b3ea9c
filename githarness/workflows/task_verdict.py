"""The verdict on a task, and what to do next."""

from collections.abc import Sequence

from githarness.report.model import Report
from githarness.workflows.job import Job
from githarness.workflows.verdict import decide

_BEFORE_STAGES = {
    "checkpoint",
    "needs-answers",
    "model-missing",
    "model-failed",
    "model-unreachable",
    "deadline",
    "budget-spent",
}
_FAILURES = {"proposal-rejected", "check-failed", "gate-failed"}
_ADVICE = {
    "max-steps": "Raise `permissions.max_iterations`, or go on",
    "budget-spent": "Raise the limit under `[cost]`, then go on",
    "deadline": "Raise the time limit, or go on",
    "gate-blocked": "Make the gate runnable, then go on",
    "checkpoint": "Go on",
}


def conclude(job: Job, report: Report, violations: Sequence[str]) -> None:
    """May be called again as the work goes on."""
    last = report.stages[-1] if report.stages else None
    report.reasons = [
        each for each in report.reasons if each in _BEFORE_STAGES and (not last or each == "checkpoint")
    ]
    report.reasons += [last.reason] if last and last.reason else []
    report.reasons += ["proposal-rejected"] * bool(violations)
    decide(job, report)
    if _FAILURES.intersection(report.reasons):
        report.status = "FAILED"
    if last:
        report.notes = [f"The proposal is rejected. {each}" for each in violations] + [
            each for each in report.notes if each.startswith("Your files")
        ]
        if report.status == "SUCCEEDED" and report.proposal and not report.gates:
            report.notes.append("No gate ran on this proposal: only the built-in checks vouch for it.")
    if report.proposal and violations:
        report.proposal.state = "rejected"
    report.next_step = None
    if last and report.status != "SUCCEEDED":
        advice = next((_ADVICE[each] for each in report.reasons if each in _ADVICE), None)
        resume = f"githarness {'pipeline' if len({each.agent for each in report.stages}) > 1 or 'checkpoint' in report.reasons else 'run'} --resume {report.run_id}"
        report.next_step = (
            f"{advice}: {resume}" if advice else f'Say what to do differently: {resume} --feedback "…"'
        )
