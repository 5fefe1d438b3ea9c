"""The verdict. Code gives it, from the evidence in the report."""

from dataclasses import replace
from typing import get_args

from githarness.findings import RANK, Finding, Severity
from githarness.pipeline.job import Job
from githarness.report.model import EXIT_CODES, ModelReason, Reason, Report

MODEL_INCOMPLETE = set(get_args(ModelReason))
_REASONS: dict[Severity, Reason] = {
    "critical": "critical-finding",
    "major": "major-finding",
    "minor": "minor-finding",
}


def decide(job: Job, report: Report) -> None:
    """Set the status. Until now `reasons` holds only what kept the run from deciding."""
    _join_repeats_of_checks(job, report)
    report.findings.sort(key=lambda finding: (-RANK[finding.severity], finding.path, finding.line))
    failing = [finding for finding in report.findings if fails(job, finding)]
    gates = {gate.status for gate in report.gates if gate.required}
    failures = [_REASONS[finding.severity] for finding in failing]
    if any(finding.rule == "secret" for finding in failing):
        failures.append("secret")
    if "failed" in gates:
        failures.append("gate-failed")
    if "blocked" in gates:
        report.reasons.append("gate-blocked")
    if report.awaits_approval:
        report.reasons.append("approval-needed")
    report.status = "FAILED" if failures else "BLOCKED" if report.reasons else "SUCCEEDED"
    report.reasons = list(dict.fromkeys(failures + report.reasons))
    if job.fail_on and job.threshold != job.fail_on:
        report.notes.append(
            f"`--fail-on {job.fail_on}` cannot loosen the policy, which blocks on {job.threshold}."
        )


def fails(job: Job, finding: Finding) -> bool:
    if finding.needs_approval or finding.evidence == "unverified":
        return False
    if finding.rule in job.policy.review.approval_for:  # these only warn locally, unless a flag asks for more
        return job.fail_on is not None and finding.reaches(job.fail_on)
    return finding.rule == "secret" or finding.reaches(job.threshold)


def hook_exit_code(report: Report, require_model: bool) -> int:
    """A provider's bad day does not stop people working, unless the policy says that it must."""
    if report.status == "BLOCKED" and not require_model and MODEL_INCOMPLETE.issuperset(report.reasons):
        return 0
    return EXIT_CODES[report.status]


def _join_repeats_of_checks(job: Job, report: Report) -> None:
    """Show a model's finding within a check's finding on the same lines, where the verdict is the same for it."""
    for finding in [each for each in report.findings if each.rule == "model"]:
        for index, checked in enumerate(report.findings):
            if (
                checked.rule in ("weakened-test", "weakened-ci", "broken-reference")
                and checked.overlaps(finding)
                and checked.reaches(finding.severity)
                and (fails(job, checked) or not fails(job, finding))
            ):
                detail = f"{checked.detail} The model adds: {finding.title}. {finding.detail}"
                report.findings[index] = replace(checked, detail=detail)
                report.findings.remove(finding)
                report.drop("repeated")
                break
