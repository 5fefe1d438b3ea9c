"""`protected-path`: an edit to the files that decide how changes are judged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from githarness.errors import UsageError
from githarness.findings import Finding, finding_id
from githarness.git.change import FileChange, FileVersion
from githarness.git.remotes import Remote
from githarness.git.repository import TreeEntry
from githarness.globs import matches
from githarness.policy.comparison import loosenings
from githarness.policy.loading import LoadedPolicy, parse_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.secrets import mask
from githarness.settings import SETTINGS_FILES, parse_repository_settings
from githarness.text import shorten

ABSENT = "absent"


@dataclass(frozen=True)
class ProtectedEdit:
    """One protected path and what becomes of it. A rename is two: a deletion and an addition."""

    file: FileChange
    path: str

    @property
    def old(self) -> FileVersion | None:
        return self.file.old if self.file.old and self.file.old.path == self.path else None

    @property
    def new(self) -> FileVersion | None:
        return self.file.new if self.file.new and self.file.new.path == self.path else None

    @property
    def content(self) -> str:
        """What an approval is bound to."""
        return identity(self.new)

    @property
    def replaced(self) -> str:
        return identity(self.old)

    @cached_property
    def problem(self) -> str | None:
        """Why the new content would stop githarness from running."""
        try:
            self._effects()
        except UsageError as error:
            return str(error)
        return None

    @property
    def finding(self) -> Finding:
        if self.old and self.new:
            action = "edited"
        elif len(self.file.paths) > 1:
            action = f"renamed from {self.file.paths[1]} to {self.file.path}"
        else:
            action = "added" if self.new else "deleted"
        line = self.file.edits[0].new.start if self.new and self.file.edits else 1
        line = max(1, min(line, self.new.line_count if self.new else 1))
        return Finding(
            id=finding_id("protected-path", self.path, self.content),
            rule="protected-path",
            severity="critical" if self.problem else "major",
            path=self.path,
            line=line,
            end_line=line,
            title=f"Protected file {action}{', and now broken' if self.problem else ''}",
            detail=shorten(mask(self.problem or self._effects()), 4000),
            needs_approval=True,
        )

    def _effects(self) -> str:
        if self.path == POLICY_FILE:
            new = parse_policy(self.new.data) if self.new else Policy.model_construct()
            try:
                old = parse_policy(self.old.data) if self.old else Policy.model_construct()
            except UsageError:
                return "It replaces a broken policy, so the two cannot be compared. Read it in full."
            loosened = loosenings(old, new)
            return (
                f"This loosens the policy: {'; '.join(loosened)}."
                if loosened
                else "Nothing in the policy is loosened."
            )
        if self.path in SETTINGS_FILES:
            after = parse_repository_settings(self.new.data, self.path) if self.new else {}
            try:
                before = parse_repository_settings(self.old.data, self.path) if self.old else {}
            except UsageError:
                before = {}
            keys = [key for key in before | after if before.get(key) != after.get(key)]
            changes = (f"`{key}` {before.get(key, 'unset')} to {after.get(key, 'unset')}" for key in keys)
            return f"This changes settings: {'; '.join(changes)}." if keys else "No setting changes."
        return "This file has a say in how changes are judged."


def protected_edits(
    files: Sequence[FileChange], loaded_policy: LoadedPolicy, prompt_folders: set[str]
) -> Iterator[ProtectedEdit]:
    for file in files:
        for path in file.paths:
            edit = ProtectedEdit(file, path)
            if is_protected(path, loaded_policy.policy, prompt_folders) and not _is_exempt(
                edit, loaded_policy
            ):
                yield edit


def is_protected(path: str, policy: Policy, prompt_folders: set[str]) -> bool:
    folded = path.casefold()  # on macOS and Windows, another spelling is the same file
    if folded in (POLICY_FILE, *SETTINGS_FILES) or matches(policy.protected_paths, path):
        return True
    folder = folded.rpartition("/")[0] or "."
    return any(
        # The second case is the folder itself, or one above it, as a symlink or a submodule.
        (folder == prompts and folded.endswith((".md", "/personas.toml")))
        or f"{prompts}/".startswith(f"{folded}/")
        for prompts in map(str.casefold, prompt_folders)
    )


def _is_exempt(edit: ProtectedEdit, loaded_policy: LoadedPolicy) -> bool:
    change = edit.file.change
    if loaded_policy.source == "set-up" and edit.old is None:
        hides_code = any(matches(loaded_policy.policy.local_only, file.path) for file in change.files)
        return not (edit.path == POLICY_FILE and change.stage == "pr" and hides_code)
    if loaded_policy.source == "set-up" and matches(loaded_policy.policy.protected_paths, edit.path):
        return edit.path not in SETTINGS_FILES
    # Content that is on the target branch was approved on its way there.
    target = Remote(change.repository, "origin").default_tip if change.stage == "commit" else change.trusted
    there = change.version_in(target, edit.path)
    if edit.new and edit.old and edit.new.id == edit.old.id:
        return False  # only its mode changes
    return (
        there.id == edit.new.id if there and edit.new else not (there or edit.new or change.stage == "commit")
    )


def identity(version: FileVersion | TreeEntry | None) -> str:
    return f"{version.mode}:{version.id}" if version else ABSENT
