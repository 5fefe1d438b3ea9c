"""What githarness needs to know about a language."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from posixpath import dirname
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from githarness.git.change import FileVersion
from githarness.languages.nodes import CALL, NAME, WORD, Chain, declared, field, instance_of, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

SELF = "<self>"  # Stands for the module when a file gives one of its own names a second one.
MODULE_NAME = re.compile(r"[\w@$~./:<-]{1,200}>?|\?")  # `?` stands for one that cannot be told.
NOT_A_STATEMENT = rb"(?!\s*(?:if|for|while|switch|return|else|catch|new|throw|await|case)\b)"
_REST = ("list_splat", "rest_pattern", "variadic", "spread")
_MAX_STEPS = 12

ImportedName = tuple[str, str, str]  # alias, module, name


class Parameter(NamedTuple):
    name: str
    required: bool = True
    passed: Literal["position", "either", "keyword", "rest", "keywords"] = "position"


class Signature(NamedTuple):
    parameters: Sequence[Parameter] | None  # without the receiver; None when they cannot be told
    takes_self: bool = False


class FileTree(Protocol):
    """The files among which an import is looked for."""

    changed_paths: Sequence[str]

    def has(self, path: str) -> bool: ...
    def paths_in(self, folder: str) -> list[str]: ...
    def text_of(self, path: str) -> str: ...


def words(spaced: str = "") -> frozenset[str]:
    return frozenset(spaced.split())


class Language:
    """A family of languages that can use each other's definitions, such as C and C++.

    The generic tier needs only `grammars` and `tags`. With a `family`, references are followed too. Whatever a
    subclass leaves out is not looked for.
    """

    family = ""
    grammars: Mapping[str, tuple[str, ...]] = {}  # the extensions that each grammar parses
    tags = ""  # in the generic tier, a query that captures each `@name` with its `@function`, `@class` or `@value`
    built_ins = words()  # names that need no definition in the project
    import_keywords: tuple[str, ...] = ()
    signature_start = (
        b""  # matches every line that may start a definition, so that body edits need no parsing
    )
    has_preprocessor = False  # if so, a syntax error may be a macro that the grammar cannot read
    declares_all_fields = False  # if so, a field that leaves the outline no longer exists
    groups_parameters = False  # as in `a, b int`

    # The node types of definitions.
    functions = words()
    function_values = words()  # functions that get their name by assignment
    types = words()
    interfaces = words()
    values = words()
    wrappers = words()  # nodes to look through for definitions
    member_blocks = words()  # blocks that give their definitions an owner without defining a type
    heritage = words()  # lists of base types
    not_bases = words()  # the types or spellings of entries in such a list that add no members

    # The node types of uses. A field is given as one or more names, of which the first present counts.
    member_access: Mapping[str, tuple[str, str]] = {}  # with the fields left and right of the dot
    calls: Mapping[str, str] = {}  # with the field of what is called
    transparent = words()  # expressions that stand for their first child
    function_scopes = words()
    block_scopes = words()
    import_statements = words()
    patterns = words()  # nodes that bind every name directly inside them
    not_binding = words()  # nodes whose `name` or `left` field binds nothing
    labels = words()  # nodes whose names refer to no definition
    ordered_declarations = words()  # declarations whose names exist only after them

    @property
    def extensions(self) -> list[str]:
        return [extension for extensions in self.grammars.values() for extension in extensions]

    def load_grammar(self, name: str) -> object:
        return import_module(f"tree_sitter_{name}").language()

    def rewrite(self, version: FileVersion) -> bytes | None:
        """Text of the same layout to parse instead, if the grammar would misread the file."""
        return None

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        """The names that the node around one of the `import_keywords` binds."""
        return iter(())

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        """The file or package folder of a module that `origin` imports. None if it is another project's."""
        return None

    def submodule(self, tree: FileTree, path: str, name: str) -> str | None:
        """The file of the module `name` inside the module at `path`."""
        return None

    def package_folders(self, folder: str) -> list[str]:
        """The folders whose definitions a file in `folder` sees without an import."""
        return []

    def built_in_class(self, base: Chain) -> type | None:
        """The built-in class that a base names, if its members are known."""
        return None

    def constructor_name(self, type_name: str) -> str:
        return "constructor"

    def declares_function(self, node: "Node") -> bool:
        """Whether a node of one of the `values` types declares a function instead."""
        return False

    def function_header(self, node: "Node") -> "tuple[Node | None, Node | None]":
        """A function's name and its parameter list."""
        return field(node, "name"), field(node, "parameters parameter")

    def signature(
        self, node: "Node", statement: "Node", parent: "Node", parameters: list[Parameter], is_method: bool
    ) -> Signature:
        """What callers must pass to a function. `statement` names the function, and is a child of `parent`."""
        return Signature(parameters)

    def type_body(self, node: "Node") -> "Node | None":
        """The node that holds a type's members. None if the type is only declared here."""
        return field(node, "body")

    def bases(self, node: "Node") -> Iterator[Chain]:
        """The types from which a type inherits members."""
        for child in parts(node):
            if child.type in self.heritage:
                yield from self.bases(child)
            elif node.type in self.heritage and self.not_bases.isdisjoint((child.type, text(child))):
                yield instance_of(child)

    def expands_to_many(self, arguments: "Node") -> bool:
        """Whether an argument list with no spread syntax may still pass any number of values."""
        return False

    def read_parameters(self, node: "Node") -> list[Parameter]:
        """The entries of a parameter list."""
        if node.type == "identifier":
            return [Parameter(text(node))]
        found = []
        for entry in parts(node):
            if entry.type in ("attribute_item", "receiver_parameter") or text(entry) == "void":
                continue
            inner = declared(field(entry, "name pattern left declarator")) or entry
            name = text(inner) if WORD.fullmatch(text(inner)) else ""
            if any(word in kind for word in _REST for kind in (entry.type, inner.type)):
                found.append(Parameter(name, False, "rest"))
            elif self.groups_parameters:
                found += [Parameter(text(word)) for word in entry.children_by_field_name("name")] or [
                    Parameter("")
                ]
            elif name != "this":
                optional = entry.type.startswith("optional") or field(entry, "value right")
                found.append(Parameter("self" if entry.type == "self_parameter" else name, not optional))
        if any(child.type == "..." for child in node.children):
            found.append(Parameter("", False, "rest"))
        return found

    def chain_of(self, node: "Node | None", steps: int = _MAX_STEPS) -> Chain:
        """The names along an expression."""
        if node is None or not steps:
            return ()
        if node.type in self.member_access:
            left, right = (field(node, names) for names in self.member_access[node.type])
            start, end = self.chain_of(left, steps - 1), self.chain_of(right, steps - 1)
            called = (CALL,) if node.type == "method_invocation" else ()
            return (*start, *end, *called) if end and (start or (called and not left)) else ()
        if node.type in self.calls:
            callee = self.chain_of(field(node, self.calls[node.type]), steps - 1)
            return (*callee, CALL) if callee else ()
        if node.type in self.transparent or node.type.startswith("generic_"):
            return self.chain_of(next(iter(parts(node)), None), steps - 1)
        is_name = node.type.endswith("identifier") or node.type in ("self", "this", "super", "crate")
        return (text(node),) if is_name and NAME.fullmatch(text(node)) else ()


def folders_above(path: str) -> Iterator[str]:
    while path:
        path = dirname(path)
        yield path


def first_existing(tree: FileTree, paths: Iterable[str]) -> str | None:
    return next(filter(tree.has, paths), None)
