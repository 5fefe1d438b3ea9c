"""What a push sends that the remote does not have yet."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from githarness.git.change import Change
from githarness.git.remotes import BRANCHES, Remote, current_branch
from githarness.git.repository import GitError, Repository
from githarness.git.selectors import merged_tree

_RAW = ("--root", "-r", "-c", "--raw", "-z", "--no-abbrev", "--no-renames")
_ANYONE = {f"GIT_{role}_{key}": "githarness" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


class Update(NamedTuple):
    local: str  # an object id or a revision
    ref: str  # on the remote
    there: str | None  # what the remote has there now, if that is known


class NewBlob(NamedTuple):
    commit: str
    path: str
    id: str
    earlier: list[str]  # the same file's blobs in the parents


@dataclass(frozen=True)
class Push:
    """One ref of a push."""

    ref: str
    change: Change
    commits: list[str]  # those that it publishes, oldest first

    @property
    def branch(self) -> str | None:
        return self.ref.removeprefix(BRANCHES) if self.ref.startswith(BRANCHES) else None

    @property
    def has_new_code(self) -> bool:
        return self.change.base != self.change.head

    def new_blobs(self) -> Iterator[NewBlob]:
        """What each commit writes; for a merge, what differs from all its parents."""
        listing = self.change.repository.run("diff-tree", "--stdin", *_RAW, stdin=_lines(self.commits))
        fields, commit = map(os.fsdecode, listing.split(b"\0")[:-1]), ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            *columns, _status = field.lstrip(":").split()
            path, half = next(fields), len(columns) // 2
            *earlier, new = (
                blob if mode.startswith("100") else None
                for mode, blob in zip(columns[:half], columns[half:], strict=True)
            )
            if new:
                yield NewBlob(commit, path, new, list(filter(None, earlier)))


def outgoing(remote: Remote, updates: Iterable[Update]) -> list[Push]:
    """The refs that bring something new, as if pushed one by one, so that no commit is gone over twice."""
    main = {f"{BRANCHES}{name}" for name in (remote.default_branch, "main", "master")}
    pushes: list[Push] = []
    for update in sorted(updates, key=lambda each: (each.ref not in main, not each.ref.startswith(BRANCHES))):
        if push := _push(remote, update, [each.change.head for each in pushes]):
            pushes.append(push)
    return pushes


def upcoming(repository: Repository) -> Push | None:
    """What pushing the current branch would send."""
    branch = current_branch(repository) or "HEAD"
    remote = Remote.for_branch(repository.scratch(), branch)
    return _push(remote, Update("HEAD", BRANCHES + branch, None), []) if remote.name else None


def _push(remote: Remote, update: Update, sent: list[str]) -> Push | None:
    repository = remote.repository
    head = repository.commit(update.local)
    if head is None:
        return None
    is_branch = update.ref.startswith(BRANCHES)
    there = repository.commit(update.there) if update.there else None
    there = there or (remote.tips.get(update.ref.removeprefix(BRANCHES)) if is_branch else None)
    # Of a URL, or a fork that was never fetched, origin tells best what is other people's work.
    default = remote.default_tip or Remote.named(repository, "origin").default_tip
    published = [there, *remote.tips.values(), *sent]
    commits, _ = _beyond(repository, head, published)
    # A branch answers for all that it gains, even from another branch. A new ref only for what is new.
    own, starts = _beyond(repository, head, [default, *([there] if there and is_branch else published)])
    if not commits and not own:
        return None
    base = _joined(repository, starts) if own and not update.ref.startswith("refs/notes/") else head
    trusted = default or there or next(iter(starts), None)
    return Push(update.ref, Change(repository, base, head, "push", trusted), commits)


def _beyond(repository: Repository, head: str, known: list[str | None]) -> tuple[list[str], list[str]]:
    """The commits of `head` that are not known, and the known ones that they start from."""
    revisions = _lines([head, *(f"^{each}" for each in known if each)])
    listing = repository.run(
        "rev-list", "--reverse", "--topo-order", "--boundary", "--stdin", stdin=revisions
    )
    listed = listing.decode().split()
    return [each for each in listed if each[0] != "-"], [each[1:] for each in listed if each[0] == "-"]


def _joined(repository: Repository, starts: list[str]) -> str:
    """What the new commits build on. After a merge that is several commits, as git alone would merge them."""
    if not starts:
        return repository.empty_tree
    base, *others = repository.text("merge-base", "--independent", *starts).split()
    with suppress(GitError):  # before git 2.38, more is reviewed instead
        for other in others:
            tree = merged_tree(repository, base, other)
            commit = ("commit-tree", "--no-gpg-sign", "-m", "Merge", "-p", base, "-p", other, tree)
            base = repository.run(*commit, env=_ANYONE).decode().strip()
    return base


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{each}\n" for each in items).encode()
