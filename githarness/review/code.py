"""Recognising code again after it has moved, been reformatted or gained a comment. Only digests are kept."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from itertools import accumulate
from posixpath import basename, splitext

from githarness.file_kinds import is_prose
from githarness.findings import Finding, finding_id
from githarness.git.change import FileChange, FileVersion
from githarness.text import split_lines

_HASH_COMMENTS = ".py .pyi .rb .sh .bash .zsh .fish .pl .r .ex .exs .jl .nix .yml .yaml .toml .cmake .mk .ps1"
_COMMENTS = {
    **dict.fromkeys([*_HASH_COMMENTS.split(), ""], r"(?<![$\\{])#.*"),
    **dict.fromkeys([".lua", ".sql", ".hs"], r"--.*"),
    **dict.fromkeys([".php", ".tf"], r"(?:#(?!\[)|//).*|/\*.*?\*/"),
}
_SLASH_COMMENTS = r"//.*|/\*.*?\*/"
_STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
# Brackets that a formatter adds only in order to split a line.
_WRAPPED = re.compile(r"(?m)^([ \t]*+)(.*) \(\r?\n((?:\1[ \t].*\n){1,40})\1\)")
_LONGEST_LINE = 2000
_LONGEST_STATEMENT = 40  # lines; more would come of a bracket in a comment or a long string
_NEIGHBOURS = 3
_WEIGHTS = (2, 4, 9, 3, 2, 1)  # of those before and after; the lines before say most about whose code it is
_MOST_TWINS = 30
_TRACED_FILES, _TRACED_LINES = 8, 3


@dataclass(frozen=True)
class Passage:
    """Some lines of one file, and what tells them from others that read the same."""

    digest: str
    length: int
    literal: bool  # whether comments count, as they must where the lines hold nothing else
    neighbours: Sequence[str]
    twins: Sequence[Sequence[str]]  # the neighbours of each other passage that reads the same


class Code:
    """One file without its spacing, comments, kind of quotes, trailing commas and closing semicolons."""

    def __init__(self, path: str, text: str, *, literal: bool = False) -> None:
        self._path, self._source, self._literal = path, text, literal
        comments = _COMMENTS.get(splitext(basename(path))[1].lower(), _SLASH_COMMENTS)
        pieces = re.compile(r"()()\s+" if literal else rf"({_STRING})|({comments})|\s+")
        plain = (
            pieces.sub(_plain, line).removesuffix(";") if len(line) < _LONGEST_LINE else line.strip()
            for line in split_lines(text)
        )
        rows = [(number, line) for number, line in enumerate(plain, 1) if line]
        self._numbers = [number for number, _ in rows]
        self._rows = [line for _, line in rows]
        for index, following in enumerate(self._rows[1:]):
            if following[0] in ")]}" and self._rows[index][1:]:
                self._rows[index] = self._rows[index].removesuffix(",")
        self._text = "".join(self._rows)
        self._offsets = list(accumulate(map(len, self._rows), initial=0))
        self._row_at = {offset: index for index, offset in enumerate(self._offsets)}

    @cached_property
    def unwrapped(self) -> "Code | None":
        """The same lines without the brackets that only split them. None if there are none."""
        text = self._source if self._literal else _WRAPPED.sub(r"\1\2\n\3\1", self._source)
        return Code(self._path, text) if text != self._source else None

    def passage(self, lines: range) -> Passage | None:
        """None if these lines hold no code."""
        rows = self._rows_of(lines)
        if not rows:
            return None
        text = "".join(self._rows[rows.start : rows.stop])
        digest = _digest(text)
        twins = [other for other in self._occurrences(digest, len(text)) if other != rows]
        nearest = sorted(twins, key=lambda other: abs(other.start - rows.start))[:_MOST_TWINS]
        return Passage(digest, len(text), self._literal, self._around(rows), list(map(self._around, nearest)))

    def find(self, passage: Passage, near: int) -> range | None:
        """The lines that are now this passage, and not one of its twins."""
        found = self._occurrences(passage.digest, passage.length)

        def likeness(rows: range, neighbours: Sequence[str]) -> int:
            pairs = zip(_WEIGHTS, self._around(rows), neighbours, strict=True)
            return sum(weight for weight, one, other in pairs if one == other)

        def lead(rows: range) -> int:
            twins = (likeness(rows, twin) for twin in passage.twins)
            return likeness(rows, passage.neighbours) - max(twins, default=0)

        found.sort(key=lambda rows: abs(self._numbers[rows.start] - near))
        best = max(found[: 2 * _MOST_TWINS], key=lead, default=None)
        are_all_there = len(passage.twins) < min(len(found), _MOST_TWINS)
        if best is None or not (are_all_there or lead(best) > 0):
            return self.unwrapped.find(passage, near) if self.unwrapped else None
        return range(self._numbers[best.start], self._numbers[best.stop - 1] + 1)

    def statement_around(self, lines: range) -> range:
        """These lines and those that round or square brackets join to them."""
        rows = self._rows_of(lines)
        if not rows:
            return lines
        starts = self._statement_starts()
        first, stop = starts[bisect_right(starts, rows.start) - 1], starts[bisect_left(starts, rows.stop)]
        return range(self._numbers[first], self._numbers[stop - 1] + 1)

    def identity(self, line: int) -> str | None:
        """What the statement at this line reads, and how many before it read the same."""
        rows = self._rows_of(self.statement_around(range(line, line + 1)))
        text = "".join(self._rows[rows.start : rows.stop])
        return f"{text} #{self._occurrences(_digest(text), len(text)).index(rows)}" if text else None

    def _rows_of(self, lines: range) -> range:
        return range(bisect_left(self._numbers, lines.start), bisect_left(self._numbers, lines.stop))

    def _occurrences(self, digest: str, length: int) -> list[range]:
        return [
            range(index, self._row_at[offset + length])
            for index, offset in enumerate(self._offsets)
            if offset + length in self._row_at and _digest(self._text[offset : offset + length]) == digest
        ]

    def _around(self, rows: range) -> list[str]:
        indexes = [*range(rows.start - _NEIGHBOURS, rows.start), *range(rows.stop, rows.stop + _NEIGHBOURS)]
        return [_digest(self._rows[index])[:6] if 0 <= index < len(self._rows) else "" for index in indexes]

    def _statement_starts(self) -> list[int]:
        starts, opened = [0], list[str]()
        for index, row in enumerate(self._rows, 1):
            for bracket in re.findall(r"[][(){}]", re.sub(_STRING, "", row[:_LONGEST_LINE])):
                opened = [*opened[-20:], bracket] if bracket in "([{" else opened[:-1]
            if index - starts[-1] > _LONGEST_STATEMENT:
                opened = []
            if opened[-1:] not in (["("], ["["]) or index == len(self._rows):
                starts.append(index)
        return starts


def _plain(piece: re.Match[str]) -> str:
    return f'"{piece[1][1:-1]}"' if piece[1] else ""


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def code_reader() -> Callable[[FileVersion, bool], Code]:
    """A function that gives a file's `Code`, literal or not, and reads each file once."""
    return cache(lambda version, literal: Code(version.path, version.text, literal=literal))


def passages_of(version: FileVersion, lines: range) -> list[Passage]:
    """The lines themselves, then their whole statements, which outlast a formatter that joins lines."""
    for literal in (is_prose(version.path), True):
        code = Code(version.path, version.text, literal=literal)
        spans = dict.fromkeys([lines, lines if literal else code.statement_around(lines)])
        if passages := list(filter(None, map(code.passage, spans))):
            joined = code.unwrapped and code.unwrapped.passage(code.statement_around(lines))
            is_new = joined and joined.digest not in {passage.digest for passage in passages}
            return [*passages, joined] if joined and is_new else passages
    return []


def statement_id(finding: Finding, version: FileVersion | None) -> str | None:
    """A second id for a finding about a line, which a reformat or a trailing comment does not change."""
    is_about_line = finding.rule in ("model", "broken-reference") and finding.excerpt
    if not (version and is_about_line) or (finding.excerpt and finding.excerpt.removed):
        return None
    identity = Code(version.path, version.text, literal=is_prose(version.path)).identity(finding.line)
    return identity and finding_id(finding.rule, finding.path, identity)


# A path, then a blob's id, or a line's digest after the `+` or `-` that says whether it came or went.
Trace = list[tuple[str, str]]


def trace_of(files: Iterable[FileChange]) -> Trace:
    """A few marks that these edits leave, by which they are recognised after an amend, a rebase or a squash."""
    trace: Trace = []
    for file in [file for file in files if file.edits][:_TRACED_FILES]:
        old, new = (_plain_lines(version) for version in (file.old, file.new))
        sign, lines = ("+", new - old) if new - old else ("-", old - new)
        longest = sorted(lines, key=lambda line: (-len(line), line))[:_TRACED_LINES]
        trace += [(file.path, sign + _digest(line)) for line in longest]
        trace.append((file.path, file.new.id if file.new else ""))
    return trace


def is_traced(trace: Sequence[Sequence[str]], version_of: Callable[[str], FileVersion | None]) -> bool:
    """Whether a tree has any of the marks."""
    digests = cache(lambda version: set(map(_digest, _plain_lines(version))))
    for path, mark in sorted(trace, key=lambda entry: entry[1].startswith(("+", "-"))):
        version = version_of(path)
        if mark == (version.id if version else ""):
            return True
        if version and mark.startswith(("+", "-")) and (mark[1:] in digests(version)) == (mark[0] == "+"):
            return True
    return False


def _plain_lines(version: FileVersion | None) -> set[str]:
    text = version.text.replace("'", '"') if version else ""
    return {"".join(line.split()) for line in split_lines(text)} - {""}
