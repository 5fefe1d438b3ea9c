"""Fitting chosen lines into a budget."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from githarness.context.outline import Definition
from githarness.context.sources import Source
from githarness.context.uses import Use
from githarness.git.change import FileVersion

CHARACTERS_PER_TOKEN = 3
SHORT_DEFINITION_LINES = 30
_ROW_OVERHEAD = 6
_LONGEST_SIGNATURE = 12


class Snippet(NamedTuple):
    version: FileVersion
    spans: tuple[range, ...]  # of 1-based lines
    why: str


class SnippetOption(NamedTuple):
    """One thing worth showing, in its shortest form and in a fuller one."""

    source: Source
    why: str
    brief: Sequence[range]
    full: Sequence[range]


class Packer:
    def __init__(self) -> None:
        self.used = 0
        self._lines: dict[Source, set[int]] = {}
        self._reasons: dict[Source, dict[str, None]] = {}
        self._widths: dict[Source, list[int]] = {}
        self._known: dict[Source, set[int]] = {}

    def assume(self, source: Source, spans: Iterable[range]) -> None:
        """Count these lines as free, because they are shown anyway."""
        self._known.setdefault(source, set()).update(*spans)

    def add(self, source: Source, spans: Iterable[range], tokens: int, why: str = "") -> bool:
        """Take these lines if everything taken so far still fits in `tokens`."""
        if source not in self._widths:
            self._widths[source] = list(map(len, source.data.removesuffix(b"\n").split(b"\n")))
        widths, taken, known = self._widths[source], self._lines.get(source, ()), self._known.get(source, ())
        lines = {
            line
            for span in spans
            for line in span
            if 0 < line <= len(widths) and line not in taken and line not in known
        }
        if not lines:
            return True
        heading = 0 if taken or not why else len(source.path) + len(why)
        cost = -(-(heading + sum(widths[line - 1] + _ROW_OVERHEAD for line in lines)) // CHARACTERS_PER_TOKEN)
        if self.used + cost > tokens:
            return False
        self.used += cost
        self._lines.setdefault(source, set()).update(lines)
        self._reasons.setdefault(source, {})[why] = None
        return True

    def fill(self, options: Iterable[SnippetOption], tokens: int) -> None:
        """Add the short form of every option that fits, then as many full forms as fit."""
        for option in [
            option for option in options if self.add(option.source, option.brief, tokens, option.why)
        ]:
            self.add(option.source, option.full, tokens, option.why)

    @property
    def snippets(self) -> list[Snippet]:
        return [
            Snippet(source.version, spans_of(lines), "; ".join(list(self._reasons[source])[:3]))
            for source, lines in self._lines.items()
        ]


def spans_of(lines: Iterable[int]) -> tuple[range, ...]:
    spans: list[range] = []
    for line in sorted(lines):
        start = spans.pop().start if spans and spans[-1].stop == line else line
        spans.append(range(start, line + 1))
    return tuple(spans)


def signature_of(definition: Definition) -> range:
    return range(
        max(definition.first, definition.line - 2),
        min(definition.signature_end, definition.line + _LONGEST_SIGNATURE) + 1,
    )


def name_lines(source: Source, line: int) -> list[range]:
    """Where the definitions around a line are named."""
    return [range(definition.line, definition.line + 1) for definition in source.outline.around(line)]


def use_option(source: Source, use: Use, why: str) -> SnippetOption:
    call = range(use.line, min(use.last, use.line + 6) + 1)
    around = source.outline.around(use.line)
    if not around:
        return SnippetOption(source, why, [call], ())
    near = range(max(around[-1].first, call.start - 2), min(around[-1].last + 1, call.stop + 3))
    return SnippetOption(source, why, [call, *name_lines(source, use.line)[-1:]], [near])


def definition_option(source: Source, definition: Definition, why: str) -> SnippetOption:
    return SnippetOption(
        source, why, [*name_lines(source, definition.line), signature_of(definition)], [definition.lines]
    )
