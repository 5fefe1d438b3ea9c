"""What a file defines and imports. An outline holds names and line numbers, never values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from githarness.languages.base import MODULE_NAME, Language, Parameter
from githarness.languages.nodes import (
    CALL,
    NAME,
    Chain,
    ancestors,
    declared,
    field,
    first_line,
    instance_of,
    last_line,
    occurrences,
    parts,
    text,
)

if TYPE_CHECKING:
    from tree_sitter import Node, Query

DefinitionKind = Literal["function", "class", "interface", "value"]
CONSTRUCTORS = ("__init__", "constructor")
_MAX_DEPTH = 30


class Definition(NamedTuple):
    name: str
    kind: DefinitionKind
    owner: str  # the class, receiver or inline module; empty at the top of a file
    first: int  # with its decorators
    line: int  # of its name
    signature_end: int
    last: int
    parameters: tuple[Parameter, ...] | None = None  # None when they cannot be told
    takes_self: bool = False  # not among the parameters
    type: Chain = ()  # of a value, or of what a function returns
    bases: tuple[Chain, ...] = ()  # an empty chain stands for members that come from somewhere unseen

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def signature(self) -> range:
        return range(self.first, self.signature_end + 1)

    @property
    def is_type(self) -> bool:
        return self.kind in ("class", "interface")

    @property
    def is_block(self) -> bool:
        """Whether it only groups definitions, like Rust's `impl` and `mod`."""
        return self.name.startswith("<")

    @property
    def called_as(self) -> str:
        """The name that a caller writes, which for a constructor is its class's."""
        return self.owner if self.name in CONSTRUCTORS and self.owner else self.name

    @property
    def title(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Import(NamedTuple):
    alias: str  # the name it binds; `*` for everything
    module: str
    name: str  # empty for the module itself
    first: int  # the lines on which it holds; 0 for the whole file
    last: int


@dataclass(frozen=True)
class Outline:
    definitions: tuple[Definition, ...] = ()
    imports: tuple[Import, ...] = ()

    def named(self, name: str, owner: str | None = None) -> list[Definition]:
        return [definition for definition in self._by_name.get(name, ()) if owner in (None, definition.owner)]

    def imports_on(self, line: int) -> list[Import]:
        """The imports that hold on a line. Those of line 0 hold in the whole file."""
        return [entry for entry in self.imports if not entry.first or entry.first <= line <= entry.last]

    def around(self, line: int) -> list[Definition]:
        """The definitions that span a line, outermost first."""
        return self._by_line.get(line, [])

    @cached_property
    def _by_name(self) -> dict[str, list[Definition]]:
        index: dict[str, list[Definition]] = {}
        for definition in self.definitions:
            index.setdefault(definition.name, []).append(definition)
        return index

    @cached_property
    def _by_line(self) -> dict[int, list[Definition]]:
        index: dict[int, list[Definition]] = {}
        for definition in self.definitions:
            for line in definition.lines:
                index.setdefault(line, []).append(definition)
        return index

    @classmethod
    def from_json(cls, data: Any) -> "Outline":
        definitions = (
            definition._replace(
                parameters=None
                if definition.parameters is None
                else tuple(map(Parameter._make, definition.parameters)),
                type=tuple(definition.type),
                bases=tuple(map(tuple, definition.bases)),
            )
            for definition in map(Definition._make, data[0])
        )
        return cls(tuple(definitions), tuple(map(Import._make, data[1])))


def imports_in(root: "Node", language: Language) -> Iterator[Import]:
    """A file's imports and re-exports, wherever they stand."""
    scopes = language.function_scopes | language.member_blocks
    for keyword in language.import_keywords:
        for token in occurrences(root, keyword):
            statement, *outer = ancestors(root, token)
            scope = next((node for node in outer if node.type in scopes), None)
            lines = (first_line(scope), last_line(scope)) if scope else (0, 0)
            for alias, module, name in language.read_import(statement, scope):
                if MODULE_NAME.fullmatch(module):
                    yield Import(alias, module, name, *lines)


def definitions_in(node: "Node", language: Language, owner: str = "", depth: int = 0) -> Iterator[Definition]:
    """The definitions under a node. Function bodies are not entered, which keeps this quick."""
    if depth > _MAX_DEPTH:
        return
    for child in node.named_children:
        kind = child.type
        if kind in language.wrappers:
            yield from definitions_in(child, language, owner, depth + 1)
        elif kind in language.functions:
            yield from _function(child, child, node, language, owner)
        elif kind in language.types or kind in language.interfaces:
            yield from _type(child, node, language, owner, depth)
        elif kind in language.values:
            yield from _values(child, node, language, owner, depth)
        elif kind in language.member_blocks and (body := field(child, "body")):
            name, trait = owner_named_by(child), field(child, "trait")
            # A leading `<` keeps the block apart from the type, which is defined elsewhere.
            yield _definition(f"<{name}", "class", "", child, child)._replace(
                bases=(instance_of(trait),) if trait else ()
            )
            yield from definitions_in(body, language, name, depth + 1)


def tagged_definitions(root: "Node", query: "Query") -> Iterator[Definition]:
    """The definitions that a language's `tags` query captures, nested ones too."""
    from tree_sitter import QueryCursor

    found = [
        (captures[kind][0], kind, captures["name"][0])
        for _, captures in QueryCursor(query).matches(root)
        for kind in get_args(DefinitionKind)
        if kind in captures
    ]
    types: list[Definition] = []
    for node, kind, spelled in sorted(found, key=lambda entry: entry[0].start_byte):
        *owners, name = re.split(r"[.:]+", text(spelled))
        line = first_line(spelled)
        types = [outer for outer in types if outer.last >= line]
        owner = owners[-1] if owners else types[-1].name if types else ""
        definition = Definition(name, kind, owner, first_line(node), line, line, last_line(node))
        if definition.is_type:
            types.append(definition)
        yield definition


def owner_named_by(node: "Node") -> str:
    """The type to which a class, an impl block or a Go method gives members."""
    if receiver := parts(field(node, "receiver")):
        node = receiver[0]
    elif node.type != "impl_item":
        return text(field(node, "name"))
    spelled = instance_of(field(node, "type"))
    return spelled[-2] if spelled else "?"


def _definition(name: str, kind: DefinitionKind, owner: str, node: "Node", parent: "Node") -> Definition:
    first = first_line(parent if parent.type in ("decorated_definition", "template_declaration") else node)
    line = first_line(field(node, "name declarator") or node)
    body = field(node, "body")
    before_body = body.prev_sibling if body else None
    while before_body and before_body.is_extra:
        before_body = before_body.prev_sibling
    end = last_line(before_body) if before_body else last_line(node) if kind == "function" else line
    return Definition(name, kind, owner, first, line, max(line, end), last_line(node))


def _function(
    node: "Node", statement: "Node", parent: "Node", language: Language, owner: str, name: str = ""
) -> Iterator[Definition]:
    spelled, listed = language.function_header(node)
    path = language.chain_of(spelled)
    if not (name := name or (path[-1] if path else "")):
        return
    owner = path[-2] if len(path) > 1 else owner_named_by(node) if field(node, "receiver") else owner
    written = language.read_parameters(listed) if listed else []
    parameters, takes_self = language.signature(node, statement, parent, written, is_method=bool(owner))
    returned = field(node, "return_type result type")
    if returned and returned.type == "parameter_list" and parts(returned):
        returned = field(parts(returned)[0], "type")
    yield _definition(name, "function", owner, node, parent)._replace(
        parameters=None if parameters is None or (listed and listed.has_error) else tuple(parameters),
        takes_self=takes_self,
        type=instance_of(returned),
    )
    if owner and name in CONSTRUCTORS:
        yield from _attributes(node, language, owner)


def _attributes(constructor: "Node", language: Language, owner: str) -> Iterator[Definition]:
    """The attributes that a constructor assigns to `self` or `this`."""
    annotations = {
        text(parts(parameter)[0]): instance_of(field(parameter, "type"))
        for parameter in parts(field(constructor, "parameters"))
        if parts(parameter)
    }
    for statement in parts(field(constructor, "body")):
        for node in parts(statement)[:1]:
            target = language.chain_of(field(node, "left")) if node.type.startswith("assignment") else ()
            if len(target) == 2 and target[0] in ("self", "this"):
                value = language.chain_of(field(node, "right"))
                made = annotations.get(value[0], ()) if len(value) == 1 else value if CALL in value else ()
                yield _definition(target[1], "value", owner, node, node)._replace(
                    type=instance_of(field(node, "type")) or made
                )


def _type(node: "Node", parent: "Node", language: Language, owner: str, depth: int) -> Iterator[Definition]:
    name = text(field(node, "name"))
    if not NAME.fullmatch(name) or (body := language.type_body(node)) is None:
        return
    bases = list(language.bases(node))
    # A misread or decorated type, a record and an enum may have members that are not written down.
    if (
        node.has_error
        or node.type in ("record_declaration", "enum_declaration")
        or parent.type == "decorated_definition"
    ):
        bases.append(())
    is_interface = node.type in language.interfaces or body.type in language.interfaces
    yield _definition(name, "interface" if is_interface else "class", owner, node, parent)._replace(
        bases=tuple(bases)
    )
    yield from definitions_in(body, language, name, depth + 1)


def _values(node: "Node", parent: "Node", language: Language, owner: str, depth: int) -> Iterator[Definition]:
    kind = field(node, "type")
    if kind and kind.type in language.types:
        yield from _type(kind, node, language, owner, depth)
    if language.declares_function(node):
        yield from _function(node, node, parent, language, owner)
        return
    value = field(node, "value right")
    if node.type == "type_item":
        value = None
    for role in ("name", "left", "property", "declarator"):
        for target in node.children_by_field_name(role):
            *before, name = language.chain_of(declared(target)) or ("",)
            if len(before) == 2 and before[1] == "prototype":
                holder = before[0]
            elif before in ([], ["exports"], ["module", "exports"]) and name:
                holder = owner
            else:
                continue
            if value and value.type in language.function_values:
                yield from _function(value, node, parent, language, holder, name)
            elif not (value and text(value).startswith("require(")):
                made = instance_of(kind) or language.chain_of(value)
                yield _definition(name, "value", holder, node, node)._replace(type=made)
