"""Proposals on disk. Only what the agents wrote is kept, so no secret beside it is copied."""

import io
import os
import shutil
from base64 import b64decode, b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from githarness.agents.proposal import Proposal
from githarness.errors import UsageError
from githarness.git.change import FileChange, Version
from githarness.report.model import StageResult
from githarness.report.wording import some_of

KEPT_PROPOSALS = 50
_FILE = "proposal.json"


class SavedFile(BaseModel):
    path: str
    before: str | None  # blob ids
    after: str | None
    mode: str = "100644"
    splices: list[tuple[int, int, str]] = []  # which lines go, counted from 0, and in base64 what comes


class SavedPart(BaseModel):
    author: str
    files: list[SavedFile]


class Saved(BaseModel):
    version: Literal[1] = 1
    id: str
    contract: dict[str, Any] = {}
    local_only: bool = False
    status: str = "INTERRUPTED"
    decision: Literal["accepted", "rejected"] | None = None
    stages: list[StageResult] = []
    parts: list[SavedPart] = []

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
        """Redo the work on `proposal`. A file that already has it is left alone; any other difference is refused."""
        chosen = [
            (part.author, [each for each in part.files if wanted(part.author, each.path)])
            for part in self.parts
        ]
        finished = {each.path: each for _, files in chosen for each in files}
        done = {
            path for path, each in finished.items() if _is_at(proposal.files.get(path), each.after, each.mode)
        }
        for author, files in chosen:
            pending = [each for each in files if each.path not in done]
            if moved := [
                each.path for each in pending if not _is_at(proposal.files.get(each.path), each.before)
            ]:
                raise UsageError(
                    f"{some_of(moved)} changed since proposal {self.id} was made, so nothing was applied. "
                    "Restore the files, or run the task again."
                )
            proposal.write(
                author, {each.path: _content(each, proposal.files.get(each.path)) for each in pending}
            )

    def save(self, state_dir: Path) -> None:
        folder = folder_of(state_dir, self.id)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{_FILE}.{os.getpid()}"
        draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")
        draft.replace(folder / _FILE)


def folder_of(state_dir: Path, run_id: str) -> Path:
    return state_dir / "proposals" / run_id


def load(state_dir: Path, name: str | None) -> Saved:
    """By any part of its id; without one, the newest that changes something and is undecided."""
    for path in sorted((state_dir / "proposals").glob(f"*/{_FILE}"), reverse=True):
        if name not in (None, "last") and str(name) not in path.parent.name:
            continue
        try:
            saved = Saved.model_validate_json(path.read_bytes())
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
    spans = (
        [(each.old, each.new) for each in file.edits]
        if old and old.is_text and new.is_text
        else [(range(1, 2**31), range(1, 2**31))]
    )
    splices = [
        (gone.start - 1, gone.stop - 1, b64encode(b"".join(lines[come.start - 1 : come.stop - 1])).decode())
        for gone, come in spans
    ]
    return [
        SavedFile(path=new.path, before=old.id if old else None, after=new.id, mode=new.mode, splices=splices)
    ]


def _content(saved: SavedFile, current: Version | None) -> tuple[str, bytes] | None:
    lines = _lines(current) if current else []
    for start, stop, text in reversed(saved.splices):
        lines[start:stop] = [b64decode(text)]
    return (saved.mode, b"".join(lines)) if saved.after else None


def _lines(version: Version) -> list[bytes]:
    return io.BytesIO(version.data).readlines()


def _is_at(version: Version | None, blob_id: str | None, mode: str | None = None) -> bool:
    return version.id == blob_id and mode in (None, version.mode) if version else blob_id is None
