"""Which files a model may see, and which are worth its time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from githarness.file_kinds import is_generated, is_lock_file, is_minified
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
        found = self.why_not_sent(file.path) or _unreviewable(file)
        return FileResult(file.path, *found) if found else None

    def why_not_sent(self, path: str) -> tuple[FileState, str] | None:
        if matches(self.policy.ignore, path):
            return "skipped", "ignored by the policy"
        return self.withheld_reason(path) or (("skipped", "lock file") if is_lock_file(path) else None)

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


def _unreviewable(file: FileChange) -> tuple[FileState, str] | None:
    version = file.latest
    if version.is_submodule:
        return "skipped", "submodule"
    if version.is_binary:
        return "skipped", "binary file"
    if file.old and file.new and file.old.id == file.new.id:
        return "checked", "content unchanged"
    if not version.is_text:
        return ("failed", TOO_LARGE) if file.new else ("skipped", f"deleted, and {TOO_LARGE}")
    if not file.new and version.size > MOST_CHANGED_CHARACTERS:
        return "skipped", "deleted, and larger than 1 MB"
    # Judged on both versions, so that a change cannot hide a file from review by dressing it up.
    if is_minified(version.path, version.data) and (
        file.old is None or is_minified(file.old.path, file.old.data)
    ):
        return "skipped", "minified code"
    if file.old and file.old.is_text and is_generated(file.old.data) and is_generated(version.data):
        return "skipped", "generated code"
    return None if file.edits else ("checked", "empty file")
