"""The built-in checks, which need no model."""

from githarness.checks.broken_reference import check_broken_references
from githarness.checks.secret import check_secrets
from githarness.checks.weakened_ci import check_weakened_ci
from githarness.checks.weakened_test import check_weakened_tests
from githarness.findings import Finding
from githarness.globs import matches
from githarness.workflows.job import Job
from githarness.workflows.judgement import unapproved_edits


def guarding_checks(job: Job) -> list[Finding]:
    """These run whatever the change's size, and whatever the policy ignores."""
    return [*check_secrets(job.change), *(edit.finding for edit in unapproved_edits(job))]


def code_checks(job: Job) -> list[Finding]:
    files = [file for file in job.change.files if not matches(job.policy.ignore, file.path)]
    return [
        *check_weakened_tests(job.change, files),
        *check_weakened_ci(job.change, files),
        *(
            each
            for each in check_broken_references(job.change, files)
            if not matches(job.policy.ignore, each.path)
        ),
    ]
