"""Finding a file's definitions. Function bodies are not entered, which keeps this quick."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from githarness.context.nodes import (
    chain_of,
    declared,
    field,
    first_line,
    instance_of,
    last_line,
    parts,
    text,
)
from githarness.context.outline import CALL, Chain, Definition, Kind, Parameter
from githarness.context.parameters import read_parameters

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "function_signature"),
    *(
        "method_definition",
        "method_signature",
        "abstract_method_signature",
        "method_declaration",
        "method_elem",
    ),
    *("function_item", "function_signature_item", "constructor_declaration"),
}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_INTERFACES = {"interface_declaration", "trait_item", "interface_type"}
TYPES = _INTERFACES | {
    *("class_definition", "class_declaration", "abstract_class_declaration", "enum_declaration", "type_spec"),
    *("record_declaration", "struct_item", "enum_item", "class_specifier", "struct_specifier"),
}
_VALUES = {
    *(
        "assignment",
        "assignment_expression",
        "variable_declarator",
        "field_definition",
        "public_field_definition",
    ),
    *("property_signature", "type_alias_declaration", "type_alias", "var_spec", "const_spec", "const_item"),
    *("static_item", "type_item", "enum_variant", "enum_constant", "preproc_def", "preproc_function_def"),
    *("field_declaration", "constant_declaration", "declaration", "type_definition", "alias_declaration"),
}
_WRAPPERS = {
    *(
        "block",
        "if_statement",
        "elif_clause",
        "else_clause",
        "try_statement",
        "except_clause",
        "with_statement",
    ),
    *("expression_statement", "export_statement", "lexical_declaration", "variable_declaration"),
    *("ambient_declaration", "type_declaration", "var_declaration", "var_spec_list", "const_declaration"),
    *("foreign_mod_item", "declaration_list", "field_declaration_list", "enum_body_declarations"),
    *("namespace_definition", "linkage_specification", "template_declaration", "decorated_definition"),
    *("preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif"),
}
_HERITAGE = {
    *("argument_list", "class_heritage", "extends_clause", "implements_clause", "extends_type_clause"),
    *(
        "superclass",
        "super_interfaces",
        "extends_interfaces",
        "type_list",
        "base_class_clause",
        "trait_bounds",
    ),
}
_NOT_BASES = {"access_specifier", "type_arguments", "lifetime"}
_EMPTY_BASES = {"object", "ABC", "abc.ABC", "metaclass=ABCMeta", "metaclass=abc.ABCMeta"}
_KEEPS_PARAMETERS = re.compile(
    r"@(\w+\.)?(staticmethod|classmethod|abstractmethod|override|final|cache|lru_cache|contextmanager)\b"
)
_JSDOC_PARAMETER = re.compile(r"@param\s+\{([^\n]*?)\}\s+(\[?)([\w$]+)")
_NAME = re.compile(r"[\w$#]+")
_MAX_DEPTH = 30


def definitions_in(node: "Node", family: str, owner: str = "", depth: int = 0) -> Iterator[Definition]:
    if depth > _MAX_DEPTH:
        return
    for child in node.named_children:
        kind = child.type
        if kind in _WRAPPERS:
            yield from definitions_in(child, family, owner, depth + 1)
        elif kind in _FUNCTIONS:
            yield from _function(child, child, node, family, owner)
        elif kind in TYPES:
            yield from _type(child, node, family, owner, depth)
        elif kind in _VALUES:
            yield from _values(child, node, family, owner, depth)
        elif kind in ("impl_item", "mod_item") and (body := field(child, "body")):
            name = owner_named_by(child)
            # A leading `<` keeps the block apart from the type, which is defined elsewhere.
            yield _plain(f"<{name}", "class", "", child, child)._replace(bases=_traits(child))
            yield from definitions_in(body, family, name, depth + 1)


def owner_named_by(node: "Node") -> str:
    """The type to which a class, an impl block or a Go method gives members."""
    if receiver := parts(field(node, "receiver")):
        node = receiver[0]
    elif node.type != "impl_item":
        return text(field(node, "name"))
    spelled = instance_of(field(node, "type"))
    return spelled[-2] if spelled else "?"


def _traits(node: "Node") -> tuple[Chain, ...]:
    return (instance_of(trait),) if (trait := field(node, "trait")) else ()


def _plain(name: str, kind: Kind, owner: str, node: "Node", parent: "Node") -> Definition:
    first = first_line(parent if parent.type in ("decorated_definition", "template_declaration") else node)
    line = first_line(field(node, "name declarator") or node)
    body = field(node, "body")
    before_body = body.prev_sibling if body else None
    while before_body and before_body.is_extra:
        before_body = before_body.prev_sibling
    end = last_line(before_body) if before_body else last_line(node) if kind == "function" else line
    return Definition(name, kind, owner, first, line, max(line, end), last_line(node))


def _function(
    node: "Node", named: "Node", parent: "Node", family: str, owner: str, name: str = ""
) -> Iterator[Definition]:
    holder = _function_declarator(node) if family == "c" else node
    if holder is None:
        return
    path = chain_of(declared(holder) if family == "c" else field(node, "name"))
    if not (name := name or (path[-1] if path else "")):
        return
    owner = path[-2] if len(path) > 1 else owner_named_by(node) if field(node, "receiver") else owner
    listed = field(holder, "parameters parameter")
    parameters = read_parameters(listed, family) if listed else []
    decorators = [text(each) for each in parts(parent)[:-1]] if parent.type == "decorated_definition" else []
    if family == "python":
        takes_self = bool(owner and parameters) and "@staticmethod" not in decorators
        takes_self = takes_self and parameters[0].passed != "rest"
    else:
        takes_self = family == "rust" and bool(parameters) and parameters[0].name == "self"
    if node.type != "method_signature" and family == "javascript":
        parameters = _with_jsdoc(parameters, named, parent, node)
    is_opaque = (listed and listed.has_error) or not all(map(_KEEPS_PARAMETERS.match, decorators))
    is_accessor = family == "javascript" and any(each.type in ("get", "set") for each in node.children)
    returned = field(node, "return_type result type")
    if returned and returned.type == "parameter_list" and parts(returned):
        returned = field(parts(returned)[0], "type")
    yield _plain(name, "function", owner, node, parent)._replace(
        parameters=None if is_opaque or is_accessor else tuple(parameters[takes_self:]),
        takes_self=takes_self and "@classmethod" not in decorators,
        type=instance_of(returned),
    )
    if owner and name in ("__init__", "constructor"):
        yield from _attributes(node, owner)


def _with_jsdoc(
    parameters: list[Parameter], node: "Node", parent: "Node", function: "Node"
) -> list[Parameter]:
    """In plain JavaScript any argument may be left out, unless a comment types it as required."""
    listed = parts(field(function, "parameters"))
    if not parameters or any(each.type.endswith("_parameter") for each in listed):
        return parameters
    if parent.type.endswith("_declaration"):
        node, parent = parent, parent.parent or parent
    comment = (parent if parent.type == "export_statement" else node).prev_sibling
    typed = _JSDOC_PARAMETER.findall(text(comment)) if comment and comment.is_extra else []
    required = {name for kind, bracket, name in typed if not bracket and not re.search("=$|undefined", kind)}
    return [each._replace(required=each.required and each.name in required) for each in parameters]


def _attributes(constructor: "Node", owner: str) -> Iterator[Definition]:
    annotations = {
        text(parts(each)[0]): instance_of(field(each, "type"))
        for each in parts(field(constructor, "parameters"))
        if parts(each)
    }
    for statement in parts(field(constructor, "body")):
        for node in parts(statement)[:1]:
            target = chain_of(field(node, "left")) if node.type.startswith("assignment") else ()
            if len(target) == 2 and target[0] in ("self", "this"):
                value = chain_of(field(node, "right"))
                made = annotations.get(value[0], ()) if len(value) == 1 else value if CALL in value else ()
                yield _plain(target[1], "value", owner, node, node)._replace(
                    type=instance_of(field(node, "type")) or made
                )


def _function_declarator(node: "Node") -> "Node | None":
    inner = field(node, "declarator")
    while inner and inner.type in ("pointer_declarator", "reference_declarator"):
        inner = parts(inner)[-1]
    if inner is None or inner.type != "function_declarator":
        return None
    return None if parts(inner)[0].type == "parenthesized_declarator" else inner


def _type(node: "Node", parent: "Node", family: str, owner: str, depth: int) -> Iterator[Definition]:
    name = text(field(node, "name"))
    body = field(node, "type" if family == "go" else "body")
    if not _NAME.fullmatch(name) or (body is None and family != "rust"):
        return
    bases = list(_bases(node))
    if family == "go" and body:
        members = parts(parts(body)[0]) if body.type == "struct_type" else parts(body)
        bases += [instance_of(each) for each in members if not field(each, "name")]
    if (
        node.has_error
        or node.type in ("record_declaration", "enum_declaration")
        or parent.type == "decorated_definition"
    ):
        bases.append(())
    is_interface = node.type in _INTERFACES or (body is not None and body.type in _INTERFACES)
    yield _plain(name, "interface" if is_interface else "class", owner, node, parent)._replace(
        bases=tuple(bases)
    )
    if body:
        yield from definitions_in(body, family, name, depth + 1)


def _bases(node: "Node") -> Iterator[Chain]:
    for child in parts(node):
        if child.type in _HERITAGE:
            yield from _bases(child)
        elif node.type in _HERITAGE and child.type not in _NOT_BASES and text(child) not in _EMPTY_BASES:
            yield instance_of(child)


def _values(node: "Node", parent: "Node", family: str, owner: str, depth: int) -> Iterator[Definition]:
    kind = field(node, "type")
    if family == "c" and kind and kind.type in TYPES:
        yield from _type(kind, node, family, owner, depth)
    if family == "c" and node.type != "type_definition" and _function_declarator(node):
        yield from _function(node, node, parent, family, owner)
        return
    value = field(node, "value right")
    if node.type == "type_item":
        value = None
    for role in ("name", "left", "property", "declarator"):
        for target in node.children_by_field_name(role):
            *before, name = chain_of(declared(target)) or ("",)
            if len(before) == 2 and before[1] == "prototype":
                holder = before[0]
            elif before in ([], ["exports"], ["module", "exports"]) and name:
                holder = owner
            else:
                continue
            if value and value.type in _FUNCTION_VALUES:
                yield from _function(value, node, parent, family, holder, name)
            elif not (value and text(value).startswith("require(")):
                made = instance_of(kind) or chain_of(value)
                yield _plain(name, "value", holder, node, node)._replace(type=made)
