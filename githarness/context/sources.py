"""Source files of one tree, each read, parsed and outlined at most once, and only when asked for."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from posixpath import join
from typing import TYPE_CHECKING

from githarness.context import syntax
from githarness.context.outline import Definition, Outline, definitions_in, imports_in, tagged_definitions
from githarness.context.uses import Use, read_use
from githarness.file_kinds import is_generated, is_minified, is_vendored_or_built
from githarness.git.change import Change, Edit, FileVersion
from githarness.git.search import folder_entries
from githarness.languages import language_for
from githarness.languages.base import SELF
from githarness.languages.nodes import occurrences
from githarness.secrets import mask
from githarness.state.store import Store

if TYPE_CHECKING:
    from tree_sitter import Node

OUTLINE_FORMAT = 2  # raise it whenever the same file would get another outline
MAX_USES_PER_FILE = 60
_WORTH_CACHING_BYTES = 8000  # a smaller file is parsed sooner than its outline is written
_KEPT_BYTES = 32_000


def outline_of(version: FileVersion) -> Outline:
    """What a file defines and imports. The names are unmasked, so an outline that holds a secret is not cached."""
    grammar = syntax.language_of(version.path)
    if grammar is None:
        return Outline()
    store = Store(version.repository.state_dir, f"outlines{OUTLINE_FORMAT}")
    key, is_kept = f"{version.id}.{grammar}", version.size >= _WORTH_CACHING_BYTES
    if is_kept and (stored := store.get(key)):
        with suppress(TypeError, LookupError):
            return Outline.from_json(stored)
    if (root := _parse(version)) is None:
        return Outline()
    language = language_for(version.path)
    definitions = (
        tagged_definitions(root, syntax.query(grammar, language.tags))
        if language.tags
        else definitions_in(root, language)
    )
    outline = Outline(tuple(definitions), tuple(imports_in(root, language)))
    if is_kept:
        data = [outline.definitions, outline.imports]
        names = "\n".join(set(re.findall(r'"([^"]{12,})"', json.dumps(data))))
        if mask(names) == names:
            store.put(key, data)
    return outline


@lru_cache(maxsize=8)
def _parse(version: FileVersion) -> "Node | None":
    name = syntax.language_of(version.path)
    if (
        name
        and version.size <= syntax.MAX_PARSED_BYTES
        and (data := language_for(version.path).rewrite(version))
    ):
        return syntax.parse_bytes(name, data)
    return syntax.parse(version)


class Source:
    def __init__(self, version: FileVersion) -> None:
        self.version, self.path, self.language = version, version.path, language_for(version.path)
        self.family = self.language.family
        self._kept: bytes | None = None
        self._uses: dict[str, list[Use]] = {}

    @property
    def data(self) -> bytes:
        if self._kept is not None:
            return self._kept
        data = self.version.utf8 if self.version.size <= syntax.MAX_PARSED_BYTES else b""
        self._kept = data if len(data) <= _KEPT_BYTES else None
        return data

    @property
    def root(self) -> "Node | None":
        return _parse(self.version)

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.version)

    @cached_property
    def is_handwritten(self) -> bool:
        if is_vendored_or_built(self.path) or not (data := self.data) or not self.version.is_text:
            return False
        return not is_minified(self.path, data) and not is_generated(data)

    def around(self, edits: Iterable[Edit]) -> list[Definition]:
        lines = (line for edit in edits for line in edit.new or [edit.new.start - 1])
        return list(dict.fromkeys(definition for line in lines for definition in self.outline.around(line)))

    def mentions(self, name: str) -> bool:
        return name.encode() in self.data

    def uses(self, name: str) -> list[Use]:
        if name not in self._uses:
            root = self.root if self.mentions(name) else None
            tokens = islice(occurrences(root, name), MAX_USES_PER_FILE) if root else ()
            self._uses[name] = [read_use(root, token, self.language) for token in tokens if root]
        return self._uses[name]


class Snapshot:
    """The files of one tree."""

    def __init__(self, change: Change, tree: str, shared: dict[tuple[str, str], Source]) -> None:
        self.change, self.tree, self._shared = change, tree, shared
        self._sources: dict[str, Source | None] = {}
        self.changed_paths: Sequence[str] = [path for file in change.files[:200] for path in file.paths]
        self._folders: dict[str, dict[str, None]] = {}

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            version = self.change.version_in(self.tree, path) if self.has(path) else None
            self._sources[path] = (
                self._shared.setdefault((path, version.id), Source(version)) if version else None
            )
        return self._sources[path]

    def sources(self, paths: Iterable[str]) -> list[Source]:
        return [source for path in paths if (source := self.source(path))]

    def has(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._entries(folder)

    def paths_in(self, folder: str) -> list[str]:
        return [join(folder, name) for name in self._entries(folder)]

    def text_of(self, path: str) -> str:
        return source.version.text if (source := self.source(path)) else ""

    def locate(self, origin: str, module: str) -> str | None:
        return origin if module == SELF else language_for(origin).locate(self, origin, module)

    def submodule(self, path: str, name: str) -> str | None:
        return language_for(path).submodule(self, path, name)

    def _entries(self, folder: str) -> dict[str, None]:
        if folder not in self._folders:
            exists = not folder or self.has(folder)
            self._folders[folder] = dict.fromkeys(
                folder_entries(self.change.repository, self.tree, folder) if exists else ()
            )
        return self._folders[folder]
