"""Putting a proposal into the working tree: the only place where githarness changes a user's code."""

import os
import signal
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar

from githarness.agents.permissions import within
from githarness.agents.proposal import Proposal
from githarness.agents.stage import permissions_for, violations_of
from githarness.agents.store import StoredProposal
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.git.trees import check_out, differing_on_disk
from githarness.pipeline.job import Job
from githarness.report.wording import some_of
from githarness.state.runs import add_event
from githarness.threads import in_background

T = TypeVar("T")


def rebuilt(repository: Repository, saved: StoredProposal, only: Sequence[str] = ()) -> Proposal:
    """The saved work on top of the files as they are now. `only` names agents or paths."""
    job = Job.of(selectors.worktree(repository))
    proposal, root = Proposal(job.change), repository.root
    entries = [(part.author, file.path) for part in saved.parts for file in part.files]
    for name in only:
        if not any(name == author or within([name], path, root) for author, path in entries):
            raise UsageError(f"Proposal {saved.id} has no part or file `{name}`.")
    saved.replay(proposal, lambda author, path: not only or author in only or within(only, path, root))
    permissions = permissions_for(job, lambda _: True, is_local=True)
    # Checked again: the run may have been killed first, and the policy may have changed.
    if violations := violations_of(job, proposal, permissions).violations:
        raise UsageError(f"Proposal {saved.id} is rejected, and nothing was applied. {' '.join(violations)}")
    return proposal


def apply(proposal: Proposal) -> list[str]:
    """Returns the paths that changed. The index is left alone."""
    repository, files = proposal.repository, proposal.change.files
    written = [file.path for file in files if file.new]
    existing = [file.old.path for file in files if file.old]
    deleted = [path for path in existing if path not in proposal.files]
    # A snapshot misses edits to files marked assume-unchanged or skip-worktree.
    if edited := differing_on_disk(repository, proposal.base, existing):
        raise UsageError(f"{some_of(edited)} has edits that git was told to overlook. Nothing was applied.")
    if blocked := [path for path in written if _is_obstructed(repository.root, path, existing)]:
        raise UsageError(
            f"A link or an ignored file is in the way of {some_of(blocked)}. Nothing was applied."
        )
    if locked := [path for path in [*written, *deleted] if _is_in_read_only_folder(repository.root / path)]:
        raise UsageError(
            f"The folder of {some_of(locked)} is read-only, so nothing was applied. Make it writable."
        )
    _uninterrupted(lambda: check_out(repository, proposal.tree, written, deleted))
    return [*written, *deleted]


def accept(proposal: Proposal, saved: StoredProposal, *, whole: bool = True) -> list[str]:
    """Apply it and note the decision, with no room for an interruption between the two."""

    def both() -> list[str]:
        paths = apply(proposal)
        settle(proposal.repository, saved, "accepted", whole=whole)
        return paths

    return _uninterrupted(both)


def settle(
    repository: Repository,
    saved: StoredProposal,
    decision: Literal["accepted", "rejected"],
    *,
    whole: bool = True,
) -> None:
    add_event(repository.state_dir, saved.id, "proposal.decided", decision=decision)
    if whole:
        saved.decision = decision
        saved.save(repository.state_dir)


def _is_obstructed(root: Path, path: str, replaced: Collection[str]) -> bool:
    target = root / path
    if target.is_dir() and not target.is_symlink():
        inside = (each for each in target.rglob("*") if each.is_symlink() or not each.is_dir())
        if any(each.relative_to(root).as_posix() not in replaced for each in inside):
            return True
    elif path not in replaced and os.path.lexists(target):
        return True
    folders = (root / each for each in PurePosixPath(path).parents[:-1] if str(each) not in replaced)
    return any(each.is_symlink() or each.is_file() for each in folders)


def _is_in_read_only_folder(target: Path) -> bool:
    return not os.access(next(filter(os.path.isdir, target.parents)), os.W_OK | os.X_OK)


def _uninterrupted(action: Callable[[], T]) -> T:
    if threading.current_thread() is not threading.main_thread():
        return in_background(action).result()  # the full-screen view interrupts only the thread that waits
    earlier = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return action()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
