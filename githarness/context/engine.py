"""Choosing the code that a reviewer needs beside a diff."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from posixpath import normpath

from githarness.context.contracts import called_as, is_distinctive
from githarness.context.languages import family_of, is_test_or_example
from githarness.context.outline import Definition
from githarness.context.parameters import mismatch
from githarness.context.references import (
    Affected,
    Doubt,
    clue_to,
    names_to_search,
    references_of,
)
from githarness.context.resolution import Target
from githarness.context.snippets import Choice, Packer, Snippet, name_lines, signature_of, spans_of
from githarness.context.sources import Source
from githarness.context.uses import Use, read_use
from githarness.git.change import Change, Edit, FileChange

__all__ = ["Engine", "Snippet"]

STALE_USE_TOKENS = 1500
_USES_PER_DOUBT = {Doubt.STALE: 12, Doubt.DEDUCED: 10, Doubt.LIKELY: 10, Doubt.POSSIBLE: 5, Doubt.REMOTE: 3}
_SYMBOLS = 4
_CALLERS_PER_SYMBOL = 2
_CALLEES = 6
_CALLS_RESOLVED = 24
_SHORT_DEFINITION_LINES = 30
_SEARCHED_FILES = 100
# Parsing is what takes time, so callers and tests are sought in only so much code.
_CALLER_BYTES = 60_000
_CALLED = re.compile(rb"(?<![\w$])([A-Za-z_$][\w$]*)\(")
_SYMBOL = re.compile(r"(?:(\w+)(?:\.|::|#|->))?([\w$]+)(?:\(.*\))?$")


class Engine:
    def __init__(self, change: Change, files: Sequence[FileChange], may_send: Callable[[str], bool]) -> None:
        self._files, self._may_send = files, may_send
        self._references = references_of(change)
        self._head = self._references.head

    def enclosing(self, file: FileChange, edits: Sequence[Edit], tokens: int) -> list[range]:
        """The definitions around these edits, or their signatures. The edited lines themselves cost nothing."""
        with self._references.lock:
            if not (source := self._source_of(file)):
                return []
            packer = Packer()
            packer.assume(source, (edit.new for edit in edits))
            around = _around(source, edits)
            for each in sorted(around, key=lambda each: each.is_type):
                packer.add(source, [signature_of(each)], tokens)
            whole = [
                each.lines
                for each in sorted(around, key=lambda each: len(each.lines))
                if (not each.is_type or len(each.lines) <= _SHORT_DEFINITION_LINES)
                and packer.add(source, [each.lines], tokens)
            ]
            return list(
                spans_of(set().union(*whole, *(span for each in packer.snippets for span in each.spans)))
            )

    def related(self, file: FileChange, edits: Sequence[Edit], tokens: int) -> list[Snippet]:
        with self._references.lock:
            if not any(map(family_of, file.paths)):
                return []
            self._search_once  # noqa: B018
            packer, source = Packer(), self._source_of(file)
            if source:
                packer.assume(source, (range(edit.new.start - 3, edit.new.stop + 3) for edit in edits))
            affected = self._affected(file, edits)
            packer.fill(map(_stale_choice, affected), tokens + STALE_USE_TOKENS)
            if source and packer.used < tokens:
                callees, callers = self._callees(source, edits), list(self._callers(source, file, edits))
                tests = [each for each in callers if each.why.startswith("tests")]
                callers = [each for each in callers if each not in tests]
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
                    (_definition_choice(*each, f"defines `{each[1].title}`") for each in found), tokens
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

    @cached_property
    def _search_once(self) -> None:
        sources = ((self._source_of(file), file) for file in self._files[:_SEARCHED_FILES])
        edited = [
            (called_as(each), file.path)
            for source, file in sources
            if source
            for each in self._symbols(source, file, file.edits)
        ]
        self._references.search(chain(names_to_search(self._references, self._files), edited))

    def _source_of(self, file: FileChange) -> Source | None:
        return self._head.source(file.path) if file.new and family_of(file.path) else None

    def _is_shown(self, source: Source) -> bool:
        return self._may_send(source.path) and source.is_handwritten

    def _affected(self, file: FileChange, edits: Sequence[Edit]) -> list[Affected]:
        old_lines = {line for edit in edits for line in edit.old or [edit.old.start]}
        found = [
            each
            for broken in self._references.broken(file)
            if len(file.paths) > 1 or not old_lines.isdisjoint(broken.old.signature)
            for each in self._references.affected(broken)
            if self._is_shown(each.source) and (each.doubt <= Doubt.DEDUCED or not self._is_updated(each))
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

    def _symbols(self, source: Source, file: FileChange, edits: Sequence[Edit]) -> list[Definition]:
        """The edited functions that other code may already rely on."""
        if is_test_or_example(source.path):
            return []
        return [
            each
            for each in _around(source, edits)
            if each.kind == "function"
            and not called_as(each).startswith("__")
            and not file.added_lines.issuperset(each.lines)
        ][:_SYMBOLS]

    def _callers(self, source: Source, file: FileChange, edits: Sequence[Edit]) -> Iterator[Choice]:
        parsed, allowance = {source}, _CALLER_BYTES
        for symbol in self._symbols(source, file, edits):
            name, wanted = called_as(symbol), {False: _CALLERS_PER_SYMBOL, True: 1}
            clue = clue_to(source.path, symbol)
            for other in self._references.mentioning(name, source.path, clue):
                is_test = is_test_or_example(other.path)
                if not wanted[is_test] or not other.mentions(f"{name}(") or not self._is_shown(other):
                    continue
                if other not in parsed:
                    if other.version.size > allowance:
                        continue
                    allowance -= other.version.size
                    parsed.add(other)
                calls = (
                    use
                    for use in other.uses(name)
                    if use.arguments and not (other is source and use.line in symbol.lines)
                )
                if use := next((use for use in calls if self._reaches(other, use, source, symbol)), None):
                    wanted[is_test] -= 1
                    yield _use_choice(other, use, f"{'tests' if is_test else 'calls'} `{symbol.title}`")

    def _reaches(self, other: Source, use: Use, source: Source, symbol: Definition) -> bool:
        if found := self._references.after.resolve(other, use):
            # In C a call resolves to the declaration.
            titles = {
                each.title for path, each in found if each and (path == source.path or source.family == "c")
            }
            return symbol.title in titles or (use.name != symbol.name and symbol.owner in titles)
        fits = (
            use.arguments and symbol.parameters is not None and not mismatch(symbol.parameters, use.arguments)
        )
        return bool(found is None and use.is_member and symbol.owner and fits and is_distinctive(use.name))

    def _callees(self, source: Source, edits: Sequence[Edit]) -> list[Choice]:
        added = set[int]().union(*(edit.new for edit in edits))
        found: dict[Target, None] = {}
        for use in islice(_calls_on(source, added), _CALLS_RESOLVED):
            resolved = self._references.after.resolve(source, use)
            targets = (
                (self._references.after.callable(resolved) or resolved)
                if resolved
                else self._edited_namesake(use)
            )
            found.update(dict.fromkeys(targets[-1:]))
        choices = []
        for path, definition in found:
            holder = self._head.source(path)
            if (
                holder
                and definition
                and self._is_shown(holder)
                and not (holder is source and definition.line in added)
            ):
                file = self._references.change.by_path.get(path)
                is_edited = file is not None and not file.added_lines.isdisjoint(definition.lines)
                why = f"defines `{definition.title}`, which the change calls" + " and edits" * is_edited
                choice = _definition_choice(holder, definition, why)
                if not is_edited and len(definition.lines) > _SHORT_DEFINITION_LINES:
                    choice = choice._replace(full=())
                choices.append(((not is_edited, holder is source), choice))
        return [choice for _, choice in sorted(choices, key=lambda entry: entry[0])][:_CALLEES]

    def _edited_namesake(self, use: Use) -> list[Target]:
        """A method of an unknown receiver is probably the one method of that name that the change edits."""
        found = self._edited_methods.get(use.name, []) if use.is_member and use.arguments else []
        return found if len(found) == 1 else []

    @cached_property
    def _edited_methods(self) -> dict[str, list[Target]]:
        index: dict[str, list[Target]] = {}
        for file in self._files[:_SEARCHED_FILES]:
            if source := self._source_of(file):
                for each in _around(source, file.edits):
                    if each.owner and each.kind == "function":
                        index.setdefault(each.name, []).append(Target(file.path, each))
        return index


def _around(source: Source, edits: Sequence[Edit]) -> list[Definition]:
    found: dict[Definition, None] = {}
    for edit in edits:
        for line in edit.new or [edit.new.start - 1]:
            found.update(dict.fromkeys(source.outline.around(line)))
    return list(found)


def _calls_on(source: Source, lines: set[int]) -> Iterator[Use]:
    """The first call of each name."""
    rows, seen = source.data.split(b"\n"), set[bytes]()
    for line in sorted(lines):
        for match in _CALLED.finditer(rows[line - 1] if line <= len(rows) else b""):
            if match[0] not in seen and (root := source.root):
                token = root.descendant_for_point_range((line - 1, match.start(1)), (line - 1, match.end(1)))
                if token and token.type.endswith("identifier") and token != root:
                    use = read_use(root, token, source.family)
                    if use.arguments and not use.is_local:
                        seen.add(match[0])
                        yield use


def _stale_choice(affected: Affected) -> Choice:
    broken = affected.broken
    verb = "may use" if affected.doubt > Doubt.STALE else "still uses"
    return _use_choice(
        affected.source,
        affected.use,
        f"{verb} `{broken.old.title}`, "
        + ("whose parameters changed" if broken.new else "which was removed or renamed"),
    )


def _use_choice(source: Source, use: Use, why: str) -> Choice:
    call = range(use.line, min(use.last, use.line + 6) + 1)
    around = source.outline.around(use.line)
    if not around:
        return Choice(source, why, [call], ())
    near = range(max(around[-1].first, call.start - 2), min(around[-1].last + 1, call.stop + 3))
    return Choice(source, why, [call, *name_lines(source, use.line)[-1:]], [near])


def _definition_choice(source: Source, definition: Definition, why: str) -> Choice:
    return Choice(
        source, why, [*name_lines(source, definition.line), signature_of(definition)], [definition.lines]
    )
