"""The built-in checks, which need no model."""

import json
from dataclasses import asdict
from hashlib import sha256
from typing import Any

from githarness import __version__
from githarness.checks.broken_reference import check_broken_references
from githarness.checks.secret import check_secrets
from githarness.checks.weakened_ci import check_weakened_ci
from githarness.checks.weakened_test import check_weakened_tests
from githarness.findings import Excerpt, Finding
from githarness.globs import matches
from githarness.state.store import Store
from githarness.workflows.job import Job
from githarness.workflows.judgement import unapproved_edits


def guarding_checks(job: Job) -> list[Finding]:
    """These run whatever the change's size, and whatever the policy ignores."""
    return [*check_secrets(job.change), *(edit.finding for edit in unapproved_edits(job))]


def code_checks(job: Job) -> list[Finding]:
    """Their result depends on the two trees alone, so it is kept."""
    change, ignored = job.change, job.policy.ignore
    trees = [
        found and found.id
        for found in (change.repository.info(f"{each}^{{tree}}") for each in (change.base, change.head))
    ]
    store, key = (
        Store(change.repository.state_dir, "checks"),
        sha256(json.dumps([__version__, trees, ignored]).encode()).hexdigest(),
    )
    if job.uses_cache and (stored := store.get(key)) is not None:
        return list(map(_restored, stored))
    files = [file for file in change.files if not matches(ignored, file.path)]
    found = (
        each
        for check in (check_weakened_tests, check_weakened_ci, check_broken_references)
        for each in check(change, files)
    )
    findings = [each for each in found if each.rule != "broken-reference" or not matches(ignored, each.path)]
    store.put(key, list(map(_stored, findings)))
    return findings


def _stored(finding: Finding) -> dict[str, Any]:
    fields = asdict(finding)
    if finding.excerpt:
        fields["excerpt"]["marked"] = (finding.excerpt.marked.start, finding.excerpt.marked.stop)
    return fields


def _restored(fields: dict[str, Any]) -> Finding:
    if excerpt := fields["excerpt"]:
        fields["excerpt"] = Excerpt(
            excerpt["first_line"], tuple(excerpt["lines"]), range(*excerpt["marked"]), excerpt["removed"]
        )
    return Finding(**fields)
