"""What a push sends that the remote does not have yet."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from githarness.git.change import Change
from githarness.git.repository import GitError, Repository
from githarness.git.selectors import default_branch


class Update(NamedTuple):
    local: str  # an object id or a revision
    remote_ref: str
    remote: str | None  # what the remote has there now, if that is known


class NewBlob(NamedTuple):
    commit: str
    path: str
    id: str
    earlier: list[str]  # the same file's blobs in the parents


@dataclass(frozen=True)
class Push:
    ref: str
    change: Change
    commits: list[str]  # oldest first

    def new_blobs(self) -> Iterator[NewBlob]:
        """What each commit writes; for a merge, what differs from all its parents."""
        options = (
            "--stdin",
            "--root",
            "-r",
            "-c",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--diff-filter=d",
        )
        listing = self.change.repository.run(
            "diff-tree", *options, stdin="\n".join([*self.commits, ""]).encode()
        )
        fields, commit = map(os.fsdecode, listing.split(b"\0")[:-1]), ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            *columns, _ = field.lstrip(":").split()
            modes, ids, path = columns[: len(columns) // 2], columns[len(columns) // 2 :], next(fields)
            if modes[-1].startswith("100"):
                yield NewBlob(
                    commit,
                    path,
                    ids[-1],
                    [id for mode, id in zip(modes, ids[:-1], strict=False) if mode.startswith("100")],
                )


def outgoing(repository: Repository, remote_name: str, update: Update) -> Push | None:
    """None if it sends no commit that the remote has not had on this branch or its default one."""
    head = repository.commit(update.local)
    if head is None:
        return None
    name = remote_name if remote_name in repository.text("remote").split() else "origin"
    tracked = repository.commit(f"refs/remotes/{name}/{update.remote_ref.removeprefix('refs/heads/')}")
    there = (update.remote and repository.commit(update.remote)) or tracked
    default = default_branch(repository, name)
    # A new branch or tag brings only what no branch of the remote has.
    known = (
        [f"^{each}" for each in (there, default) if each] if there else ["--not", f"--remotes={remote_name}"]
    )
    listed = repository.text(
        "rev-list", "--reverse", "--topo-order", "--boundary", head, *known, "--"
    ).split()
    commits = [each for each in listed if not each.startswith("-")]
    if not commits:
        return None
    base = _joined(repository, [each[1:] for each in listed if each.startswith("-")])
    return Push(update.remote_ref, Change(repository, base, head, "push", default or there), commits)


def upcoming(repository: Repository) -> Push | None:
    """What pushing the current branch would send."""
    ref = repository.text("symbolic-ref", "-q", "HEAD", ok=(0, 1))
    remote = repository.text("for-each-ref", "--format=%(push:remotename)", ref) if ref else ""
    return (
        outgoing(repository.scratch(), remote or "origin", Update("HEAD", ref, None))
        if repository.text("remote")
        else None
    )


def _joined(repository: Repository, starts: list[str]) -> str:
    """What the new commits build on. After a merge that is two commits, neither of which is under review."""
    if len(starts) > 1:
        starts = repository.text("merge-base", "--independent", *starts).split()
    if len(starts) == 2:
        with suppress(GitError):  # before git 2.38, more is reviewed instead
            return (
                repository.text("merge-tree", "--write-tree", *starts, ok=(0, 1)).partition("\n")[0]
                or starts[0]
            )
    return starts[0] if starts else repository.empty_tree
