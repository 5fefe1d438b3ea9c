"""What git or pre-commit says about a push."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from githarness.errors import UsageError
from githarness.git.hooks import list_config, refs_of_push
from githarness.git.pushing import Update
from githarness.git.remotes import Remote
from githarness.git.repository import GitError, Repository

_SEVERAL_REFS = {"--all", "--branches", "--mirror", "--tags", "--follow-tags"}
_TAKES_VALUE = {"-o", "--push-option", "--repo", "--receive-pack", "--exec"}
_ONE_REF_ONLY = (
    "pre-commit tells a hook of one ref only, so any other ref in this push was not checked. "
    "`githarness install --pre-push` adds a hook that sees them all."
)


class PushInput(NamedTuple):
    remote: Remote
    url: str | None  # lefthook's entry passes only the remote's name
    updates: list[Update]
    gaps: list[str]  # sentences about what may be pushed without a review


def from_git(repository: Repository, remote: str, url: str | None, lines: Iterable[str]) -> PushInput:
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
    named = Remote.named(repository, remote)
    return PushInput(named, url or (None if named.name else remote), updates, [])


def from_framework(repository: Repository) -> PushInput:
    def given(name: str) -> str | None:
        return os.environ.get(f"PRE_COMMIT_{name}") or None

    name = given("REMOTE_NAME") or "origin"
    remote, arguments = Remote.named(repository, name), _push_arguments()
    # FROM_REF is left aside, since for a new branch it is only pre-commit's guess from tracking refs.
    first = Update(given("TO_REF") or given("LOCAL_BRANCH") or "HEAD", given("REMOTE_BRANCH") or "HEAD", None)
    push = PushInput(remote, given("REMOTE_URL") or (None if remote.name else name), [first], [])
    if arguments is not None and not _may_push_several(remote, arguments):
        return push
    with suppress(GitError):
        if arguments is not None and (moves := refs_of_push(repository, arguments)):
            return push._replace(updates=[Update(local, ref, None) for local, ref in dict.fromkeys(moves)])
    return push._replace(gaps=[_ONE_REF_ONLY])


def _may_push_several(remote: Remote, given: list[str]) -> bool:
    if _SEVERAL_REFS.intersection(given):
        return True
    names = [
        word for before, word in pairwise(["", *given]) if word[:1] != "-" and before not in _TAKES_VALUE
    ]
    several = r"^push\.followtags\b"
    if not (refspecs := names[1:]):
        several += rf"|^(push\.default=matching$|remote\.{re.escape(remote.name or '')}\.(push=|mirror\b))"
    elif len(refspecs) > 1 or "*" in refspecs[0] or refspecs[0] in (":", "+:"):
        return True
    return bool(re.search(several, list_config(remote.repository), re.MULTILINE))


def _push_arguments() -> list[str] | None:
    """The arguments of the `git push` that is waiting for this hook."""
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if process.name().removesuffix(".exe") == "git" and "push" in (words := process.cmdline()):
                return list(words[words.index("push") + 1 :])
    return None
