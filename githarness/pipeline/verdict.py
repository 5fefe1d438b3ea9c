"""The verdict. Code gives it, from the evidence in the report."""

from githarness.findings import RANK, Finding
from githarness.pipeline.job import Job
from githarness.report.model import EXIT_CODES, Report

MODEL_INCOMPLETE = {"model-failed", "model-unreachable", "deadline", "budget-spent"}


def decide(job: Job, report: Report) -> None:
    """Set the status. Until now `reasons` holds only what kept the run from deciding."""
    report.findings.sort(key=lambda finding: (-RANK[finding.severity], finding.path, finding.line))
    failing = [finding for finding in report.findings if fails(job, finding)]
    gates = {gate.status for gate in report.gates if gate.required}
    failures = [f"{finding.severity}-finding" for finding in failing]
    failures += ["secret" for finding in failing if finding.rule == "secret"]
    failures += ["gate-failed"] * ("failed" in gates)
    report.reasons += ["gate-blocked"] * ("blocked" in gates)
    report.reasons += ["approval-needed" for finding in report.findings if finding.needs_approval]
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
