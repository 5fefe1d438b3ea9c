"""Cutting a change into pieces, and packing those into units of one request each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from githarness.context.languages import is_test_or_example
from githarness.context.syntax import language_of
from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.review.listing import Row, diff_rows, follows, heading_of, render, snippet_text
from githarness.review.risk import is_risky

if TYPE_CHECKING:
    from githarness.context.engine import Snippet

_PROSE = (".md", ".mdx", ".rst", ".adoc", "CHANGES", "CHANGELOG", "README", "LICENSE", "NEWS", "AUTHORS")
# Small units are reviewed better, and sooner, since they are sent side by side.
PIECE_TOKENS = 4000
_UNHURRIED_UNIT_TOKENS = 14_000
_UNIT_TOKENS = (2400, 3200, 4500, 6000, 7500, 9000)


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of one file's changed lines, with their surroundings."""

    file: FileChange
    rows: Sequence[Row]
    cut_from: "Piece | None" = None  # the piece as planned, before it was cut to a window or given context
    related: Sequence["Snippet"] = ()
    enclosing: "Snippet | None" = None  # the lines of `rows` that were added as context

    @property
    def whole(self) -> "Piece":
        return self.cut_from or self

    @cached_property
    def text(self) -> str:
        return render(heading_of(self.file), self.rows)

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens("".join([self.text, *map(snippet_text, self.related)]))

    @cached_property
    def is_risky(self) -> bool:
        return is_risky(self.file.path, self.rows)


Unit = list[Piece]


def is_prose(path: str) -> bool:
    return path.endswith(_PROSE)


def pieces_of(file: FileChange) -> list[Piece]:
    # Code that can be parsed gets its enclosing definitions later.
    margin = 2 if is_prose(file.path) else 3 if language_of(file.path) else 8
    around = (range(edit.new.start - margin, edit.new.stop + margin) for edit in file.edits)
    return [Piece(file, part.rows) for part in cut(Piece(file, diff_rows(file, around)), PIECE_TOKENS)]


def pack(pieces: Sequence[Piece], room: int, concurrency: int, *, unhurried: bool) -> list[Unit]:
    """The smallest units that can all be under way at once. Code stays beside code, for defects between files."""
    ordered = sorted(pieces, key=lambda each: (is_prose(each.file.path), is_test_or_example(each.file.path)))
    # A defect that spans two units is missed, or reported twice; only a quick answer is worth that.
    for limit in (_UNHURRIED_UNIT_TOKENS,) if unhurried else _UNIT_TOKENS:
        if len(units := _filled(ordered, min(limit, room))) <= concurrency:
            break
    return units


def _filled(pieces: Sequence[Piece], limit: int) -> list[Unit]:
    units: list[Unit] = []
    used = limit
    for piece in pieces:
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
    return [[piece] for piece in cut(unit[0], estimate_tokens(unit[0].text) * 2 // 3)]


def cut(piece: Piece, limit: int) -> list[Piece]:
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
