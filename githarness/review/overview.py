"""What a change does, in the critique's words.

Each note belongs to one chunk and is cached with it, so a note lasts exactly as long as the code that it is about.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import chain, zip_longest
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from githarness.file_kinds import is_prose, is_test_or_example
from githarness.git.change import Change
from githarness.report.model import Note, NoteKind
from githarness.review.batches import Batch, Chunk
from githarness.review.intent import Intent
from githarness.secrets import mask
from githarness.state.store import Store
from githarness.text import collapse_whitespace, printable, shorten

_MOST_NOTES: dict[NoteKind, int] = {"does": 4, "look": 2, "unmentioned": 3}
_LONGEST_NOTE = 300
_KIND = "overviews2"  # a new layout takes a new name


class ReportedNote(BaseModel):
    model_config = ConfigDict(defer_build=True)

    kind: NoteKind
    path: str = ""
    line: int | None = None
    text: str


def _usable(given: object) -> list[ReportedNote]:
    """Leaves out what is no note, which must not cost the findings beside it."""
    notes = []
    for note in given if isinstance(given, list) else ():
        with suppress(ValidationError):
            notes.append(ReportedNote.model_validate(note))
    return notes


ReportedOverview = Annotated[list[ReportedNote], BeforeValidator(_usable)]


class ChunkNote(NamedTuple):
    """Open pull requests store this by position."""

    kind: NoteKind
    text: str
    row: int  # an index into the chunk's rows, which holds wherever the chunk moves
    rank: int  # among the notes of its kind in one reply
    description: str  # a digest of the pull request's description that the model saw


def attached(reported: Sequence[ReportedNote], batch: Batch, intent: Intent) -> dict[Chunk, list[ChunkNote]]:
    """The notes by the chunk that they point into. Only one on what the change does may point nowhere."""
    wholes, notes = list(dict.fromkeys(chunk.whole for chunk in batch)), dict[Chunk, list[ChunkNote]]()
    for kind, most in _MOST_NOTES.items():
        if kind == "unmentioned" and not (intent.title or intent.body or intent.messages):
            continue
        of_kind = [note for note in reported if note.kind == kind and note.text.strip()]
        for rank, note in enumerate(of_kind[:most]):
            named = [chunk for chunk in wholes if f"/{chunk.file.path}".endswith(f"/{note.path}")]
            if chunks := named or (wholes[:1] if kind == "does" else []):
                chunk, row = _nearest(chunks, note.line)
                text = shorten(printable(collapse_whitespace(mask(note.text))), _LONGEST_NOTE)
                notes.setdefault(chunk, []).append(ChunkNote(kind, text, row, rank, _digest(intent)))
    return notes


def overview_of(notes: Mapping[Chunk, Sequence[ChunkNote]], intent: Intent) -> list[Note]:
    """The notes that say most: those on code before those on tests or prose, and each reply's first ones."""

    def order(chunk: Chunk, note: ChunkNote) -> tuple[bool, int, str, int]:
        path = chunk.file.path
        return is_prose(path) or is_test_or_example(path), note.rank, path, chunk.rows[note.row].line

    pairs = sorted(((chunk, note) for chunk in notes for note in notes[chunk]), key=lambda pair: order(*pair))
    return _few(
        [
            Note(
                note.kind,
                note.text,
                printable(mask(chunk.file.path)),
                min(chunk.rows[note.row].line, chunk.file.new.line_count) if chunk.file.new else 0,
                is_outdated=note.kind == "unmentioned" and note.description != _digest(intent),
            )
            for chunk, note in pairs
        ]
    )


def remember(change: Change, notes: Sequence[Note]) -> None:
    """Keep a review's overview in the clone, for `overview_of_branch`."""
    record = {
        "base": change.base,
        "notes": list(map(asdict, notes)),
        "blobs": {note.path: _blob_id(change, note.path) for note in notes},
        # A hook skips the files that were reviewed before, so it speaks only for those that it has notes on.
        "speaks_for": list(change.by_path) if change.stage == "pr" else [note.path for note in notes],
    }
    Store(change.repository.state_dir, _KIND).put(change.head, record)


def overview_of_branch(change: Change, commits: Sequence[str]) -> list[Note]:
    """What the reviews in this clone said of these commits, given newest first. Each edit counts once."""
    store, reviews = Store(change.repository.state_dir, _KIND), list[list[Note]]()
    spoken_for: dict[str, set[str]] = {}  # the paths of the newer reviews, by the base to which each reaches
    for commit in commits:
        # A commit is reviewed before it exists, and so under the name of its tree.
        tree = change.repository.tree(commit)
        names = [commit, tree] if tree else [commit]
        spoken_for = {base: paths for base, paths in spoken_for.items() if base not in names}
        for record in filter(None, map(store.get, names)):
            wanted = change.by_path.keys() - set().union(*spoken_for.values())
            notes = [Note(**note) for note in record["notes"] if note["path"] in wanted]
            reviews.insert(0, _still_true(notes, record["blobs"], change))
            spoken_for.setdefault(record["base"], set()).update(record["speaks_for"])
    return _few(list(filter(None, chain.from_iterable(zip_longest(*reviews)))))


def _still_true(notes: Sequence[Note], blobs: Mapping[str, str], change: Change) -> list[Note]:
    """A later edit to a file may have mended what a note pointed at. What a commit did stays true."""
    edited = {path for path, blob_id in blobs.items() if blob_id != _blob_id(change, path)}
    return [
        replace(note, line=0) if note.path in edited else note
        for note in notes
        if note.kind == "does" or note.path not in edited
    ]


def _blob_id(change: Change, path: str) -> str:
    file = change.by_path.get(path)
    return file.new.id if file and file.new else ""


def _few(notes: Sequence[Note]) -> list[Note]:
    """The first notes of each kind, without repeats."""
    distinct = {(note.kind, note.text): note for note in notes}.values()
    return [
        note
        for kind, most in _MOST_NOTES.items()
        for note in [note for note in distinct if note.kind == kind][:most]
    ]


def _nearest(chunks: Sequence[Chunk], line: int | None) -> tuple[Chunk, int]:
    """The chunk and row that are nearest to a line, or without one the first changed row."""
    rows = ((chunk, index, row) for chunk in chunks for index, row in enumerate(chunk.rows))
    chunk, index, _ = min(rows, key=lambda found: abs(found[2].line - line) if line else found[2].mark == " ")
    return chunk, index


def _digest(intent: Intent) -> str:
    return sha256(ascii((intent.title, intent.body)).encode()).hexdigest()[:8]
