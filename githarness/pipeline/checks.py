"""Running the built-in checks for a job, and caching their results."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

from githarness import __version__
from githarness.checks.registry import CODE_CHECKS, CheckResults
from githarness.checks.secret import check_pushed_secrets, check_secrets, too_large_to_scan
from githarness.file_kinds import is_lock_file
from githarness.findings import Finding
from githarness.git.change import MAX_FILE_BYTES, Change, FileChange
from githarness.git.pushing import Push
from githarness.globs import matches
from githarness.pipeline.decisions import unapproved_edits
from githarness.pipeline.job import Job
from githarness.policy.model import POLICY_FILE
from githarness.report.stored import finding_data, finding_from
from githarness.state.store import Store
from githarness.text import printable
from githarness.tools.visibility import TOO_LARGE


def guarding_checks(job: Job) -> CheckResults:
    """Secrets and protected paths. These run whatever the change's size, and whatever the policy ignores."""
    results, change = secret_checks(job), job.change
    written = (file.new for file in change.files if file.new and not file.keeps_content)
    results.failures |= too_large_to_scan(written, job.policy.ignore)
    results.run("protected-path", partial(_check_protected_paths, job), change.files)
    return results


def secret_checks(job: Job) -> CheckResults:
    """The credentials that the change adds. For a push, the cache remembers that it adds none."""
    results, change = CheckResults(), job.change
    store = Store(change.repository.state_dir, "checks")
    # What a pointer stands for may be downloaded later, so the trees alone do not decide its result.
    is_cached = change.stage == "push" and not any(file.latest.is_pointer for file in change.files)
    key = _key(change, "no secret") if is_cached else None
    if not (key and job.uses_cache and store.get(key)):
        results.run("secret", partial(check_secrets, change), change.files)
        results.findings = naming_cells(change, results.findings)
        if key and not (results.findings or results.failures):
            store.put(key, True)
    return results


def _key(change: Change, question: object) -> str:
    trees = [change.repository.tree(side) for side in (change.base, change.head)]
    # A partial clone may later gain files that the checks could not read.
    inputs = [__version__, trees, question, change.repository.downloads()]
    return sha256(json.dumps(inputs).encode()).hexdigest()


def naming_cells(change: Change, findings: Iterable[Finding]) -> list[Finding]:
    """The findings, with the cell's number in the title of each that is in a notebook."""

    def named(finding: Finding) -> Finding:
        file = change.by_path.get(finding.path)
        notebook = file and file.latest.notebook
        cell = notebook and notebook.cell_at(finding.line)
        return replace(finding, title=f"{finding.title} (cell {cell})") if cell else finding

    return list(map(named, findings))


def _check_protected_paths(job: Job, files: list[FileChange]) -> list[Finding]:
    return [edit.finding for edit in unapproved_edits(job, files)]


def pushed_secret_checks(push: Push, ignored: Sequence[str] = ()) -> CheckResults:
    """Secrets in any commit of the push. A path that fails may be one that the last commit no longer has."""
    results, blobs = CheckResults(), list(push.new_blobs())
    results.run("secret", partial(check_pushed_secrets, push), blobs)
    results.failures |= too_large_to_scan(
        (push.change.version(blob.path, blob.id) for blob in blobs), ignored
    )
    return results


def code_checks(job: Job) -> CheckResults:
    """The checks in `CODE_CHECKS`, on the files that the policy does not ignore."""
    change, ignored = job.change, job.policy.ignore
    key = _key(change, ignored)
    store = Store(change.repository.state_dir, "checks")
    if job.uses_cache and (stored := store.get(key)) is not None:
        return CheckResults(list(map(finding_from, stored)))
    files = [file for file in change.files if not matches(ignored, file.path)]
    results = CheckResults()
    for rule, check in CODE_CHECKS.items():
        results.run(rule, partial(check, change), files)
    # A broken reference is reported where it is used, which may be in an ignored file.
    results.findings = [finding for finding in results.findings if not matches(ignored, finding.path)]
    if not results.failures:
        store.put(key, list(map(finding_data, results.findings)))
    return results


def limit_passed(job: Job) -> str | None:
    """Which limit the change passes, and what to do about it. Pure moves and removals do not count."""
    limits = job.policy.limits
    remedy = f"Split it, or first commit a {POLICY_FILE} that raises the limit or has an `ignore` list."
    files = [
        file
        for file in job.change.files
        if not (matches(job.policy.ignore, file.path) or file.keeps_content or file.only_removes)
    ]
    if len(files) > limits.max_files:
        return f"The change has {len(files):,} files; `limits.maxFiles` is {limits.max_files:,}. {remedy}"
    lines = 0
    for file in files:
        if file.latest.size > MAX_FILE_BYTES and not file.latest.is_binary:
            return (
                f"{printable(file.path)} is {TOO_LARGE}, so it cannot be checked. "
                f"Leave it out, or first commit a {POLICY_FILE} that lists it under `ignore`."
            )
        if not is_lock_file(file.path):
            lines += sum(len(edit.old) + len(edit.new) for edit in file.reviewed_edits)
        if lines > limits.max_lines:
            return f"The change has more changed lines than `limits.maxLines`, {limits.max_lines:,}. {remedy}"
    return None
