"""Reviewing a change. Hooks, the command line and every other interface call this."""

import os
import time

from githarness.checks.secret import check_secrets
from githarness.report.model import FileResult, Report
from githarness.workflows.job import Job
from githarness.workflows.limits import limit_passed
from githarness.workflows.model_pass import ModelPass, Progress
from githarness.workflows.verdict import decide


def review_change(
    job: Job, *, model_off_by: str | None = None, progress: Progress = lambda *_: None
) -> Report:
    started = time.monotonic()
    report = Report(run_id=f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}")
    model_pass = ModelPass.of(job, model_off_by)
    report.findings += check_secrets(job.change)
    if limit := limit_passed(job):
        report.reasons.append("limit-passed")
        report.notes.append(limit)
        report.files = [
            FileResult(file.path, "failed", "The change is too large.") for file in job.change.files
        ]
    else:
        model_pass.run(report, progress)
    if job.fail_on and job.threshold != job.fail_on:
        report.notes.append(
            f"`--fail-on {job.fail_on}` cannot loosen the policy, which blocks on {job.threshold}."
        )
    decide(report, job.threshold)
    report.seconds = time.monotonic() - started
    return report
