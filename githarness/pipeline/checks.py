"""The built-in checks, which need no model."""

import json
from dataclasses import asdict
from hashlib import sha256
from typing import Any

from githarness import __version__
from githarness.checks.broken_reference import check_broken_references
from githarness.checks.registry import CheckResults
from githarness.checks.secret import check_secrets
from githarness.checks.weakened_ci import check_weakened_ci
from githarness.checks.weakened_test import check_weakened_tests
from githarness.file_kinds import is_lock_file
from githarness.findings import Excerpt, Finding
from githarness.git.change import MAX_FILE_BYTES
from githarness.globs import matches
from githarness.pipeline.decisions import unapproved_edits
from githarness.pipeline.job import Job
from githarness.policy.model import POLICY_FILE
from githarness.state.store import Store
from githarness.text import printable
from githarness.tools.visibility import TOO_LARGE


def guarding_checks(job: Job) -> CheckResults:
    """These run whatever the change's size, and whatever the policy ignores."""
    return CheckResults([*check_secrets(job.change), *(edit.finding for edit in unapproved_edits(job))])


def code_checks(job: Job) -> CheckResults:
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
        return CheckResults(list(map(_restored, stored)))
    files = [file for file in change.files if not matches(ignored, file.path)]
    found = (
        each
        for check in (check_weakened_tests, check_weakened_ci, check_broken_references)
        for each in check(change, files)
    )
    findings = [each for each in found if each.rule != "broken-reference" or not matches(ignored, each.path)]
    store.put(key, list(map(_stored, findings)))
    return CheckResults(findings)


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


def limit_passed(job: Job) -> str | None:
    """Which limit the change passes, and what to do about it."""
    limits = job.policy.limits
    remedy = f"Split it, or first commit a {POLICY_FILE} that raises the limit or has an `ignore` list."
    files = [file for file in job.change.files if not matches(job.policy.ignore, file.path)]
    if len(files) > limits.max_files:
        return f"The change has {len(files):,} files; `limits.maxFiles` is {limits.max_files:,}. {remedy}"
    lines = 0
    for file in files:
        new = file.new
        if (
            new
            and new.size > MAX_FILE_BYTES
            and not new.is_binary
            and not (file.old and file.old.id == new.id)
        ):
            return (
                f"{printable(file.path)} is {TOO_LARGE}, so it cannot be checked. "
                f"Leave it out, or first commit a {POLICY_FILE} that lists it under `ignore`."
            )
        lines += 0 if is_lock_file(file.path) else sum(len(edit.old) + len(edit.new) for edit in file.edits)
        if lines > limits.max_lines:
            return f"The change has more changed lines than `limits.maxLines`, {limits.max_lines:,}. {remedy}"
    return None
