"""The definitions that a change removes, gives other parameters or edits, and the files that mention them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from posixpath import basename, dirname, splitext
from threading import RLock
from typing import NamedTuple

from githarness.context.outline import Definition
from githarness.context.resolve import Resolver
from githarness.context.sources import Snapshot, Source
from githarness.file_kinds import is_test_or_example, is_vendored_or_built
from githarness.git.change import Change, Edit, FileChange
from githarness.git.search import files_mentioning, is_large_checkout
from githarness.languages import family_of, language_for
from githarness.text import shared_length

FILES_PER_BROKEN_NAME = 30
FILES_WITH_CALLERS = 100
_FILES_READ_PER_NAME = 200
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]{0,79}", re.ASCII)
_LONGEST_SIGNATURE = 40
_LINE_START_BYTES = 200


class Broken(NamedTuple):
    """A definition that can no longer be used as it was."""

    path: str  # before the change
    old: Definition
    new: Definition | None
    file: FileChange

    @property
    def name(self) -> str:
        return self.old.called_as


class References:
    """Finds and remembers who mentions a change's definitions. Hold `lock` while using it."""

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
        languages = {language_for(path) for _, path in fresh}
        extensions = sorted(extension for language in languages for extension in language.extensions)
        names, near = {name for name, _ in fresh}, {dirname(path) for _, path in fresh}
        for name, paths in files_mentioning(self.change, names, extensions, near).items():
            self._mentions.setdefault(name, set()).update(paths)
        self._searched.update((name, language.family) for name in names for language in languages)

    def mentioning(self, name: str, near: str, clue: str = "") -> list[Source]:
        """The files that mention a name: first those that hold the `clue` too, then product code, then the nearest."""
        self.search([(name, near)])
        family, folders = family_of(near), near.split("/")
        paths = [
            path
            for path in self._mentions.get(name, ())
            if family_of(path) == family and not is_vendored_or_built(path)
        ]
        paths.sort(key=lambda path: (-shared_length(path.split("/"), folders), path.count("/"), path))
        sources = [
            source for source in self.head.sources(paths[:_FILES_READ_PER_NAME]) if source.is_handwritten
        ]
        return sorted(
            sources,
            key=lambda source: (
                source.path != near and not source.mentions(clue),
                is_test_or_example(source.path),
            ),
        )

    def broken(self, file: FileChange) -> list[Broken]:
        if file not in self._broken:
            self._broken[file] = list(_broken_in(file, self.base, self.head))
            for broken in self._broken[file]:
                self._homes.setdefault(broken.name, []).append(broken.path)
        return self._broken[file]

    def edited(self, file: FileChange, edits: Sequence[Edit]) -> list[Definition]:
        """The edited functions that other code may already rely on."""
        source = self.source_of(file)
        if not source or is_test_or_example(source.path):
            return []
        functions = (definition for definition in source.around(edits) if definition.kind == "function")
        return [
            function
            for function in functions
            if not function.called_as.startswith("__") and not file.added_lines.issuperset(function.lines)
        ]

    def source_of(self, file: FileChange) -> Source | None:
        return self.head.source(file.path) if file.new and family_of(file.path) else None

    def prepare(self, files: Sequence[FileChange], with_edited: bool) -> None:
        """One search for the broken definitions of all these files, and for their edited functions."""
        wanted = [(broken.name, broken.path) for file in files for broken in self.broken(file)]
        # Where a search is slow, the check's search also serves the option of context.
        if with_edited or (wanted and is_large_checkout(self.change.repository)):
            wanted += [
                (function.called_as, file.path)
                for file in files[:FILES_WITH_CALLERS]
                for function in self.edited(file, file.edits)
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


def is_distinctive(name: str) -> bool:
    """Whether a name has several words, so that a namesake is unlikely."""
    return len(name) > 6 and bool(re.search(r"[a-z0-9](_[a-zA-Z]|[A-Z])", name))


def _broken_in(file: FileChange, base: Snapshot, head: Snapshot) -> Iterator[Broken]:
    if not file.old or not family_of(file.old.path) or is_vendored_or_built(file.old.path):
        return
    stays = file.new is not None and file.new.path == file.old.path
    before, after = base.source(file.old.path), head.source(file.old.path)
    if not before or not before.data or (after and after.version.size and not after.data):
        return
    if stays and not _may_touch_a_signature(file):
        return
    # Macros can make the grammar lose a definition that is still written there.
    is_misread = after and after.language.has_preprocessor and after.root and after.root.has_error
    kept = set(map(bytes.strip, after.data.split(b"\n"))) if after and is_misread else set()
    lines = before.data.split(b"\n")
    for old in before.outline.definitions:
        if old.is_block or (old.kind == "value" and old.owner and not before.language.declares_all_fields):
            continue
        if is_test_or_example(before.path) and old.name.lower().startswith("test"):
            continue
        now = after.outline.named(old.name, old.owner) if after else []
        if not now and lines[old.line - 1].strip() in kept:
            continue
        if not now:
            # A removed class is reported by its own name; searching for its `get` or `run` adds only time.
            holder_went = before.outline.named(old.owner) and not (after and after.outline.named(old.owner))
            if not holder_went or (old.kind == "function" and is_distinctive(old.name)):
                yield Broken(before.path, old, None, file)
        elif old.kind == "function" and all(namesake.parameters != old.parameters for namesake in now):
            yield Broken(before.path, old, now[0], file)


def _may_touch_a_signature(file: FileChange) -> bool:
    """A quick test that saves parsing a file whose edits all lie inside bodies."""
    assert file.old
    header = re.compile(language_for(file.path).signature_start)
    lines = file.old.utf8.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    for edit in file.edits:
        start = edit.old.start - 1
        if any(header.match(line[:_LINE_START_BYTES]) for line in lines[start : edit.old.stop - 1]):
            return True
        unclosed = 0
        for line in reversed(lines[max(0, start - _LONGEST_SIGNATURE) : start]):
            unclosed += line.count(b"(") - line.count(b")")
            if unclosed > 0 and (header.match(line[:_LINE_START_BYTES]) or line.lstrip().startswith(b">(")):
                return True
    return False
