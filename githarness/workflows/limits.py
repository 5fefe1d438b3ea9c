"""The size past which a change is refused rather than half read."""

from githarness.context.languages import is_lock_file
from githarness.git.change import MAX_FILE_BYTES
from githarness.globs import matches
from githarness.policy.model import POLICY_FILE
from githarness.review.scope import TOO_LARGE
from githarness.text import printable
from githarness.workflows.job import Job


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
