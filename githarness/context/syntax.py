"""Syntax trees. A grammar is loaded when the first file needs it."""

from functools import cache, lru_cache
from importlib import import_module
from posixpath import splitext
from typing import TYPE_CHECKING, Literal

from githarness.git.change import FileVersion

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LanguageName = Literal["python", "javascript", "typescript", "tsx", "go", "rust", "java", "c", "cpp"]

MAX_PARSED_BYTES = 1024 * 1024
EXTENSIONS: dict[LanguageName, tuple[str, ...]] = {
    "python": (".py", ".pyi"),
    "javascript": (".js", ".jsx", ".mjs", ".cjs"),
    "typescript": (".ts", ".mts", ".cts"),
    "tsx": (".tsx",),
    "go": (".go",),
    "rust": (".rs",),
    "java": (".java",),
    "c": (".c",),
    "cpp": (".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"),
}
_BY_EXTENSION = {extension: name for name, extensions in EXTENSIONS.items() for extension in extensions}
_FAMILIES = {"typescript": "javascript", "tsx": "javascript", "cpp": "c"}


def language_of(path: str) -> LanguageName | None:
    return _BY_EXTENSION.get(splitext(path)[1])


@cache
def grammar(name: LanguageName) -> "Language":
    from tree_sitter import Language

    if name in ("typescript", "tsx"):
        return Language(getattr(import_module("tree_sitter_typescript"), f"language_{name}")())
    return Language(import_module(f"tree_sitter_{name}").language())


@lru_cache(maxsize=32)
def parse(version: FileVersion) -> "Node | None":
    """The root of a file's tree, whose text is unmasked. None for other languages and very large files."""
    language = language_of(version.path)
    if language is None or version.size > MAX_PARSED_BYTES or not version.is_text:
        return None
    from tree_sitter import Parser

    return Parser(grammar(language)).parse(version.data).root_node


def family_of(path: str) -> str:
    """Languages of one family can use each other's definitions. Empty for those that are not parsed."""
    language = language_of(path) or ""
    return _FAMILIES.get(language, language)


def extensions_of(family: str) -> list[str]:
    return [
        each for name, all_of in EXTENSIONS.items() if _FAMILIES.get(name, name) == family for each in all_of
    ]
