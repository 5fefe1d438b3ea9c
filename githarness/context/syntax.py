"""Syntax trees. A grammar is loaded when the first file needs it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from posixpath import splitext
from typing import TYPE_CHECKING

from githarness.git.change import FileVersion
from githarness.languages import LANGUAGES

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query, Range

MAX_PARSED_BYTES = 1024 * 1024
EXTENSIONS = {name: extensions for language in LANGUAGES for name, extensions in language.grammars.items()}
_BY_EXTENSION = {extension: name for name, extensions in EXTENSIONS.items() for extension in extensions}


def language_of(path: str) -> str | None:
    """The name of the grammar that parses a file, such as `typescript`."""
    return _BY_EXTENSION.get(splitext(path)[1])


@cache
def grammar(name: str) -> "Language":
    from tree_sitter import Language

    return Language(next(language.load_grammar(name) for language in LANGUAGES if name in language.grammars))


@cache
def query(name: str, source: str) -> "Query":
    from tree_sitter import Query

    return Query(grammar(name), source)


def parse_bytes(name: str, data: bytes, ranges: "Sequence[Range]" = ()) -> "Node":
    """The root of the tree that the named grammar makes of `data`, or of only these ranges of it."""
    from tree_sitter import Parser

    return Parser(grammar(name), included_ranges=list(ranges)).parse(data).root_node


@lru_cache(maxsize=32)
def parse(version: FileVersion) -> "Node | None":
    """The root of a file's tree, whose text is unmasked. None for other languages and very large files."""
    name = language_of(version.path)
    if name is None or version.size > MAX_PARSED_BYTES or not version.is_text:
        return None
    return parse_bytes(name, version.utf8)
