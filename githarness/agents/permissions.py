"""What an agent may read, write and run. Paths are resolved in the proposal's tree, never on disk."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import dirname, join, normpath
from typing import Literal

from githarness.agents.commands import ALWAYS_BLOCKED, blocking_rule
from githarness.checks.protected_path import is_protected
from githarness.file_kinds import is_sample
from githarness.globs import matches
from githarness.prompt_library import library_in_repository
from githarness.secrets import is_secret_file
from githarness.settings import SETTINGS_FILES, Settings, load_settings
from githarness.tools.reader import Refused
from githarness.tools.visibility import Visibility

_CI_FILES = (
    *("/.github/workflows/", "/.github/actions/", "/.circleci/", "/.buildkite/", "/.ci/", "/.gitlab/"),
    *(".gitlab-ci.yml", ".travis.yml", "azure-pipelines*.y*ml", "bitbucket-pipelines.yml", "jenkinsfile*"),
    *(".drone.yml", ".pre-commit-config.y*ml", "*lefthook*.y*ml", "/.husky/", "/.githooks/"),
    *(".gitmodules", "codeowners"),
)


@dataclass(frozen=True)
class AgentPermissions:
    root: Path
    scope: Visibility
    task_allows: Callable[[str], bool]  # where this task may write
    gate_files: frozenset[str] = frozenset()

    @cached_property
    def allowed_paths(self) -> list[list[str]]:
        """A path must lie within each of these lists."""
        return _lists(self.scope.settings, "allowed_paths")

    def why_unreadable(self, path: str) -> str | None:
        if _is_git(path):
            return "git's own files are off limits"
        if not all(within(each, path, self.root) for each in self.allowed_paths):
            return "it is outside `permissions.allowed_paths`"
        withheld = self.scope.withheld_reason(path)
        return withheld[1] if withheld else None

    def may_read(self, path: str) -> bool:
        return self.why_unreadable(path) is None

    def is_guarded(self, path: str) -> bool:
        """A proposal that touches one of these is rejected, whatever made the change."""
        plain = "/".join(part.rstrip(". ") or part for part in path.split("/"))  # as Windows reads it
        folders = set(filter(None, [library_in_repository(self.scope.settings)]))
        return (
            _is_git(path)
            or is_secret_file(plain)
            or matches(_CI_FILES, plain.lower())
            or plain.lower() in self.gate_files
            or is_protected(plain, self.scope.policy, folders)
        )

    def why_unwritable(self, path: str) -> str | None:
        if self.is_guarded(path):
            return (
                "secrets, git's files, the policy, settings, CI files and what a gate runs "
                "are never changed by an agent"
            )
        return self.why_unreadable(path) or (
            None if self.task_allows(path) else "it is outside this task's allowed paths"
        )

    def hidden_from_commands(self, path: str) -> bool:
        """A test's own key is there for the tests, unless its whole folder is out of bounds."""
        return not self.may_read(join(dirname(path), "any") if _is_test_key(path) else path)

    def hidden_from_gates(self, path: str) -> bool:
        return is_secret_file(path) and not _is_test_key(path)

    def check_command(self, arguments: Sequence[str]) -> None:
        rules = [*ALWAYS_BLOCKED, *with_users_own(self.scope.settings, "blocked_commands")]
        if rule := blocking_rule(arguments, rules):
            raise Refused(f"`{rule}` is a blocked command.")


def with_users_own(settings: Settings, key: Literal["blocked_commands", "require_approval"]) -> list[str]:
    """A repository's settings can add to these lists; only the user can take from them."""
    return [each for listed in _lists(settings, key) for each in listed]


def _lists(settings: Settings, key: str) -> list[list[str]]:
    is_repositorys = settings.origin(f"permissions.{key}") in SETTINGS_FILES
    sources = [settings, load_settings(lambda _: None)] if is_repositorys else [settings]
    return [getattr(each.permissions, key) for each in sources]


def within(allowed: Sequence[str], path: str, root: Path) -> bool:
    """Whether a path lies under one of these folders or patterns, which all start at the root."""
    entries = [
        Path(each).relative_to(root).as_posix() if Path(each).is_relative_to(root) else each
        for each in allowed
    ]
    cleaned = [normpath(each.replace("\\", "/")) for each in entries]
    if "." in cleaned or any(f"{path}/".startswith(f"{each}/") for each in cleaned):
        return True
    return matches([f"/{each}" for each in cleaned if not each.startswith("/")], path)


def _is_git(path: str) -> bool:
    return any(re.fullmatch(r"(\.git|git~\d)[. ]*(:.*)?", part) for part in path.lower().split("/"))


def _is_test_key(path: str) -> bool:
    return path.endswith((".pem", ".key", ".p12", ".jks")) and is_sample(path)
