"""Proposals on disk. Only what the agents wrote is kept, so no secret beside it is copied."""

import io
import json
import os
import shutil
from base64 import b64decode, b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from githarness.agents.proposal import Proposal
from githarness.errors import UsageError
from githarness.git.change import Edit, FileChange, FileVersion
from githarness.report.model import StageResult
from githarness.report.wording import some_of

KEPT_PROPOSALS = 50
_FILE = "proposal.json"
_WHOLE_FILE = Edit(range(1, 2**31), range(1, 2**31))


class SavedFile(BaseModel):
    path: str
    before: str | None  # blob ids
    after: str | None
    mode: str = "100644"
    splices: list[tuple[int, int, str]] = []  # which lines go, counted from 0, and in base64 what comes


class SavedPart(BaseModel):
    author: str
    files: list[SavedFile]


class StoredProposal(BaseModel):
    version: Literal[1] = 1
    id: str
    contract: dict[str, Any] = {}
    local_only: bool = False
    status: str = "INTERRUPTED"
    decision: Literal["accepted", "rejected", "superseded"] | None = None
    plan: list[str] = []  # the agents that are to work on it, in order
    remarks: list[str] = []  # questions, answers and feedback, which add to the brief
    stages: list[StageResult] = []
    parts: list[SavedPart] = []

    @property
    def finished_agents(self) -> set[str]:
        latest = {stage.agent: stage for stage in self.stages}
        return {agent for agent, stage in latest.items() if not stage.reason}

    def continued_as(self, run_id: str) -> "StoredProposal":
        return self.model_copy(update={"id": run_id, "status": "INTERRUPTED", "decision": None}, deep=True)

    def supersede(self, state_dir: Path) -> None:
        """A later run has taken it up. It can still be applied by its id."""
        self.decision = self.decision or "superseded"
        self.save(state_dir)

    def record(self, proposal: Proposal) -> None:
        trees = [proposal.base, *(tree for _, tree in proposal.parts)]
        self.parts = [
            SavedPart(
                author=author,
                files=[each for file in proposal.between(before, after).files for each in _saved(file)],
            )
            for (author, after), before in zip(proposal.parts, trees, strict=False)
        ]

    def replay(
        self, proposal: Proposal, wanted: Callable[[str, str], bool] = lambda _author, _path: True
    ) -> None:
        """Redo the work on `proposal`. What a file already has is left out; other differences are refused."""
        chosen = [[each for each in part.files if wanted(part.author, each.path)] for part in self.parts]
        last_done = {
            each.path: number
            for number, files in enumerate(chosen)
            for each in files
            if _is_at(proposal.files.get(each.path), each.after, each.mode)
        }
        for number, (part, files) in enumerate(zip(self.parts, chosen, strict=True)):
            current = proposal.files
            pending = [each for each in files if number > last_done.get(each.path, -1)]
            if moved := [each.path for each in pending if not _is_at(current.get(each.path), each.before)]:
                raise UsageError(
                    f"{some_of(moved)} changed since proposal {self.id} was made, so nothing was applied. "
                    "Restore the files, or run the task again."
                )
            proposal.write(
                part.author, {each.path: _content(each, current.get(each.path)) for each in pending}
            )
            if not all(_is_at(current.get(each.path), each.after) for each in pending):
                raise UsageError(
                    f"Proposal {self.id} is damaged, so nothing was applied. Run the task again."
                )

    def save(self, state_dir: Path) -> None:
        folder = folder_of(state_dir, self.id)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{_FILE}.{os.getpid()}"
        draft.write_text(json.dumps(self.model_dump(), indent=1), encoding="ascii")  # any file name survives
        draft.replace(folder / _FILE)


def folder_of(state_dir: Path, run_id: str) -> Path:
    return state_dir / "proposals" / run_id


def load(state_dir: Path, name: str | None) -> StoredProposal:
    """By any part of its id; without one, the newest that changes something and is undecided."""
    for path in sorted((state_dir / "proposals").glob(f"*/{_FILE}"), reverse=True):
        if name not in (None, "last") and str(name) not in path.parent.name:
            continue
        try:
            saved = StoredProposal.model_validate(json.loads(path.read_bytes()))
        except ValueError:
            raise UsageError(
                f"{path} is damaged, or from a newer githarness. Name another proposal."
            ) from None
        if name or (saved.parts and not saved.decision):
            return saved
    raise UsageError(f"There is no proposal `{name}`." if name else "No proposal is waiting.")


def prune(state_dir: Path) -> None:
    for folder in sorted((state_dir / "proposals").glob("*"), reverse=True)[KEPT_PROPOSALS:]:
        shutil.rmtree(folder, ignore_errors=True)


def _saved(file: FileChange) -> list[SavedFile]:
    old, new = file.old, file.new
    if old and (new is None or old.path != new.path):
        gone = SavedFile(path=old.path, before=old.id, after=None)
        return [gone, *(_saved(FileChange(file.change, None, new)) if new else [])]
    assert new
    lines = _lines(new)
    spans = file.edits if old and old.is_text and new.is_text else [_WHOLE_FILE]
    splices = [
        (gone.start - 1, gone.stop - 1, b64encode(b"".join(lines[come.start - 1 : come.stop - 1])).decode())
        for gone, come in spans
    ]
    return [
        SavedFile(path=new.path, before=old.id if old else None, after=new.id, mode=new.mode, splices=splices)
    ]


def _content(saved: SavedFile, current: FileVersion | None) -> tuple[str, bytes] | None:
    lines = _lines(current) if current else []
    for start, stop, text in reversed(saved.splices):
        lines[start:stop] = [b64decode(text)]
    return (saved.mode, b"".join(lines)) if saved.after else None


def _lines(version: FileVersion) -> list[bytes]:
    return io.BytesIO(version.data).readlines()


def _is_at(version: FileVersion | None, blob_id: str | None, mode: str | None = None) -> bool:
    return version.id == blob_id and mode in (None, version.mode) if version else blob_id is None
