"""The code next to an edit in the call graph: what it calls, what calls it, and its tests."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from githarness.context.outline import Definition
from githarness.context.references import FILES_WITH_CALLERS, References, clue_to, is_distinctive
from githarness.context.resolve import Resolved
from githarness.context.snippets import SHORT_DEFINITION_LINES, SnippetOption, definition_option, use_option
from githarness.context.sources import Source
from githarness.context.uses import Use, mismatch, read_use
from githarness.file_kinds import is_test_or_example
from githarness.git.change import Edit, FileChange

_SYMBOLS = 4
_CALLERS_PER_SYMBOL = 2
_CALLEES = 6
_TRIES_PER_NAME = 20  # A try takes time in proportion to the children of the token's parent.
_CALLS_RESOLVED = 24
# Parsing is what takes time, so callers and tests are sought in only so much code.
_CALLER_BYTES = 60_000
_CALLED = re.compile(rb"(?<![\w$])([A-Za-z_$][\w$]*)\(")


class Neighbours:
    def __init__(
        self, references: References, files: Sequence[FileChange], is_shown: Callable[[Source], bool]
    ) -> None:
        self._references, self._files, self._is_shown = references, files, is_shown

    def callers_and_tests(
        self, source: Source, file: FileChange, edits: Sequence[Edit]
    ) -> tuple[list[SnippetOption], list[SnippetOption]]:
        found: dict[bool, list[SnippetOption]] = {False: [], True: []}
        parsed, allowance = {source}, _CALLER_BYTES
        for symbol in self._references.edited(file, edits)[:_SYMBOLS]:
            name, wanted = symbol.called_as, {False: _CALLERS_PER_SYMBOL, True: 1}
            if not self._references.was_searched(name, source.path):
                continue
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
                    found[is_test].append(
                        use_option(other, use, f"{'tests' if is_test else 'calls'} `{symbol.title}`")
                    )
        return found[False], found[True]

    def _reaches(self, other: Source, use: Use, source: Source, symbol: Definition) -> bool:
        if found := self._references.after.resolve(other, use):
            # In C a call resolves to the declaration.
            titles = {
                definition.title
                for path, definition in found
                if definition and (path == source.path or source.family == "c")
            }
            return symbol.title in titles or (use.name != symbol.name and symbol.owner in titles)
        fits = (
            use.arguments and symbol.parameters is not None and not mismatch(symbol.parameters, use.arguments)
        )
        return bool(found is None and use.is_member and symbol.owner and fits and is_distinctive(use.name))

    def callees(self, source: Source, edits: Sequence[Edit]) -> list[SnippetOption]:
        added = set[int]().union(*(edit.new for edit in edits))
        found: dict[Resolved, None] = {}
        for use in islice(_calls_on(source, added), _CALLS_RESOLVED):
            resolved = self._references.after.resolve(source, use)
            targets = (
                (self._references.after.callable(resolved) or resolved)
                if resolved
                else self._edited_namesake(use)
            )
            found.update(dict.fromkeys(targets[-1:]))
        options = []
        for path, definition in found:
            holder = self._references.head.source(path)
            if (
                holder
                and definition
                and self._is_shown(holder)
                and not (holder is source and definition.line in added)
            ):
                file = self._references.change.by_path.get(path)
                is_edited = file is not None and not file.added_lines.isdisjoint(definition.lines)
                # A test calls much that is beside the point.
                if is_test_or_example(source.path) and not is_edited and not is_test_or_example(path):
                    continue
                why = f"defines `{definition.title}`, which the change {'calls and edits' if is_edited else 'calls'}"
                option = definition_option(holder, definition, why)
                if not is_edited and len(definition.lines) > SHORT_DEFINITION_LINES:
                    option = option._replace(full=())
                options.append(((not is_edited, holder is source), option))
        return [option for _, option in sorted(options, key=lambda entry: entry[0])][:_CALLEES]

    def _edited_namesake(self, use: Use) -> list[Resolved]:
        """A method of an unknown receiver is probably the one method of that name that the change edits."""
        found = self._edited_methods.get(use.name, []) if use.is_member and use.arguments else []
        return found if len(found) == 1 else []

    @cached_property
    def _edited_methods(self) -> dict[str, list[Resolved]]:
        index: dict[str, list[Resolved]] = {}
        for file in self._files[:FILES_WITH_CALLERS]:
            if source := self._references.source_of(file):
                for definition in source.around(file.edits):
                    if definition.owner and definition.kind == "function":
                        index.setdefault(definition.name, []).append(Resolved(file.path, definition))
        return index


def _calls_on(source: Source, lines: set[int]) -> Iterator[Use]:
    """The first call of each name."""
    rows, tries = source.data.split(b"\n"), Counter[bytes]()
    for line in sorted(lines):
        for match in _CALLED.finditer(rows[line - 1] if line <= len(rows) else b""):
            tries[match[0]] += 1
            if tries[match[0]] <= _TRIES_PER_NAME and (root := source.root):
                token = root.descendant_for_point_range((line - 1, match.start(1)), (line - 1, match.end(1)))
                if token and token.type.endswith("identifier") and token != root:
                    use = read_use(root, token, source.language)
                    if use.arguments and not use.is_local:
                        tries[match[0]] = _TRIES_PER_NAME
                        yield use
