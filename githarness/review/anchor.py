"""Locating a quote in the code. The model's line number only breaks ties."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from githarness.git.change import FileChange, FileVersion
from githarness.text import collapse_whitespace, printable, split_lines

_LISTING_PREFIX = re.compile(r"^\s*\d+[+ ]|^[+-]|^\s*\d+$")
_SHORTEST_FRAGMENT = 6


@dataclass(frozen=True)
class Anchor:
    version: FileVersion
    span: range
    removed: bool = False  # the lines are in the old version
    verbatim: bool = True  # the quote was these whole lines, so a replacement for it replaces them


@dataclass(frozen=True)
class QuotedFile:
    """A file that a finding names, which the change may or may not have touched."""

    version: FileVersion
    file: FileChange | None = None
    shown: Collection[int] = ()  # the lines that the model was given

    def locate(self, quote: str, hint: int | None) -> Anchor | None:
        quoted = split_lines(quote)
        readings = (quoted, [_LISTING_PREFIX.sub("", line) for line in quoted])
        for wanted in (
            [collapse_whitespace(line) for line in reading if line.strip()] for reading in readings
        ):
            if wanted and (anchors := list(self.occurrences(wanted))):
                return min(anchors, key=lambda anchor: self._distance(anchor, hint))
        return None

    def guess(self, quote: str, hint: int | None) -> Anchor | None:
        """For a misquoted finding that reflection kept: the most similar shown line, else the line it named."""
        lines = self.version.lines
        shown = [collapse_whitespace(lines[line - 1])[:300] for line in self.shown if line <= len(lines)]
        similar = get_close_matches(
            collapse_whitespace(quote.strip().partition("\n")[0])[:300], shown, n=1, cutoff=0.7
        )
        found = self.locate(similar[0], hint) if similar else None
        line = found.span.start if found and not found.removed else hint
        line = line or min(
            self.file.added_lines if self.file and self.file.added_lines else self.shown, default=1
        )
        if not 1 <= line <= len(lines):
            return None
        return Anchor(self.version, range(line, line + 1), removed=self._is_deleted, verbatim=False)

    def position(self, anchor: Anchor) -> int:
        """The line to report. Removed code is reported where it used to be."""
        if anchor.removed and self.file and self.file.new:
            return max(1, min(self.file.new_position(anchor.span.start), len(self.file.new.lines)))
        return anchor.span.start

    @property
    def _is_deleted(self) -> bool:
        return bool(self.file and not self.file.new)

    def occurrences(self, wanted: list[str]) -> Iterator[Anchor]:
        if not self._is_deleted:
            yield from (
                Anchor(self.version, span, verbatim=whole) for span, whole in _find(wanted, self.version)
            )
        if self.file and self.file.old:
            removed = {line for edit in self.file.edits for line in edit.old}
            for span, whole in _find(wanted, self.file.old):
                if not removed.isdisjoint(span):
                    yield Anchor(self.file.old, span, removed=True, verbatim=whole)

    def _distance(self, anchor: Anchor, hint: int | None) -> tuple[int, ...]:
        line = self.position(anchor)
        added = bool(self.file and not anchor.removed and not self.file.added_lines.isdisjoint(anchor.span))
        pointed_at = not anchor.removed and hint in anchor.span
        return (
            not (anchor.removed or line in self.shown),
            not (pointed_at and anchor.verbatim),
            not (added or anchor.removed),
            not anchor.verbatim,
            not added,
            abs(line - (hint or 0)),
        )


def _find(wanted: list[str], version: FileVersion) -> Iterator[tuple[range, bool]]:
    """Runs of lines that hold the wanted ones, whatever their spacing, and whether they hold nothing else."""
    code = [
        (number, collapse_whitespace(printable(line)))
        for number, line in enumerate(version.lines, 1)
        if line.strip()
    ]
    fragments_count = sum(map(len, wanted)) >= _SHORTEST_FRAGMENT
    for start in range(len(code) - len(wanted) + 1):
        if wanted[0] not in code[start][1]:
            continue
        numbers, lines = zip(*code[start : start + len(wanted)], strict=True)
        whole = list(lines) == wanted
        if whole or (fragments_count and all(part in line for part, line in zip(wanted, lines, strict=True))):
            yield range(numbers[0], numbers[-1] + 1), whole
