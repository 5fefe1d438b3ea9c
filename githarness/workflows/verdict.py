"""The verdict. Code gives it, from the evidence in the report."""

from githarness.findings import RANK, Threshold
from githarness.report.model import EXIT_CODES, Report

_MODEL_INCOMPLETE = {"model-failed", "model-unreachable", "deadline", "budget-spent"}


def decide(report: Report, threshold: Threshold) -> None:
    """Set the status. Until now `reasons` holds only what kept the run from deciding."""
    report.findings.sort(key=lambda finding: (-RANK[finding.severity], finding.path, finding.line))
    failures = [
        f"{finding.severity}-finding"
        for finding in report.findings
        if finding.rule == "secret" or (finding.reaches(threshold) and finding.evidence != "unverified")
    ]
    failures += ["secret" for finding in report.findings if finding.rule == "secret"]
    report.status = "FAILED" if failures else "BLOCKED" if report.reasons else "SUCCEEDED"
    report.reasons = list(dict.fromkeys(failures + report.reasons))


def hook_exit_code(report: Report, require_model: bool) -> int:
    """A provider's bad day does not stop people working, unless the policy says that it must."""
    if report.status == "BLOCKED" and not require_model and _MODEL_INCOMPLETE.issuperset(report.reasons):
        return 0
    return EXIT_CODES[report.status]
