"""Which files a model may see, and which are worth its time."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate

from githarness.file_kinds import is_generated, is_lock_file, is_media, is_minified, may_be_code
from githarness.git.change import MAX_FILE_BYTES, Change, FileChange
from githarness.globs import matches
from githarness.policy.model import Policy
from githarness.report.model import FileResult, FileState
from githarness.secrets import is_secret_file
from githarness.settings import Settings

MOST_CHANGED_CHARACTERS = 1_000_000  # in one file
EXCLUDED = "excluded by context.always_exclude"
TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 20} MiB"


@dataclass(frozen=True)
class Visibility:
    settings: Settings
    policy: Policy
    model_is_local: bool = False
    earlier_names: Mapping[str, str] = field(default_factory=dict, compare=False)

    def across(self, change: Change) -> "Visibility":
        """A file that the change moves stays as confined as it was, since its content came from there."""
        moved = {file.path: file.paths[-1] for file in change.files if len(file.paths) > 1}
        return replace(self, earlier_names={**moved, **self.earlier_names})

    def is_local_only(self, path: str) -> bool:
        return any(matches(self.policy.local_only, name) for name in self._names(path))

    def may_send(self, path: str) -> bool:
        """Whether a model may see this file, changed or not."""
        return self.why_not_sent(path) is None

    def left_out(self, file: FileChange) -> FileResult | None:
        """Why the model will not review this file, or None if it will."""
        is_required = self.policy.review.require_model
        found = self.why_not_sent(file.path) or _unreadable(file, is_required)
        if not found and not is_required:
            found = _not_worth_reading(file, self.policy)
        return FileResult(file.path, *found) if found else None

    def why_not_sent(self, path: str) -> tuple[FileState, str] | None:
        if matches(self.policy.ignore, path):
            return "skipped", "ignored by the policy"
        is_skipped = is_lock_file(path) and not self.policy.review.require_model
        return self.withheld_reason(path) or (("skipped", "lock file") if is_skipped else None)

    def withheld_reason(self, path: str) -> tuple[FileState, str] | None:
        """Why this file must not reach the model, as opposed to being not worth its time."""
        names = self._names(path)
        if any(map(is_secret_file, names)):
            return "checked", "may hold credentials, so it is never sent"
        if any(matches(self.settings.context.always_exclude, name) for name in names):
            return "skipped", EXCLUDED
        if not self.model_is_local and self.is_local_only(path):
            return "checked", "localOnly, and there is no local model"
        return None

    def _names(self, path: str) -> set[str]:
        return {path, self.earlier_names.get(path, path)}


def _unreadable(file: FileChange, is_required: bool) -> tuple[FileState, str] | None:
    """Why there is nothing that a model could read. That fails if a review is required and it may be code."""
    version = file.latest
    if version.is_submodule:
        kind, is_harmless = "submodule", False
    elif version.is_binary:
        kind, is_harmless = "binary file", not (is_required and may_be_code(file.path, version.start))
    elif version.is_pointer:
        kind, is_harmless = "pointer to content outside git", is_media(file.path)
    elif file.keeps_content:
        return "checked", "content unchanged"
    elif not version.is_text:
        return ("failed", TOO_LARGE) if file.new else ("skipped", f"deleted, and {TOO_LARGE}")
    elif not file.new and version.size > MOST_CHANGED_CHARACTERS and not version.notebook:
        return "skipped", "deleted, and larger than 1 MB"
    elif file.reviewed_edits:
        return None
    elif file.edits:
        return "checked", "no cell's source changed"
    else:
        return "checked", "text unchanged" if file.old and file.new else "empty file"
    if is_required and file.new and not file.keeps_content and not is_harmless:
        return "failed", f"No model can read a {kind}. To accept that, list it under `ignore` in the policy."
    return "skipped", kind


def _not_worth_reading(file: FileChange, policy: Policy) -> tuple[FileState, str] | None:
    version = file.latest
    # Judged on both versions, so that a change cannot hide a file from review by dressing it up.
    if is_minified(version.path, version.utf8) and (
        file.old is None or is_minified(file.old.path, file.old.utf8)
    ):
        return "skipped", "minified code"
    if file.old and file.old.is_text and is_generated(file.old.utf8) and is_generated(version.utf8):
        return "skipped", "generated code"
    limits = policy.limits
    if file.only_removes and file in _excess_removals(
        file.change, tuple(policy.ignore), limits.max_files, limits.max_lines
    ):
        return "skipped", "removed, with more than `limits` lets a model review"
    return None


@lru_cache(maxsize=1)
def _excess_removals(change: Change, ignored: tuple[str, ...], files: int, lines: int) -> set[FileChange]:
    """Removals stop no change, so the limits instead bound how many are reviewed. The smallest come first."""
    sizes = {
        file: sum(len(edit.old) for edit in file.reviewed_edits)
        for file in change.files
        if file.only_removes and not matches(ignored, file.path)
    }
    ordered = sorted(sizes, key=sizes.__getitem__)
    fitting = bisect_right(list(accumulate(sizes[file] for file in ordered)), lines)
    return set(ordered[min(fitting, files) :])
