"""What an agent may read, write and run. Paths are resolved in the proposal's tree, never on disk."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from posixpath import dirname, join, normpath
from typing import Literal, NamedTuple

from githarness.checks.protected_path import is_protected
from githarness.checks.weakened_ci.commands import TOOLS
from githarness.file_kinds import is_ci_file, is_prose, is_sample, is_source_code, is_test
from githarness.gates.test_runners import program_name, runs_tests
from githarness.git.change import Change
from githarness.globs import matches
from githarness.pipeline.gates import paths_not_to_fetch
from githarness.pipeline.job import Job
from githarness.policy.model import Gate
from githarness.prompt_library import library_in_repository
from githarness.secrets import is_secret_file
from githarness.settings import SETTINGS_FILES, Settings, load_settings
from githarness.tools.reader import Refused
from githarness.tools.visibility import Visibility
from githarness.workspace.checkout import SUBMODULE

ALWAYS_BLOCKED = ("git commit", "git push", "sudo", "su", "doas")
_LAUNCHER = re.compile(r"-\w*c|-m|env|exec|xargs|nohup|time|command|npx|run|then|do|\w+=.*")
_TRUST_FILES = (".gitmodules", "codeowners")  # they decide what code is fetched, and who reviews it
_PYTHON_MODULE = re.compile(r"\bpy(?:thon[\d.]*)?(?:\.exe)?(?: -[^m]\S*)* -m ([\w.]+)")
_TAKES_SETTINGS = re.compile(r"-c|--(config|rcfile|require|import|setup)[\w-]*")


class WriteLimit(NamedTuple):
    """Where one agent may write, within what the settings allow."""

    allows: Callable[[str], bool]
    sentence: str  # the same limit, as the agent is told it

    @classmethod
    def under(cls, paths: Sequence[str], root: Path) -> "WriteLimit":
        sentence = "" if "." in paths else f"Write only under: {', '.join(paths)}."
        return cls(partial(within, paths, root=root), sentence)


# After a review no agent writes both code and tests, so none can bend a test to fit its code.
TEST_FILES = "test files: those in a `tests` folder, or named like `test_x.py`, `x_test.go` or `x.test.ts`"
ONLY_TESTS = WriteLimit(is_test, f"You may write only {TEST_FILES}.")
NO_TESTS = WriteLimit(
    lambda path: not is_test(path) or is_prose(path), "You may write only files that are not tests."
)


@dataclass(frozen=True)
class AgentPermissions:
    root: Path
    visibility: Visibility
    task_allows: Callable[[str], bool]  # where this task may write
    gate_files: frozenset[str] = frozenset()
    committed: Callable[[str], object] = lambda _: False
    not_fetched: frozenset[str] = frozenset()  # the files outside a sparse checkout

    @classmethod
    def of(cls, job: Job, may_write: Callable[[str], bool], *, is_local: bool) -> "AgentPermissions":
        """The permissions of an agent that starts from the head of `job.change`."""
        change = job.change
        visibility = Visibility(job.settings, job.policy, is_local).across(change)
        return cls(
            change.repository.root,
            visibility,
            may_write,
            gate_files(job.policy.gates, change),
            partial(_is_committed, change),
            frozenset(paths_not_to_fetch(change, job.policy.gates)),
        )

    @cached_property
    def allowed_paths(self) -> list[list[str]]:
        """A path must lie within each of these lists."""
        return _lists(self.visibility.settings, "allowed_paths")

    def why_unreadable(self, path: str) -> str | None:
        if _is_git(path):
            return "git's own files are off limits"
        if not all(within(paths, path, self.root) for paths in self.allowed_paths):
            return "it is outside `permissions.allowed_paths`"
        withheld = self.visibility.withheld_reason(path)
        return withheld[1] if withheld else None

    def may_read(self, path: str) -> bool:
        return self.why_unreadable(path) is None

    def is_guarded(self, path: str) -> bool:
        """A proposal that touches one of these is rejected, whatever made the change."""
        plain = "/".join(part.rstrip(". ") or part for part in path.split("/"))  # as Windows reads it
        folders = set(filter(None, [library_in_repository(self.visibility.settings)]))
        return (
            _is_git(path)
            or is_secret_file(plain)
            or is_ci_file(plain)
            or matches(_TRUST_FILES, plain.lower())
            or plain.lower() in self.gate_files
            or is_protected(plain, self.visibility.policy, folders)
        )

    def why_unwritable(self, path: str) -> str | None:
        if self.is_guarded(path):
            return (
                "secrets, git's files, the policy, settings, CI files and what a gate runs "
                "are never changed by an agent"
            )
        if path in self.not_fetched:
            return "it is outside the sparse checkout"
        return self.why_unreadable(path) or (
            None if self.task_allows(path) else "it is outside this task's allowed paths"
        )

    def hidden_from_commands(self, path: str) -> bool:
        """Commands get the files that the agent may read, and the names of the secret files that gates get."""
        return self.hidden_from_gates(path) or not (self.may_read(path) or is_secret_file(path))

    def hidden_from_gates(self, path: str) -> bool:
        """Gates get what CI would: a secret file only if it is committed, or is a test's own."""
        is_private = is_secret_file(path) and not is_sample(path) and not self.committed(path)
        return is_private or path in self.not_fetched

    def check_command(self, arguments: Sequence[str]) -> None:
        rules = [*ALWAYS_BLOCKED, *with_users_own(self.visibility.settings, "blocked_commands")]
        if rule := _blocking_rule(arguments, rules):
            raise Refused(f"`{rule}` is a blocked command.")


def with_users_own(settings: Settings, key: Literal["blocked_commands", "require_approval"]) -> list[str]:
    """A list from the settings, joined with the user's own, since a repository may only add to it."""
    return [entry for listed in _lists(settings, key) for entry in listed]


def _lists(settings: Settings, key: str) -> list[list[str]]:
    is_repositorys = settings.origin(f"permissions.{key}") in SETTINGS_FILES
    sources = [settings, load_settings(lambda _: None)] if is_repositorys else [settings]
    return [getattr(source.permissions, key) for source in sources]


def within(allowed: Sequence[str], path: str, root: Path) -> bool:
    """Whether a path lies under one of these folders or patterns, which all start at the root."""
    entries = [
        Path(entry).relative_to(root).as_posix() if Path(entry).is_relative_to(root) else entry
        for entry in allowed
    ]
    cleaned = [normpath(entry.replace("\\", "/")) for entry in entries]
    if "." in cleaned or any(f"{path}/".startswith(f"{entry}/") for entry in cleaned):
        return True
    return matches([f"/{entry}" for entry in cleaned if not entry.startswith("/")], path)


def _is_committed(change: Change, path: str) -> bool:
    """A submodule's file always is, since it is taken from the submodule's commit."""
    for folder in PurePosixPath(path).parents[:-1]:
        entry = change.repository.folder_entries(change.head, dirname(str(folder))).get(folder.name)
        if entry and entry.mode == SUBMODULE:
            return True
    return bool(change.version_in(change.base if change.stage == "commit" else change.head, path))


def _is_git(path: str) -> bool:
    return any(re.fullmatch(r"(\.git|git~\d)[. ]*(:.*)?", part) for part in path.lower().split("/"))


def gate_files(gates: Iterable[Gate], change: Change) -> frozenset[str]:
    """The files that could be rewritten to make a gate pass, in lower case as some file systems read them."""
    found = set()
    for gate in gates:
        for words in _commands(gate):
            is_checker = runs_tests(words) or any(program_name(word) in TOOLS for word in words)
            for option, word in zip(["", *words], words, strict=False):
                is_checked = is_checker and is_source_code(word) and not _TAKES_SETTINGS.fullmatch(option)
                if not is_checked and change.version_in(change.head, _inside(gate, word)):
                    found.add(_inside(gate, word))
            # Even if there is no such file yet: it would be run instead of the installed module.
            modules = _PYTHON_MODULE.findall(" ".join(words))
            found |= {_inside(gate, module.replace(".", "/") + ".py") for module in modules}
    return frozenset(map(str.lower, found))


def _commands(gate: Gate) -> Iterator[list[str]]:
    """The arguments as they are, and the commands of any shell script among them."""
    yield [part for argument in gate.run for part in argument.split("=")]
    for script in (argument for argument in gate.run if " " in argument):
        yield from (re.findall(r"""[^\s'"=<>]+""", command) for command in re.split(r"[;&|()`\n]+", script))


def _inside(gate: Gate, name: str) -> str:
    return normpath(join(gate.cwd, name.replace("\\", "/")))


def _blocking_rule(arguments: Sequence[str], rules: Iterable[str]) -> str | None:
    """The first rule that a command breaks: a program, and words that follow it in that order.

    A script can get round any rule. Only the sandbox confines a command.
    """
    unquoted = re.sub("['\"]", " ", " ".join(arguments))
    commands = [command.split() for command in re.split(r"[;&|()`\n]+", unquoted)]
    return next(
        (rule for rule in rules if rule.strip() and any(_breaks(rule, words) for words in commands)), None
    )


def _breaks(rule: str, words: list[str]) -> bool:
    program, *rest = rule.split()
    for index, word in enumerate(words):
        # A lone word is only a command where one can start; elsewhere it may be an argument.
        can_start = rest or index == 0 or _LAUNCHER.fullmatch(words[index - 1])
        if can_start and program_name(word) == program_name(program):
            following = iter(words[index + 1 :])
            if all(wanted in following for wanted in rest):
                return True
    return False
