"""What git or pre-commit says about a push."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from githarness.errors import UsageError
from githarness.git.pushing import Update

_SEVERAL_REFS = {"--all", "--branches", "--mirror", "--tags", "--follow-tags"}
_TAKES_VALUE = {"-o", "--push-option", "--repo", "--receive-pack", "--exec"}
_GAP = (
    "pre-commit tells a hook of one ref only, so any other ref in this push was not checked. "
    "Push them one at a time, or use `githarness install --pre-push` instead."
)


class Handover(NamedTuple):
    remote: str
    updates: list[Update]
    gap: str | None = None  # what may have been pushed unseen


def from_git(remote: str, lines: Iterable[str]) -> Handover:
    updates = []
    for line in filter(str.strip, lines):
        fields = line.strip().rsplit(" ", 3)  # the local ref is an expression, which may hold spaces
        if len(fields) != 4:
            raise UsageError(
                "This is not what git gives a pre-push hook. To review a range, run `githarness review A..B`."
            )
        _, local, remote_ref, there = fields
        if local.strip("0"):  # all zeros is a deletion
            updates.append(Update(local, remote_ref, there if there.strip("0") else None))
    return Handover(remote, updates)


def from_framework() -> Handover:
    def given(name: str) -> str | None:
        return os.environ.get(f"PRE_COMMIT_{name}") or None

    # A push that holds the root commit has no range. For a new branch, FROM_REF is only pre-commit's guess.
    local = given("TO_REF") or given("LOCAL_BRANCH") or "HEAD"
    update = Update(local, given("REMOTE_BRANCH") or "HEAD", given("FROM_REF"))
    return Handover(given("REMOTE_NAME") or "origin", [update], _GAP if _may_push_several() else None)


def _may_push_several() -> bool:
    """Read from the `git push` that is waiting for this hook."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            words = process.cmdline()
            if process.name().removesuffix(".exe") == "git" and "push" in words:
                given = words[words.index("push") :]
                names = [
                    word for before, word in pairwise(given) if word[:1] != "-" and before not in _TAKES_VALUE
                ]
                return (
                    len(names) > 2
                    or bool(_SEVERAL_REFS.intersection(given))
                    or any("*" in each or each == ":" for each in names)
                )
    return True
