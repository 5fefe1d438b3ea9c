"""What git or pre-commit says about a push."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from githarness.errors import UsageError
from githarness.git.hooks import list_config
from githarness.git.pushing import Update
from githarness.git.remotes import Remote
from githarness.git.repository import Repository

_SEVERAL_REFS = {"--all", "--branches", "--mirror", "--tags", "--follow-tags"}
_TAKES_VALUE = {"-o", "--push-option", "--repo", "--receive-pack", "--exec"}
_ONE_REF_ONLY = (
    "pre-commit tells a hook of one ref only, so any other ref in this push was not checked. "
    "Push them one at a time, or replace the entry with `githarness install --pre-push`."
)


class PushInput(NamedTuple):
    remote: Remote
    updates: list[Update]
    gaps: list[str]  # sentences about what may be pushed without a review


def from_git(repository: Repository, remote: str, lines: Iterable[str]) -> PushInput:
    updates = []
    for line in filter(str.strip, lines):
        fields = line.strip().rsplit(" ", 3)  # the local ref is an expression, which may hold spaces
        if len(fields) != 4:
            raise UsageError(
                "This is not what git gives a pre-push hook. To review a range, run `githarness review A..B`."
            )
        _, local, remote_ref, remote_tip = fields
        if local.strip("0"):  # all zeros is a deletion
            updates.append(Update(local, remote_ref, remote_tip if remote_tip.strip("0") else None))
    return _push_input(Remote.named(repository, remote), updates)


def from_framework(repository: Repository) -> PushInput:
    def given(name: str) -> str | None:
        return os.environ.get(f"PRE_COMMIT_{name}") or None

    # A push that holds the root commit has no range. For a new branch, FROM_REF is only pre-commit's guess.
    local = given("TO_REF") or given("LOCAL_BRANCH") or "HEAD"
    update = Update(local, given("REMOTE_BRANCH") or "HEAD", given("FROM_REF"))
    push = _push_input(Remote.named(repository, given("REMOTE_NAME") or "origin"), [update])
    if _may_push_several(push.remote):
        push.gaps.append(_ONE_REF_ONLY)
    return push


def _push_input(remote: Remote, updates: list[Update]) -> PushInput:
    others = [update.ref for update in updates if not remote.repository.commit(update.local)]
    return PushInput(remote, updates, [f"{ref} is not a commit, so it was not checked." for ref in others])


def _may_push_several(remote: Remote) -> bool:
    given = _push_arguments()
    if given is None or _SEVERAL_REFS.intersection(given):
        return True
    names = [
        word for before, word in pairwise(["", *given]) if word[:1] != "-" and before not in _TAKES_VALUE
    ]
    if refspecs := names[1:]:
        return len(refspecs) > 1 or "*" in refspecs[0] or refspecs[0] in (":", "+:")
    several = rf"^(push\.default=matching$|remote\.{re.escape(remote.name or '')}\.(push=|mirror\b))"
    return bool(re.search(several, list_config(remote.repository), re.MULTILINE))


def _push_arguments() -> list[str] | None:
    """The arguments of the `git push` that is waiting for this hook."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if process.name().removesuffix(".exe") == "git" and "push" in (words := process.cmdline()):
                return list(words[words.index("push") + 1 :])
    return None
