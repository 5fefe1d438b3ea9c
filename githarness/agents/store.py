"""Saving proposals, and applying them to the working tree.

Only what the agents wrote is saved, so no secret beside it is copied.
"""

import io
import json
import os
import signal
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from githarness.agents.permissions import AgentPermissions, within
from githarness.agents.proposal import Proposal
from githarness.agents.session import AgentSession
from githarness.agents.stage import violations_of
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.change import Edit, FileChange, FileVersion
from githarness.git.repository import Repository
from githarness.git.trees import check_out, differing_on_disk
from githarness.pipeline.job import Job
from githarness.report.model import StageResult
from githarness.report.wording import some_of
from githarness.state.runs import add_event
from githarness.temporary import remove_tree
from githarness.threads import in_background

KEPT_PROPOSALS = 50
_FILE = "proposal.json"
_WHOLE_FILE = Edit(range(1, 2**31), range(1, 2**31))

T = TypeVar("T")


class StoredFile(BaseModel):
    path: str
    before: str | None  # blob ids
    after: str | None
    mode: str = "100644"
    splices: list[tuple[int, int, str]] = []  # which lines go, counted from 0, and in base64 what comes


class StoredPart(BaseModel):
    author: str
    files: list[StoredFile]


class StoredProposal(BaseModel):
    version: Literal[1] = 1
    id: str
    contract: dict[str, Any] = {}
    local_only: bool = False
    status: str = "INTERRUPTED"
    decision: Literal["accepted", "rejected", "superseded"] | None = None
    plan: list[str] = []  # the agents that are to work on it, in order
    feedback: list[str] = Field(default=[], alias="remarks")  # with questions and answers; adds to the brief
    stages: list[StageResult] = []
    parts: list[StoredPart] = []

    @property
    def finished_agents(self) -> set[str]:
        latest = {stage.agent: stage for stage in self.stages}
        return {agent for agent, stage in latest.items() if not stage.reason}

    def continued_as(self, run_id: str) -> "StoredProposal":
        return self.model_copy(update={"id": run_id, "status": "INTERRUPTED", "decision": None}, deep=True)

    def supersede(self, state_dir: Path) -> None:
        """Note that a later run goes on with it. It can still be applied by its id."""
        self.decision = self.decision or "superseded"
        self.save(state_dir)

    def record(self, proposal: Proposal) -> None:
        trees = [proposal.base, *(tree for _, tree in proposal.parts)]
        self.parts = [
            StoredPart(
                author=author,
                files=[
                    stored for file in proposal.between(before, after).files for stored in _stored_files(file)
                ],
            )
            for (author, after), before in zip(proposal.parts, trees, strict=False)
        ]

    def save_work(self, session: AgentSession, proposal: Proposal) -> None:
        # Privacy mode shows `localOnly` code to the agents, and may be off when the work is resumed.
        is_private = session.settings.models.privacy and bool(session.job.policy.local_only)
        self.local_only = session.local_only or is_private
        self.record(proposal)
        self.save(proposal.repository.state_dir)

    def replay(
        self, proposal: Proposal, wanted: Callable[[str, str], bool] = lambda _author, _path: True
    ) -> None:
        """Redo the work on `proposal`. What a file already has is left out; other differences are refused."""
        chosen = [[file for file in part.files if wanted(part.author, file.path)] for part in self.parts]
        last_done = {
            file.path: number
            for number, files in enumerate(chosen)
            for file in files
            if _is_at(proposal.files.get(file.path), file.after, file.mode)
        }
        for number, (part, files) in enumerate(zip(self.parts, chosen, strict=True)):
            current = proposal.files
            pending = [file for file in files if number > last_done.get(file.path, -1)]
            if moved := [file.path for file in pending if not _is_at(current.get(file.path), file.before)]:
                raise UsageError(
                    f"{some_of(moved)} changed since proposal {self.id} was made, so nothing was applied. "
                    "Restore the files, or run the task again."
                )
            proposal.write(
                part.author, {file.path: _content(file, current.get(file.path)) for file in pending}
            )
            if not all(_is_at(current.get(file.path), file.after) for file in pending):
                raise UsageError(
                    f"Proposal {self.id} is damaged, so nothing was applied. Run the task again."
                )

    def save(self, state_dir: Path) -> None:
        folder = folder_of(state_dir, self.id)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{_FILE}.{os.getpid()}"
        # ASCII escapes keep a file name that is not UTF-8 intact.
        draft.write_text(json.dumps(self.model_dump(by_alias=True), indent=1), encoding="ascii")
        draft.replace(folder / _FILE)


def folder_of(state_dir: Path, run_id: str) -> Path:
    return state_dir / "proposals" / run_id


def load(state_dir: Path, name: str | None) -> StoredProposal:
    """Find a proposal by any part of its id or, without one, the newest that changes something and is undecided."""
    for path in sorted((state_dir / "proposals").glob(f"*/{_FILE}"), reverse=True):
        if name not in (None, "last") and str(name) not in path.parent.name:
            continue
        try:
            stored = StoredProposal.model_validate(json.loads(path.read_bytes()))
        except ValueError:
            raise UsageError(
                f"{path} is damaged, or from a newer githarness. Name another proposal."
            ) from None
        if name or (stored.parts and not stored.decision):
            return stored
    raise UsageError(f"There is no proposal `{name}`." if name else "No proposal is waiting.")


def prune(state_dir: Path) -> None:
    for folder in sorted((state_dir / "proposals").glob("*"), reverse=True)[KEPT_PROPOSALS:]:
        remove_tree(folder)


def _stored_files(file: FileChange) -> list[StoredFile]:
    old, new = file.old, file.new
    if old and (new is None or old.path != new.path):
        gone = StoredFile(path=old.path, before=old.id, after=None)
        return [gone, *(_stored_files(FileChange(file.change, None, new)) if new else [])]
    assert new
    lines = _lines(new)
    spans = (
        file.edits
        if old and old.is_text and new.is_text and not (old.is_wide or new.is_wide)
        else [_WHOLE_FILE]
    )
    splices = [
        (gone.start - 1, gone.stop - 1, b64encode(b"".join(lines[come.start - 1 : come.stop - 1])).decode())
        for gone, come in spans
    ]
    return [
        StoredFile(
            path=new.path, before=old.id if old else None, after=new.id, mode=new.mode, splices=splices
        )
    ]


def _content(stored: StoredFile, current: FileVersion | None) -> tuple[str, bytes] | None:
    lines = _lines(current) if current else []
    for start, stop, text in reversed(stored.splices):
        lines[start:stop] = [b64decode(text)]
    return (stored.mode, b"".join(lines)) if stored.after else None


def _lines(version: FileVersion) -> list[bytes]:
    return io.BytesIO(version.data).readlines()


def _is_at(version: FileVersion | None, blob_id: str | None, mode: str | None = None) -> bool:
    return version.id == blob_id and mode in (None, version.mode) if version else blob_id is None


def rebuilt(repository: Repository, stored: StoredProposal, only: Sequence[str] = ()) -> Proposal:
    """The saved work on top of the files as they are now. `only` names agents or paths."""
    job = Job.of(selectors.worktree(repository))
    proposal, root = Proposal(job.change), repository.root
    entries = [(part.author, file.path) for part in stored.parts for file in part.files]
    for name in only:
        if not any(name == author or within([name], path, root) for author, path in entries):
            raise UsageError(f"Proposal {stored.id} has no part or file `{name}`.")
    stored.replay(proposal, lambda author, path: not only or author in only or within(only, path, root))
    permissions = AgentPermissions.of(job, lambda _: True, is_local=True)
    # It is checked again, since the run may have been killed first, and the policy may have changed.
    if violations := violations_of(job, proposal, permissions).violations:
        raise UsageError(f"Proposal {stored.id} is rejected, and nothing was applied. {' '.join(violations)}")
    return proposal


def apply(proposal: Proposal) -> list[str]:
    """Write the proposal to the working tree, not the index, and return the paths that changed."""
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


def accept(proposal: Proposal, stored: StoredProposal, *, whole: bool = True) -> list[str]:
    """Apply it and note the decision, with no room for an interruption between the two."""

    def both() -> list[str]:
        paths = apply(proposal)
        settle(proposal.repository, stored, "accepted", whole=whole)
        return paths

    return _uninterrupted(both)


def settle(
    repository: Repository,
    stored: StoredProposal,
    decision: Literal["accepted", "rejected"],
    *,
    whole: bool = True,
) -> None:
    """Record a person's decision. A proposal of which only a part was taken stays undecided."""
    add_event(repository.state_dir, stored.id, "proposal.decided", decision=decision)
    if whole:
        stored.decision = decision
        stored.save(repository.state_dir)


def _is_obstructed(root: Path, path: str, replaced: Collection[str]) -> bool:
    target = root / path
    if target.is_dir() and not target.is_symlink():
        inside = (entry for entry in target.rglob("*") if entry.is_symlink() or not entry.is_dir())
        if any(entry.relative_to(root).as_posix() not in replaced for entry in inside):
            return True
    elif path not in replaced and os.path.lexists(target):
        return True
    folders = (root / folder for folder in PurePosixPath(path).parents[:-1] if str(folder) not in replaced)
    return any(folder.is_symlink() or folder.is_file() for folder in folders)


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
