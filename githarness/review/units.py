"""Cutting a change into pieces, and packing those into units of one request each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.review.listing import Row, diff_rows, follows, heading_of, render

SURROUNDING_LINES = 8
# Small units are reviewed better, and sooner, since they are sent side by side.
PIECE_TOKENS = 4000
_SMALLEST_UNIT_TOKENS = 1500


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of one file's changed lines, with their surroundings."""

    file: FileChange
    rows: Sequence[Row]
    cut_from: "Piece | None" = None  # when a window was too small for it

    @property
    def whole(self) -> "Piece":
        return self.cut_from or self

    @cached_property
    def text(self) -> str:
        return render(heading_of(self.file), self.rows)

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


Unit = list[Piece]


def pieces_of(file: FileChange) -> list[Piece]:
    around = (
        range(edit.new.start - SURROUNDING_LINES, edit.new.stop + SURROUNDING_LINES) for edit in file.edits
    )
    return [Piece(file, part.rows) for part in _cut(Piece(file, diff_rows(file, around)), PIECE_TOKENS)]


def pack(pieces: Sequence[Piece], room: int, concurrency: int) -> list[Unit]:
    """Neighbouring files share a unit, in as many units as can be under way at once."""
    share = sum(piece.tokens for piece in pieces) // concurrency
    limit = min(room, PIECE_TOKENS, max(share, _SMALLEST_UNIT_TOKENS))
    units: list[Unit] = []
    used = limit
    for piece in [part for whole in pieces for part in _cut(whole, room)]:
        if used + piece.tokens > limit:
            units.append([])
            used = 0
        units[-1].append(piece)
        used += piece.tokens
    return units


def halve(unit: Unit) -> list[Unit]:
    """Smaller units covering the same changed lines; only one if it cannot be split."""
    if len(unit) > 1:
        return [unit[: len(unit) // 2], unit[len(unit) // 2 :]]
    return [[piece] for piece in _cut(unit[0], unit[0].tokens * 2 // 3)]


def _cut(piece: Piece, limit: int) -> list[Piece]:
    if piece.tokens <= limit:
        return [piece]
    parts = _slices(piece.rows, limit - estimate_tokens(heading_of(piece.file)))
    return [Piece(piece.file, rows, piece.whole) for rows in parts if any(row.mark != " " for row in rows)]


def _slices(rows: Sequence[Row], limit: int) -> Iterator[Sequence[Row]]:
    start = 0
    while start < len(rows):
        stop, used = start, 0
        while (
            stop < len(rows)
            and (used := used + estimate_tokens(f"{rows[stop].line} {rows[stop].text}\n")) <= limit
        ):
            stop += 1
        if stop < len(rows):
            choices = range(max(stop, start + 1), (start + stop) // 2, -1)
            stop = min(choices, key=lambda index: _harm_of_cutting_before(rows, index))
        yield rows[start:stop]
        start = stop


def _harm_of_cutting_before(rows: Sequence[Row], index: int) -> tuple[int, int]:
    """Best between hunks, then after a blank line at the shallowest indentation."""
    if index == len(rows) or not follows(rows[index], rows[index - 1]):
        return 0, 0
    text = rows[index].text
    starts_block = text.strip() and not rows[index - 1].text.strip()
    return 1 if starts_block else 2, len(text) - len(text.lstrip())
