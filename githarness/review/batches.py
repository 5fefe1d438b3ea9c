"""Cutting a change into pieces, and packing those into units of one request each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from githarness.context.syntax import language_of
from githarness.file_kinds import is_prose, is_source_code, is_test_or_example
from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.tools.listing import Row, diff_rows, follows, heading_of, render, snippet_text

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

# One word proves little; two kinds of danger in the same edit, or one in a sensitive place, seldom coincide.
_DANGERS = (
    r"authenticat|authoriz|permission|passw|csrf|jwt|oauth|tenant|is_?admin|credential",
    r"crypt|hmac|cipher|nonce|verify_?sig|\btls\b|\bssl\b",
    r"mutex|semaphore|atomic|synchronized|\.r?(?:un)?lock\(|\block\b|go func|threading\.",
    r"shell ?= ?true|\beval\(|\bexec\(|os\.system|pickle\.|innerhtml|\bunsafe\b|memcpy|strcpy",
    r"\b(?:delete from|drop table|alter table|insert into|select \S+ from)\b|rollback|rmtree|removeall",
    r"payment|refund|invoice|\bcharge|\bbalance\b|billing",
)
_SENSITIVE_PATH = r"(?:^|[/_.-])(?:auth[nz]?|security|crypto|payments?|billing|migrations?)(?:[/_.-]|$)"
# Small units are reviewed better, and sooner, since they are sent side by side.
CHUNK_TOKENS = 4000
_UNHURRIED_UNIT_TOKENS = 14_000
_UNIT_TOKENS = (2400, 3200, 4500, 6000, 7500, 9000)


def is_risky(path: str, rows: Sequence[Row]) -> bool:
    if is_test_or_example(path) or not (is_source_code(path) or path.endswith(".sql")):
        return False
    changed = "\n".join(row.text for row in rows if row.mark != " ").lower()
    signs = sum(bool(danger.search(changed)) for danger in _dangers())
    return signs >= 2 or (signs == 1 and bool(re.search(_SENSITIVE_PATH, path.lower())))


@cache
def _dangers() -> list[re.Pattern[str]]:
    return [re.compile(danger) for danger in _DANGERS]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some of one file's changed lines, with their surroundings."""

    file: FileChange
    rows: Sequence[Row]
    cut_from: "Chunk | None" = None  # the piece as planned, before it was cut to a window or given context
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

    @cached_property
    def is_risky(self) -> bool:
        return is_risky(self.file.path, self.rows)


Batch = list[Chunk]


def chunks_of(file: FileChange) -> list[Chunk]:
    # Code that can be parsed gets its enclosing definitions later.
    margin = 2 if is_prose(file.path) else 3 if language_of(file.path) else 8
    around = (range(edit.new.start - margin, edit.new.stop + margin) for edit in file.edits)
    return [Chunk(file, part.rows) for part in cut(Chunk(file, diff_rows(file, around)), CHUNK_TOKENS)]


def pack(chunks: Sequence[Chunk], room: int, concurrency: int, *, unhurried: bool) -> list[Batch]:
    """The smallest units that can all be under way at once. Code stays beside code, for defects between files."""
    ordered = sorted(chunks, key=lambda each: (is_prose(each.file.path), is_test_or_example(each.file.path)))
    # A defect that spans two units is missed, or reported twice; only a quick answer is worth that.
    for limit in (_UNHURRIED_UNIT_TOKENS,) if unhurried else _UNIT_TOKENS:
        if len(batches := _filled(ordered, min(limit, room))) <= concurrency:
            break
    return batches


def _filled(chunks: Sequence[Chunk], limit: int) -> list[Batch]:
    batches: list[Batch] = []
    used = limit
    for chunk in chunks:
        if used + chunk.tokens > limit:
            batches.append([])
            used = 0
        batches[-1].append(chunk)
        used += chunk.tokens
    return batches


def halve(batch: Batch) -> list[Batch]:
    """Smaller units covering the same changed lines; only one if it cannot be split."""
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
