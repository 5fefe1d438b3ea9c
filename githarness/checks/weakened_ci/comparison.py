"""The checks that a change takes away. Its files are compared together, since checks move between them."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from posixpath import dirname, join, normpath
from typing import NamedTuple

from githarness.checks.weakened_ci.commands import CheckKind, CiCheck, CiConfig
from githarness.checks.weakened_ci.config_files import MAX_BYTES, read
from githarness.file_kinds import is_pipeline
from githarness.git.change import Change, FileChange
from githarness.git.search import folder_entries

_NOUNS: dict[CheckKind, str] = {
    "test": "A test run",
    "lint": "A lint check",
    "type": "A type check",
    "security": "A security check",
    "githarness": "The githarness review",
    "several": "A check",
}
_REPLACED_BY_RUFF = {"flake8", "pyflakes", "pycodestyle", "pylint", "black", "isort", "bandit"}
_HOOKS = ".pre-commit-config.yaml"


class Loss(NamedTuple):
    title: str
    detail: str
    subject: str  # what makes it the same loss after lines have moved
    line: int
    removed: bool = False  # `line` is in the old version


class CiDiff:
    def __init__(self, change: Change, files: list[FileChange]) -> None:
        self._change = change
        self._old = {file: read(file.old) for file in files}
        self._new = {file: read(file.new) for file in files}
        self._gained = [check for file in files for check in _missing(self._new[file], self._old[file])]
        self._gained_kinds = {check.kind for check in self._gained}
        self._old_settings = Counter(
            setting[:2] for config in self._old.values() for setting in config.weak_settings
        )
        self._old_filters = {
            option for old in self._old.values() for check in old.checks for option in check.filters
        }
        self._added_tools = Counter(check.tool for config in self._new.values() for check in config.live)
        self._added_tools -= Counter(check.tool for config in self._old.values() for check in config.live)

    def losses(self, file: FileChange) -> Iterator[Loss]:
        old, new = self._old[file], self._new[file]
        if not new.readable:
            if any(check.kind != "unknown" for check in old.live):
                detail = f"It is malformed or over {MAX_BYTES // 1024} KiB, so its checks may no longer run."
                yield Loss("A file that ran checks can no longer be read", detail, "", 1)
        elif old.readable:
            yield from self._lost_checks(file, old, new)
            yield from self._narrowed_checks(old, new)
            yield from self._lost_trigger(file, old, new)
            yield from self._new_weak_settings(file, new)
            yield from self._lost_test_paths(file, old, new)
            yield from self._lowered_floors(file, old)

    def _lost_checks(self, file: FileChange, old: CiConfig, new: CiConfig) -> Iterator[Loss]:
        """Checks that can no longer fail, and checks that are gone."""
        were_muted = Counter(check.identity for check in old.checks if check.muted)
        fewer = Counter(check.identity for check in old.live) - Counter(check.identity for check in new.live)
        gone = [check for check in _missing(old, new) if check.kind != "unknown"]
        gone_tools, silenced = {check.tool for check in gone}, set()
        for check in new.checks:
            if not check.muted or check.kind == "unknown":
                continue
            were_muted[check.identity] -= 1
            if were_muted[check.identity] < 0 and (check.identity in fewer or check.tool in gone_tools):
                silenced.add(check.tool)
                title = f"{_NOUNS[check.kind]} can no longer fail"
                detail = f"`{check.tool}` no longer stops a bad change: {check.muted}."
                yield Loss(title, detail, " ".join(check.identity), check.muted_at or check.line)
        for check in gone:
            if check.tool not in silenced and not self._is_replaced(file, check):
                detail = f"`{check.tool}` no longer runs here, and nothing in this change takes its place."
                yield Loss(
                    f"{_NOUNS[check.kind]} was removed", detail, " ".join(check.identity), check.line, True
                )

    def _is_replaced(self, file: FileChange, check: CiCheck) -> bool:
        replacing_kinds: set[CheckKind] = (
            {check.kind} if check.kind == "githarness" else {check.kind, "several", "unknown"}
        )
        if replacing_kinds & self._gained_kinds or (check.kind == "several" and self._gained):
            return True
        if check.tool in _REPLACED_BY_RUFF and any(other.tool == "ruff" for other in self._new[file].live):
            return True
        folder = "" if is_pipeline(file.path) else dirname(file.path)
        if any(self._is_deleted(join(folder, target)) for target in (".", *check.targets)):
            return True
        if (
            not file.new
            and is_pipeline(file.path)
            and not file.path.startswith((".github/", ".gitea/", ".forgejo/", _HOOKS))
        ):
            # A CI service was retired. The remaining one may spell its commands differently, so kinds are compared.
            remaining = (config for path, config in self._pipelines.items() if path != _HOOKS)
            return any(other.kind in replacing_kinds for config in remaining for other in config.live)
        # A local hook does not replace a test run in CI, and CI does not replace githarness's hook.
        substitutes = [
            config
            for path, config in self._pipelines.items()
            if path == file.path or (check.kind != "githarness" and (path != _HOOKS or check.kind != "test"))
        ]
        return any(
            _covers(other, check) for config in (self._new[file], *substitutes) for other in config.live
        )

    def _narrowed_checks(self, old: CiConfig, new: CiConfig) -> Iterator[Loss]:
        tools = {check.tool for check in old.live}
        for check in new.live:
            # If the change adds a run of the same tool, the suite was split and not narrowed.
            if (
                check.tool in tools
                and not self._added_tools[check.tool]
                and (check.kind == "test" or check.tool.startswith(("tox", "mvn", "gradle")))
            ):
                for option in sorted(check.filters - self._old_filters):
                    detail = f"`{check.tool}` now runs with `{option}`, so it can pass with fewer tests."
                    yield Loss("A test run was narrowed", detail, option, check.line)

    def _lost_trigger(self, file: FileChange, old: CiConfig, new: CiConfig) -> Iterator[Loss]:
        event = "pull requests" if "pull requests" in old.triggers else "pushes"
        if event not in old.triggers or new.triggers & {event, "pull requests", "calls"}:
            return
        elsewhere = {
            check.identity
            for config in self._pipelines.values()
            if event in config.triggers
            for check in config.live
        }
        if any(check.kind != "unknown" and check.identity not in elsewhere for check in new.live):
            detail = f"This workflow's checks ran on {event}, and that trigger is gone."
            yield Loss(f"Checks no longer run on {event}", detail, event, new.triggers_line)

    def _new_weak_settings(self, file: FileChange, new: CiConfig) -> Iterator[Loss]:
        if not file.old and not self._has(self._change.base, dirname(file.path)):
            return  # a new folder had no tests to lose
        for setting in sorted(new.weak_settings, key=lambda setting: setting.line in file.added_lines):
            self._old_settings[setting[:2]] -= 1
            if self._old_settings[setting[:2]] < 0 and not self._is_added(
                join(dirname(file.path), setting.value)
            ):
                detail = "With this setting, a change that failed the checks before can pass them."
                yield Loss(setting.title, detail, setting.value, setting.line)

    def _lost_test_paths(self, file: FileChange, old: CiConfig, new: CiConfig) -> Iterator[Loss]:
        for path in old.test_paths if new.test_paths else ():
            is_kept = any(kept in (".", "") or f"{path}/".startswith(f"{kept}/") for kept in new.test_paths)
            if not is_kept and self._has(self._change.head, join(dirname(file.path), path)):
                detail = f"`testpaths` no longer covers all of `{path}`."
                yield Loss("Tests are left out of the run", detail, path, min(new.test_paths.values()))

    def _lowered_floors(self, file: FileChange, old: CiConfig) -> Iterator[Loss]:
        for name in dict.fromkeys(floor.name for floor in old.floors):
            before = sorted(floor for floor in old.floors if floor.name == name)
            here = sorted(floor for floor in self._new[file].floors if floor.name == name)
            moved = sorted(
                floor for config in self._new.values() for floor in config.floors if floor.name == name
            )
            if not moved and file.new:
                detail = f"Coverage had to reach {before[0].value:g}; now any passes."
                yield Loss("A coverage threshold was removed", detail, name, before[0].line, True)
            for was, now in zip(reversed(before), reversed(here or moved), strict=False):
                if now.value < was.value:
                    detail = f"Coverage had to reach {was.value:g}; now {now.value:g} passes."
                    line = now.line if here else was.line
                    yield Loss(
                        "A coverage threshold was lowered", detail, f"{name} {now.value}", line, not here
                    )

    @cached_property
    def _pipelines(self) -> dict[str, CiConfig]:
        """Every pipeline after the change, touched or not."""
        change = self._change
        paths = [
            join(folder, name)
            for folder in ("", ".github/workflows", ".gitea/workflows", ".forgejo/workflows")
            if self._has(change.head, folder)
            for name in folder_entries(change.repository, change.head, folder)
            if is_pipeline(join(folder, name))
        ]
        changed = {file.path: config for file, config in self._new.items() if is_pipeline(file.path)}
        return {
            path: read(change.version_in(change.head, path)) for path in paths if path not in changed
        } | changed

    def _is_deleted(self, path: str) -> bool:
        return self._has(self._change.base, path) and not self._has(self._change.head, path)

    def _is_added(self, path: str) -> bool:
        return self._has(self._change.head, path) and not self._has(self._change.base, path)

    def _has(self, tree: str, path: str) -> bool:
        path = normpath(path)
        found = self._change.repository.info(f"{tree}:{'' if path == '.' else path}")
        return bool(found and found.size)


def _missing(these: CiConfig, from_those: CiConfig) -> list[CiCheck]:
    """The checks that can fail in `these` and not in `from_those`."""
    there = {check.identity for check in from_those.live}
    return [check for check in these.live if check.identity not in there]


def _covers(other: CiCheck, check: CiCheck) -> bool:
    """A run of a tool covers another that only names more specific targets."""
    return (
        other.tool == check.tool
        and other.kind == check.kind
        and set(other.targets) - {"."} <= set(check.targets)
    )
