"""Choosing the code that a reviewer needs beside a diff."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from posixpath import normpath
from typing import NamedTuple

from githarness.context.neighbours import Neighbours
from githarness.context.outline import Definition
from githarness.context.references import clue_to
from githarness.context.sources import Source
from githarness.context.stale_uses import Affected, Confidence, stale_uses_of
from githarness.context.syntax import family_of
from githarness.context.uses import Use
from githarness.file_kinds import is_test_or_example
from githarness.git.change import Change, Edit, FileChange, FileVersion

CHARACTERS_PER_TOKEN = 3
SHORT_DEFINITION_LINES = 30
_ROW_OVERHEAD = 6
_LONGEST_SIGNATURE = 12
__all__ = ["ContextSelector", "Snippet"]

STALE_USE_TOKENS = 1500
_USES_PER_DOUBT = {
    Confidence.STALE: 12,
    Confidence.DEDUCED: 10,
    Confidence.LIKELY: 10,
    Confidence.POSSIBLE: 5,
    Confidence.REMOTE: 3,
}
_SYMBOL = re.compile(r"(?:(\w+)(?:\.|::|#|->))?([\w$]+)(?:\(.*\))?$")


class Snippet(NamedTuple):
    version: FileVersion
    spans: tuple[range, ...]  # of 1-based lines
    why: str


class Choice(NamedTuple):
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
        """These lines are shown anyway."""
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

    def fill(self, choices: Iterable[Choice], tokens: int) -> None:
        """Each in brief, then the best ones in full."""
        for each in [each for each in choices if self.add(each.source, each.brief, tokens, each.why)]:
            self.add(each.source, each.full, tokens, each.why)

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
    return [range(each.line, each.line + 1) for each in source.outline.around(line)]


def use_choice(source: Source, use: Use, why: str) -> Choice:
    call = range(use.line, min(use.last, use.line + 6) + 1)
    around = source.outline.around(use.line)
    if not around:
        return Choice(source, why, [call], ())
    near = range(max(around[-1].first, call.start - 2), min(around[-1].last + 1, call.stop + 3))
    return Choice(source, why, [call, *name_lines(source, use.line)[-1:]], [near])


def definition_choice(source: Source, definition: Definition, why: str) -> Choice:
    return Choice(
        source, why, [*name_lines(source, definition.line), signature_of(definition)], [definition.lines]
    )


class ContextSelector:
    def __init__(self, change: Change, files: Sequence[FileChange], may_send: Callable[[str], bool]) -> None:
        self._files, self._may_send = files, may_send
        self._staleness, self._is_prepared = stale_uses_of(change), False
        self._references = self._staleness.references
        self._neighbours = Neighbours(self._references, files, self._is_shown)
        self._head = self._references.head

    def enclosing(self, file: FileChange, edits: Sequence[Edit], tokens: int) -> list[range]:
        """The definitions around these edits, or their signatures. The edited lines themselves cost nothing."""
        with self._references.lock:
            if not (source := self._references.source_of(file)):
                return []
            packer = Packer()
            packer.assume(source, (edit.new for edit in edits))
            around = source.around(edits)
            for each in sorted(around, key=lambda each: each.is_type):
                packer.add(source, [signature_of(each)], tokens)
            whole = [
                each.lines
                for each in sorted(around, key=lambda each: len(each.lines))
                if (not each.is_type or len(each.lines) <= SHORT_DEFINITION_LINES)
                and packer.add(source, [each.lines], tokens)
            ]
            return list(
                spans_of(set().union(*whole, *(span for each in packer.snippets for span in each.spans)))
            )

    def related(self, file: FileChange, edits: Sequence[Edit], tokens: int) -> list[Snippet]:
        with self._references.lock:
            if not any(map(family_of, file.paths)):
                return []
            if not self._is_prepared:
                self._references.prepare(self._files, with_edited=True)
                self._is_prepared = True
            packer, source = Packer(), self._references.source_of(file)
            if source:
                packer.assume(source, (range(edit.new.start - 3, edit.new.stop + 3) for edit in edits))
            affected = self._affected(file, edits)
            packer.fill(map(_stale_choice, affected), tokens + STALE_USE_TOKENS)
            if source and packer.used < tokens:
                callees = self._neighbours.callees(source, edits)
                callers, tests = self._neighbours.callers_and_tests(source, file, edits)
                packer.fill([*callees[:2], *callers[:2], *callees[2:], *callers[2:], *tests], tokens)
            return packer.snippets

    def look_up(self, name: str, near: str, tokens: int) -> list[Snippet]:
        """A `symbol`, a `Class.method` or a path, as a model spelled it."""
        name, packer = name[:300].strip("`'\" \n"), Packer()
        with self._references.lock:
            source = self._head.source(normpath(name)) if name.isprintable() else None
            if source and self._is_shown(source):
                every = range(1, source.version.line_count + 1)
                signatures = map(signature_of, source.outline.definitions)
                if not packer.add(source, [every], tokens, "asked for"):
                    for span in list(signatures) or (range(line, line + 1) for line in every):
                        if not packer.add(source, [span], tokens, "asked for"):
                            break
            elif not source and "/" not in name and (symbol := _SYMBOL.search(name)):
                found = self._definitions(symbol[2], symbol[1], near)
                packer.fill(
                    (definition_choice(*each, f"defines `{each[1].title}`") for each in found), tokens
                )
                for holder, each in found[:1]:  # as much as fits of one that is too long
                    for line in each.lines:
                        if not packer.add(holder, [range(line, line + 1)], tokens, f"defines `{each.title}`"):
                            break
            return packer.snippets

    def _definitions(self, name: str, owner: str | None, near: str) -> list[tuple[Source, Definition]]:
        clue = owner or f" {name}"
        if not family_of(near):
            near = next((file.path for file in self._files if family_of(file.path)), "")
        sources = filter(self._is_shown, self._references.mentioning(name, near, clue) if near else ())
        found = [(source, each) for source in islice(sources, 40) for each in source.outline.named(name)]
        exact = [
            (source, each)
            for source, each in found
            if owner and owner in (each.owner, clue_to(source.path, each))
        ]
        return (exact or found)[:3]

    def _is_shown(self, source: Source) -> bool:
        return self._may_send(source.path) and source.is_handwritten

    def _affected(self, file: FileChange, edits: Sequence[Edit]) -> list[Affected]:
        old_lines = {line for edit in edits for line in edit.old or [edit.old.start]}
        found = [
            each
            for broken in self._references.broken(file)
            if len(file.paths) > 1 or not old_lines.isdisjoint(broken.old.signature)
            for each in self._staleness.affected(broken)
            if self._is_shown(each.source)
            and (each.doubt <= Confidence.DEDUCED or not self._is_updated(each))
        ]
        # Taking turns, so that one much-used name or one file cannot crowd out the others.
        turns: Counter[object] = Counter()
        ranked = []
        for each in sorted(found, key=lambda each: (each.doubt, each.use.is_import)):
            in_file, of_name = (each.broken, each.source), (each.broken, each.doubt)
            turns[in_file] += 1
            ranked.append(((each.doubt, is_test_or_example(each.source.path), turns[in_file]), of_name, each))
        chosen = []
        for rank, of_name, each in sorted(ranked, key=lambda entry: entry[0]):
            turns[of_name] += 1
            if turns[of_name] <= _USES_PER_DOUBT[each.doubt]:
                chosen.append(((*rank[:2], turns[of_name]), each))
        return [each for _, each in sorted(chosen, key=lambda entry: entry[0])]

    def _is_updated(self, affected: Affected) -> bool:
        file, use = self._references.change.by_path.get(affected.source.path), affected.use
        return file is not None and not file.added_lines.isdisjoint(range(use.line, use.last + 1))


def _stale_choice(affected: Affected) -> Choice:
    broken = affected.broken
    verb = "may use" if affected.doubt > Confidence.STALE else "still uses"
    return use_choice(
        affected.source,
        affected.use,
        f"{verb} `{broken.old.title}`, "
        + ("whose parameters changed" if broken.new else "which was removed or renamed"),
    )
