"""The definitions that a change touches, and the files that mention them."""

import re
from collections.abc import Iterable, Sequence
from posixpath import basename, dirname, splitext
from threading import RLock

from githarness.context.outline import Definition
from githarness.context.resolve import Resolver
from githarness.context.signature_changes import Broken, broken_in, called_as
from githarness.context.sources import Snapshot, Source
from githarness.context.syntax import extensions_of, family_of
from githarness.file_kinds import is_test_or_example, is_vendored_or_built
from githarness.git.change import Change, Edit, FileChange
from githarness.git.search import files_mentioning, is_large_checkout
from githarness.text import shared_length

FILES_PER_BROKEN_NAME = 30
FILES_WITH_CALLERS = 100
_FILES_READ_PER_NAME = 200
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]{0,79}", re.ASCII)


class References:
    """Hold `lock` while using it."""

    def __init__(self, change: Change) -> None:
        self.change, self.lock = change, RLock()
        shared: dict[tuple[str, str], Source] = {}
        self.base, self.head = Snapshot(change, change.base, shared), Snapshot(change, change.head, shared)
        self.before, self.after = (
            Resolver(self.base, self.base, self._known_paths),
            Resolver(self.head, self.base, self._known_paths),
        )
        self._mentions: dict[str, set[str]] = {}
        self._searched: set[tuple[str, str]] = set()
        self._broken: dict[FileChange, list[Broken]] = {}
        self._homes: dict[str, list[str]] = {}

    def search(self, wanted: Iterable[tuple[str, str]]) -> None:
        """One search for all these names, each given with a path of the language to look in."""
        fresh = [(name, path) for name, path in wanted if (name, family_of(path)) not in self._searched]
        if not (fresh := [(name, path) for name, path in fresh if _IDENTIFIER.fullmatch(name)]):
            return
        families = {family_of(path) for _, path in fresh}
        extensions = [each for family in sorted(families) for each in extensions_of(family)]
        names, near = {name for name, _ in fresh}, {dirname(path) for _, path in fresh}
        for name, paths in files_mentioning(self.change, names, extensions, near).items():
            self._mentions.setdefault(name, set()).update(paths)
        self._searched.update((name, family) for name in names for family in families)

    def mentioning(self, name: str, near: str, clue: str = "") -> list[Source]:
        """Likeliest first: files that also hold the `clue`, then product code, then the nearest."""
        self.search([(name, near)])
        family, folders = family_of(near), near.split("/")
        paths = [
            path
            for path in self._mentions.get(name, ())
            if family_of(path) == family and not is_vendored_or_built(path)
        ]
        paths.sort(key=lambda path: (-shared_length(path.split("/"), folders), path.count("/"), path))
        sources = [each for each in self.head.sources(paths[:_FILES_READ_PER_NAME]) if each.is_handwritten]
        return sorted(
            sources,
            key=lambda each: (each.path != near and not each.mentions(clue), is_test_or_example(each.path)),
        )

    def broken(self, file: FileChange) -> list[Broken]:
        if file not in self._broken:
            self._broken[file] = list(broken_in(file, self.base, self.head))
            for each in self._broken[file]:
                self._homes.setdefault(each.name, []).append(each.path)
        return self._broken[file]

    def edited(self, file: FileChange, edits: Sequence[Edit]) -> list[Definition]:
        """The edited functions that other code may already rely on."""
        source = self.source_of(file)
        if not source or is_test_or_example(source.path):
            return []
        functions = (each for each in source.around(edits) if each.kind == "function")
        return [
            each
            for each in functions
            if not called_as(each).startswith("__") and not file.added_lines.issuperset(each.lines)
        ]

    def source_of(self, file: FileChange) -> Source | None:
        return self.head.source(file.path) if file.new and family_of(file.path) else None

    def prepare(self, files: Sequence[FileChange], with_edited: bool) -> None:
        """One search for the broken definitions of all these files, and for their edited functions."""
        wanted = [(each.name, each.path) for file in files for each in self.broken(file)]
        # Where a search is slow, the check's search serves the engine too.
        if with_edited or (wanted and is_large_checkout(self.change.repository)):
            wanted += [
                (called_as(each), file.path)
                for file in files[:FILES_WITH_CALLERS]
                for each in self.edited(file, file.edits)
            ]
        self.search(wanted)

    def was_searched(self, name: str, near: str) -> bool:
        return (name, family_of(near)) in self._searched

    def count_mentioning(self, name: str) -> int:
        return len(self._mentions.get(name, ()))

    def _known_paths(self, name: str) -> Sequence[str]:
        """Where Rust may add a broken member to a type that is defined elsewhere."""
        if name not in self._homes:
            return ()
        mentions = sorted(self._mentions.get(name, ()))[:FILES_PER_BROKEN_NAME]
        return [path for path in dict.fromkeys((*self._homes[name], *mentions)) if path.endswith(".rs")]


def clue_to(path: str, definition: Definition) -> str:
    """A word that the users of a definition are likely to hold as well."""
    stem = splitext(basename(path))[0]
    is_folder = stem in ("__init__", "index", "mod") or path.endswith(".go")
    return definition.owner or (basename(dirname(path)) if is_folder else stem)
