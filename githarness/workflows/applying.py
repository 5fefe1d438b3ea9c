"""Putting a proposal into the working tree: the only place where githarness changes a user's code."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from githarness.agents.permissions import Permissions, within
from githarness.agents.proposal import Proposal
from githarness.agents.saved import Saved
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.git.trees import check_out
from githarness.report.wording import some_of
from githarness.review.scope import Scope
from githarness.state.runs import add_event
from githarness.workflows.job import Job
from githarness.workflows.stage import violations_of


def rebuilt(repository: Repository, saved: Saved, only: Sequence[str] = ()) -> Proposal:
    """The saved work on top of the files as they are now. `only` names agents or paths."""
    job = Job.of(selectors.worktree(repository))
    proposal, root = Proposal(job.change), repository.root
    entries = [(part.author, file.path) for part in saved.parts for file in part.files]
    for name in only:
        if not any(name == author or within([name], path, root) for author, path in entries):
            raise UsageError(f"Proposal {saved.id} has no part or file `{name}`.")
    saved.replay(proposal, lambda author, path: not only or author in only or within(only, path, root))
    permissions = Permissions(root, Scope(job.settings, job.policy, model_is_local=True), lambda _: True)
    # Checked again: the run may have been killed first, and the policy may have changed.
    if violations := violations_of(job, proposal, permissions).violations:
        raise UsageError(f"Proposal {saved.id} is rejected, and nothing was applied. {' '.join(violations)}")
    return proposal


def apply(proposal: Proposal) -> list[str]:
    """Returns the paths that changed. The index is left alone."""
    repository, files = proposal.repository, proposal.change.files
    written = [file.path for file in files if file.new]
    deleted = [file.old.path for file in files if file.old and file.old.path not in proposal.files]
    added = [file.path for file in files if file.new and (not file.old or file.old.path != file.path)]
    in_the_way = [path for path in added if os.path.lexists(repository.root / path)]
    in_the_way += [
        path for path in written if (folder := (repository.root / path).parent).resolve() != folder
    ]
    if in_the_way:
        raise UsageError(
            f"Something that git ignores, or a link, is in the way of {some_of(in_the_way)}. Nothing was applied."
        )
    with _uninterrupted():
        check_out(repository, proposal.tree, written, deleted)
    return [*written, *deleted]


def settle(
    repository: Repository, saved: Saved, decision: Literal["accepted", "rejected"], *, whole: bool = True
) -> None:
    add_event(repository.state_dir, saved.id, "proposal.decided", decision=decision)
    if whole:
        saved.decision = decision
        saved.save(repository.state_dir)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
