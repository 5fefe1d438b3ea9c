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
from githarness.git.trees import commit_tree

_RAW = ("--root", "-r", "-c", "--raw", "-z", "--no-abbrev", "--no-renames")


class Update(NamedTuple):
    local: str  # an object id or a revision
    ref: str  # on the remote
    remote_tip: str | None  # what the remote has at that ref now, if that is known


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
    for update in sorted(updates, key=lambda item: (item.ref not in main, not item.ref.startswith(BRANCHES))):
        if push := _push(remote, update, [earlier.change.head for earlier in pushes]):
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
    remote_tip = repository.commit(update.remote_tip) if update.remote_tip else None
    remote_tip = remote_tip or (remote.tips.get(update.ref.removeprefix(BRANCHES)) if is_branch else None)
    # A URL, or a fork that was never fetched, has no known branches, so origin's default branch is used.
    default = remote.default_tip or Remote.named(repository, "origin").default_tip
    published = [remote_tip, *remote.tips.values(), *sent]
    commits, _ = _new_commits(repository, head, published)
    # An existing branch is reviewed for every commit that it gains, a new ref only for unpublished ones.
    own, starts = _new_commits(
        repository, head, [default, *([remote_tip] if remote_tip and is_branch else published)]
    )
    if not commits and not own:
        return None
    base = _merged_base(repository, starts) if own and not update.ref.startswith("refs/notes/") else head
    trusted = default or remote_tip or next(iter(starts), None)
    return Push(update.ref, Change(repository, base, head, "push", trusted), commits)


def _new_commits(repository: Repository, head: str, known: list[str | None]) -> tuple[list[str], list[str]]:
    """The commits of `head` that are not known, and the known ones that they start from."""
    revisions = _lines([head, *(f"^{commit}" for commit in known if commit)])
    listing = repository.run(
        "rev-list", "--reverse", "--topo-order", "--boundary", "--stdin", stdin=revisions
    )
    listed = listing.decode().split()
    return [line for line in listed if line[0] != "-"], [line[1:] for line in listed if line[0] == "-"]


def _merged_base(repository: Repository, starts: list[str]) -> str:
    """What the new commits build on. After a merge that is several commits, as git alone would merge them."""
    if not starts:
        return repository.empty_tree
    base, *others = repository.text("merge-base", "--independent", *starts).split()
    with suppress(GitError):  # before git 2.38, more is reviewed instead
        for other in others:
            base = commit_tree(repository, merged_tree(repository, base, other), "Merge", [base, other])
    return base


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
