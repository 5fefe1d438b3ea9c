"""The built-in checks, run so that a crash costs only that check's result for that file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from githarness.checks.broken_reference import check_broken_references
from githarness.checks.weakened_ci import check_weakened_ci
from githarness.checks.weakened_test import check_weakened_tests
from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.git.change import Change, FileChange
from githarness.secrets import mask

# By rule. Each result must depend on the two trees alone, since it is cached under their ids.
CODE_CHECKS: dict[str, Callable[[Change, Sequence[FileChange]], Iterable[Finding]]] = {
    "weakened-test": check_weakened_tests,
    "weakened-ci": check_weakened_ci,
    "broken-reference": check_broken_references,
}


class _HasPath(Protocol):
    @property
    def path(self) -> str: ...


_File = TypeVar("_File", bound=_HasPath)


@dataclass
class CheckResults:
    findings: list[Finding] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by path: which check crashed on it

    def run(
        self, rule: str, check: Callable[[list[_File]], Iterable[Finding]], files: Iterable[_File]
    ) -> None:
        """Adds what `check` finds, and a failure for each file that makes it crash.

        A check may compare files with each other, so it is not run on one at a time. A group that crashes
        is halved, and each half is tried together with the files that have passed so far.
        """
        passed: list[_File] = []
        findings: list[Finding] = []
        groups = [list(files)]
        while groups:
            if not (group := groups.pop()):
                continue
            try:
                findings = list(check(passed + group))
            except UsageError:
                raise  # The user can fix this, and its message says how.
            except Exception as error:  # noqa: BLE001
                if middle := len(group) // 2:
                    groups += [group[middle:], group[:middle]]
                else:
                    self._record_crash(rule, group[0].path, error)
            else:
                passed += group
        self.findings += findings

    def _record_crash(self, rule: str, path: str, error: Exception) -> None:
        # The error's message is left out, because it may quote the file.
        sentence = mask(f"The `{rule}` check crashed on this file ({type(error).__name__}).")
        earlier = self.failures.get(path, "")
        if sentence not in earlier:
            self.failures[path] = f"{earlier} {sentence}".lstrip()
