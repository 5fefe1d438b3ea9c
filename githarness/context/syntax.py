"""Syntax trees. A grammar is loaded when the first file needs it."""

import warnings
from collections.abc import Callable, Sequence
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


def breaks_syntax(path: str, before: str, after: str) -> bool | None:
    """Whether an edit leaves a file that no longer parses, or is too large to tell.

    None if no parser reads the file, either before or after, and none finds more errors in it.
    """
    exact, name = _EXACT_PARSERS.get(splitext(path)[1].lower()), language_of(path)
    if (exact or name) and len(after) > MAX_PARSED_BYTES:
        return True
    if exact and _accepts(exact, after):
        return False
    if exact and _accepts(exact, before):
        return True
    # A grammar accepts some broken code, but it also reads a newer Python than the one that runs here.
    if name and not (errors := _count_errors(name, after)):
        return False
    return True if name and errors > _count_errors(name, before) else None


def _count_errors(name: str, text: str) -> int:
    waiting, errors = [parse_bytes(name, text.encode(errors="replace"))], 0
    while waiting:
        node = waiting.pop()
        if node.has_error:
            faulty = [child for child in node.children if child.has_error]
            errors += node.is_error or not faulty
            waiting += faulty
    return errors


def _accepts(parser: Callable[[str], object], text: str) -> bool:
    try:
        parser(text.encode(errors="replace").decode())
    except Exception:  # noqa: BLE001 (each parser has errors of its own, and deep nesting adds more)
        return False
    return True


def _parse_python(text: str) -> object:
    """Compiling runs nothing, and finds what parsing does not, such as a `break` outside a loop."""
    warnings.filterwarnings("ignore", module="<edited>")
    return compile(text, "<edited>", "exec", dont_inherit=True)


def _parse_json(text: str) -> object:
    import json

    return json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity, which are not JSON.


def _parse_toml(text: str) -> object:
    import tomllib

    return tomllib.loads(text)


def _parse_yaml(text: str) -> object:
    import yaml

    return list(yaml.compose_all(text, yaml.SafeLoader))


def _parse_xml(text: str) -> object:
    from xml.parsers.expat import ParserCreate

    return ParserCreate().Parse(text, True)


_EXACT_PARSERS = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), _parse_python),
    ".json": _parse_json,
    ".toml": _parse_toml,
    **dict.fromkeys((".yaml", ".yml"), _parse_yaml),
    **dict.fromkeys((".xml", ".svg", ".csproj", ".plist", ".xaml"), _parse_xml),
}
