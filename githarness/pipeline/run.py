"""Reviewing a change. Hooks, the command line and every other interface call this."""

from githarness.file_kinds import is_prose
from githarness.findings import Finding
from githarness.pipeline.checks import code_checks, guarding_checks, limit_passed
from githarness.pipeline.decisions import apply_decisions
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.record import Progress, Run, running, silent
from githarness.pipeline.verdict import decide
from githarness.report.model import FileResult, Report
from githarness.review.cache import LocalCache, ReviewCache


def review_change(
    job: Job,
    *,
    command: str = "review",
    model_off_by: str | None = None,
    approved: bool = False,
    prove: bool = False,
    progress: Progress = silent,
) -> Report:
    with running(job.change, command, progress) as run:
        if run_checks(job, run):
            run_model(job, run, LocalCache(job.change, read=job.uses_cache), model_off_by, approved=approved)
        apply_decisions(job, run.report, approves=lambda _: approved, dismissed={})
        decide(job, run.report)
        run.report.notes += how_to_approve(job, run.report)
        if prove and (findings := provable(run.report)):
            from githarness.agents.after_review import run_agents

            run_agents(job, run, {}, findings)
    return run.report


def run_checks(job: Job, run: Run) -> bool:
    """Run the built-in checks. False if the change is too large to go on with."""
    report, files = run.report, job.change.files
    report.files = [FileResult(file.path, "failed", "The run ended first.") for file in files]
    with run.checking():
        report.findings += guarding_checks(job).findings
        limit = limit_passed(job)
        report.findings += [] if limit else code_checks(job).findings
    if limit:
        report.reasons.append("limit-passed")
        report.notes.append(limit)
        report.files = [FileResult(file.path, "failed", "The change is too large.") for file in files]
        return False
    run.record("checks.finished", files=len(files), findings=len(report.findings))
    return True


def run_model(job: Job, run: Run, memory: ReviewCache, off_by: str | None, *, approved: bool) -> None:
    if job.loaded_policy.source == "repair" and not approved and _awaits_approval(run.report):
        off_by = (
            "the unapproved repair of the policy"  # the broken one may have kept paths from hosted models
        )
    ModelReview.of(job, off_by).run(run, memory)


def provable(report: Report) -> list[Finding]:
    in_code = (each for each in report.findings if not is_prose(each.path))
    return [each for each in in_code if each.evidence == "confirmed" and each.reaches("major")]


def _awaits_approval(report: Report) -> bool:
    return any(finding.needs_approval for finding in report.findings)


def how_to_approve(job: Job, report: Report) -> list[str]:
    if not _awaits_approval(report):
        return []
    if job.change.stage == "pr":
        return ["This needs a person's approval. Once the code host has one, run again with `--approved`."]
    return ["This needs a person's approval: they can run `githarness approve` at a terminal."]
