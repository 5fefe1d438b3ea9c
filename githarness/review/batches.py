"""Cutting a change into chunks, which are cached, and grouping those into batches, which are reviewed together."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from githarness.context.syntax import language_of
from githarness.file_kinds import is_prose, is_test_or_example
from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.tools.listing import Row, diff_rows, follows, heading_of, render, snippet_text

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

CHUNK_TOKENS = 4000
_WORD = re.compile(r"[A-Za-z_]\w{3,}")
_MOST_HOLDERS = 12  # a word in more chunks than this says nothing about which belong together


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some of one file's changed lines, with their surroundings."""

    file: FileChange
    rows: Sequence[Row]
    cut_from: "Chunk | None" = None  # the chunk as planned, before it was cut to a window or given context
    related: Sequence["Snippet"] = ()
    enclosing: "Snippet | None" = None  # the lines of `rows` that were added as context

    @property
    def whole(self) -> "Chunk":
        return self.cut_from or self

    @cached_property
    def text(self) -> str:
        return render(heading_of(self.file), self.rows)

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens("".join([self.text, *map(snippet_text, self.related)]))


Batch = list[Chunk]


def chunks_of(file: FileChange) -> list[Chunk]:
    # Code that can be parsed gets its enclosing definitions later.
    margin = 2 if is_prose(file.path) else 3 if language_of(file.path) else 8
    around = (range(edit.new.start - margin, edit.new.stop + margin) for edit in file.reviewed_edits)
    return [Chunk(file, part.rows) for part in cut(Chunk(file, diff_rows(file, around)), CHUNK_TOKENS)]


def group(chunks: Sequence[Chunk], limit: int) -> list[Batch]:
    """Batches of at most `limit` tokens. Each grows by the chunk that shares most rare names with it."""
    ordered = sorted(
        chunks, key=lambda chunk: (is_prose(chunk.file.path), is_test_or_example(chunk.file.path))
    )
    if sum(chunk.tokens for chunk in chunks) <= limit:
        return [ordered] if ordered else []
    names = [_names_in(chunk) for chunk in ordered]
    holders = defaultdict(list)
    for index, own in enumerate(names):
        for name in own:
            holders[name].append(index)
    waiting, batches = dict.fromkeys(range(len(ordered))), []
    while waiting:
        members, room, closeness = list[int](), limit, defaultdict[int, float](float)
        while waiting:
            fitting = [index for index in closeness if index in waiting and ordered[index].tokens <= room]
            chosen = max(fitting, key=lambda index: (closeness[index], -index), default=next(iter(waiting)))
            if members and ordered[chosen].tokens > room:
                break
            del waiting[chosen]
            members.append(chosen)
            room -= ordered[chosen].tokens
            for sharing in (holders[name] for name in names[chosen] if len(holders[name]) <= _MOST_HOLDERS):
                for index in sharing:
                    closeness[index] += 1 / len(sharing)
        batches.append([ordered[index] for index in sorted(members)])
    return batches


def _names_in(chunk: Chunk) -> list[str]:
    """The names in a chunk and in its file's name, by which other files import it."""
    text = "\n".join([PurePosixPath(chunk.file.path).stem, *(row.text for row in chunk.rows)])
    return sorted({chunk.file.path, *_WORD.findall(text)})


def halve(batch: Batch) -> list[Batch]:
    """Smaller batches covering the same changed lines; only one if it cannot be split."""
    if len(batch) > 1:
        return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [[chunk] for chunk in cut(batch[0], estimate_tokens(batch[0].text) * 2 // 3)]


def cut(chunk: Chunk, limit: int) -> list[Chunk]:
    if chunk.tokens <= limit:
        return [chunk]
    parts = _slices(chunk.rows, limit - estimate_tokens(heading_of(chunk.file)))
    return [Chunk(chunk.file, rows, chunk.whole) for rows in parts if any(row.mark != " " for row in rows)]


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
