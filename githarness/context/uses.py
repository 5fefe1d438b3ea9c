"""The places where a file uses a name, with local variables traced back to their types."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from githarness.context.outline import owner_named_by
from githarness.languages import nodes
from githarness.languages.base import Language, Parameter
from githarness.languages.nodes import CALL, Chain, field, instance_of, parts, text
from githarness.text import plural

if TYPE_CHECKING:
    from tree_sitter import Node

_BINDING_ROLES = ("name", "left", "pattern", "declarator", "parameter", "parameters")
_MISSING = re.compile("ImportError|ModuleNotFoundError|AttributeError")
_MAX_OCCURRENCES = 200
_MAX_ALIASES = 3


class Arguments(NamedTuple):
    positional: int
    keywords: tuple[str, ...] = ()
    spread: bool = False


class Use(NamedTuple):
    name: str
    line: int
    last: int
    chain: Chain  # ends in the name; empty when it starts at something unknown
    arguments: Arguments | None  # None unless it is called
    is_member: bool = False
    is_import: bool = False
    is_binding: bool = False  # the name is given a meaning here
    is_guarded: bool = False  # the code expects that it may be missing
    is_local: bool = False
    owner: str = ""  # the type in whose code it stands


def read_use(root: "Node", token: "Node", language: Language) -> Use:
    """What the code around one token does with the name."""
    outer = nodes.ancestors(root, token)
    name, line, parent = text(token), nodes.first_line(token), outer[0]
    is_guarded = any(_guards(node, name) for node in outer)
    if any(node.type in language.import_statements for node in outer):
        return Use(name, line, line, (name,), None, is_import=True, is_guarded=is_guarded)
    whole, depth = token, 0
    while depth + 1 < len(outer) and _ends_with(language, outer[depth], whole):
        whole, depth = outer[depth], depth + 1
    call = whole if whole.type == "method_invocation" else outer[depth]
    is_called = call == whole or (
        call.type in language.calls and field(call, language.calls[call.type]) == whole
    )
    listed = field(call, "arguments") if is_called else None
    arguments = _read_arguments(listed) if listed else None
    if listed and language.expands_to_many(listed):
        arguments = Arguments(1, spread=True)
    chain = language.chain_of(whole)[: -1 if call == whole else None]
    is_member = len(chain) != 1 or (parent.type == "token_tree" and text(token.prev_sibling) in (".", "::"))
    is_key = parent.type in ("keyword_argument", "pair", "field_initializer") and parts(parent)[0] == token
    is_key = is_key or (parent.type == "literal_element" and text(parent.next_sibling) == ":")
    is_key = is_key or parent.type in language.labels
    is_binding = not listed and (_binds(language, whole, outer[depth]) or is_key)
    owner = _owner(language, outer)
    if parent.type == "token_tree" or any(node.is_error for node in outer):
        return Use(name, line, line, (), None, is_member, owner=owner)
    traced = _traced(language, chain, token, outer, owner, _MAX_ALIASES)
    is_local = not is_member and (traced != chain or is_key)
    last = nodes.last_line(call) if listed else line
    return Use(name, line, last, traced, arguments, is_member, False, is_binding, is_guarded, is_local, owner)


def mismatch(parameters: Sequence[Parameter], arguments: Arguments) -> str | None:
    """What is wrong with the call, in words that follow "This call"."""
    passed = plural(arguments.positional, "argument")
    ways = {parameter.passed for parameter in parameters}
    slots = [parameter for parameter in parameters if parameter.passed in ("position", "either")]
    if arguments.positional > len(slots) and "rest" not in ways:
        return f"passes {passed} where there is room for {len(slots)}"
    keyword_only = [parameter for parameter in parameters if parameter.passed == "keyword"]
    filled, unfilled = slots[: arguments.positional], slots[arguments.positional :] + keyword_only
    for keyword in arguments.keywords:
        if any(slot.name == keyword and slot.passed == "either" for slot in filled):
            return f"gives `{keyword}` twice"
        is_accepted = any(slot.name == keyword and slot.passed != "position" for slot in unfilled)
        if not is_accepted and "keywords" not in ways:
            return f"passes `{keyword}`, which is no longer accepted"
    missing = [slot.name for slot in unfilled if slot.required and slot.name not in arguments.keywords]
    if not missing or arguments.spread:
        return None
    if arguments.keywords or not slots:
        return f"does not pass `{missing[0]}`"
    return f"passes {passed} of the {sum(slot.required for slot in slots)} required"


def _read_arguments(node: "Node") -> Arguments:
    if node.type not in ("arguments", "argument_list"):  # a lone generator, or a tagged template
        return Arguments(1, spread=node.type != "generator_expression")
    given = [argument for argument in parts(node) if argument.type != "attribute_item"]
    keywords = tuple(
        text(field(argument, "name")) for argument in given if argument.type == "keyword_argument"
    )
    spread = sum(
        any(word in argument.type for word in ("splat", "spread", "variadic", "pack_")) for argument in given
    )
    return Arguments(len(given) - len(keywords) - spread, keywords, bool(spread) or node.has_error)


def _ends_with(language: Language, node: "Node", part: "Node") -> bool:
    if node.type in language.member_access:
        return field(node, language.member_access[node.type][1]) == part and part.type != "method_invocation"
    return node.type in ("generic_function", "generic_type", "template_function") and parts(node)[0] == part


def _guards(node: "Node", name: str) -> bool:
    if node.type == "try_statement":
        handlers = (
            text(child).partition(":")[0] for child in node.named_children if child.type == "except_clause"
        )
        # A broad handler around a lone import is a guard; around other code it only hides the failure.
        imports = text(field(node, "body")).startswith(("import ", "from "))
        return imports or any(_MISSING.search(handler) for handler in handlers)
    if node.type in ("if_statement", "conditional_expression", "ternary_expression"):
        condition = text(field(node, "condition") or parts(node)[min(1, len(parts(node)) - 1)])
        return name in condition and (
            "hasattr" in condition
            or "typeof" in condition
            or re.search(rf"\.{re.escape(name)}\b(?!\()", condition) is not None
        )
    return node.type in ("preproc_if", "preproc_ifdef") and name in text(field(node, "condition name"))


def _owner(language: Language, outer: "list[Node]") -> str:
    for node in outer:
        if (
            node.type in language.types
            or node.type in language.interfaces
            or node.type == "impl_item"
            or field(node, "receiver")
        ):
            return owner_named_by(node)
        if (
            node.type == "function_definition"
            and len(path := language.chain_of(nodes.declared(field(node, "declarator")))) > 1
        ):
            return path[-2]
        if node.type in ("object_creation_expression", "function_expression", "object", "class") and (
            node.type != "object_creation_expression" or parts(node)[-1].type == "class_body"
        ):
            return "?"  # `this` is something else here
    return ""


def _binds(language: Language, node: "Node", parent: "Node") -> bool:
    if parent.type in language.not_binding or parent.type in language.member_access:
        return False
    if parent.type == "expression_list":
        return parent.parent is not None and field(parent.parent, "left") == parent
    if parent.type in language.patterns:
        return parent.type != "tuple"
    if parent.type.endswith("_pattern") and parent.type != "as_pattern":
        return True
    return any(node in parent.children_by_field_name(role) for role in _BINDING_ROLES)


def _traced(
    language: Language, chain: Chain, token: "Node", outer: "list[Node]", owner: str, aliases: int
) -> Chain:
    """The chain with local variables replaced by their values, so that it starts at a file-level name."""
    if not chain or not aliases:
        return ()
    start, rest = chain[0], chain[1:]
    if start in ("self", "this", "cls", "Self") and not (
        start == "self" and "::" in text(token.prev_sibling) and _is_path(token)
    ):
        return (owner, *([] if start in ("cls", "Self") else [CALL]), *rest) if owner else ()
    values = {_value_of(language, occurrence) for occurrence in _bindings(language, start, token, outer)}
    if not values:
        return chain
    value = values.pop()
    if values or not value or value[0] == start:
        return ()
    return _traced(language, (*value, *rest), token, outer, owner, aliases - 1)


def _bindings(language: Language, name: str, token: "Node", outer: "list[Node]") -> "list[Node]":
    """Where the innermost scope around the token gives the name a value."""
    functions = [node for node in outer if node.type in language.function_scopes]
    if not functions:
        return []
    kinds = language.function_scopes | language.block_scopes
    by_scope: dict[Node, list[Node]] = {}
    for occurrence in islice(nodes.occurrences(functions[-1], name), _MAX_OCCURRENCES):
        parent, *above = nodes.ancestors(functions[-1], occurrence)
        if _is_local_binding(language, occurrence, parent):
            is_own_name = parent.type in language.function_scopes and field(parent, "name") == occurrence
            scope = next((node for node in (parent, *above)[is_own_name:] if node.type in kinds), None)
            # What `let` or `:=` declares does not exist before the statement has ended.
            statement = next(
                (node for node in (parent, *above[:2]) if node.type in language.ordered_declarations), None
            )
            if scope and not (statement and statement.end_byte > token.start_byte and occurrence != token):
                earlier = [] if statement else by_scope.get(scope, [])
                by_scope[scope] = [*earlier, occurrence]
    return next((by_scope[node] for node in outer if node in by_scope), [])


def _is_path(token: "Node") -> bool:
    return token.parent is not None and token.parent.type.startswith("scoped_")


def _is_local_binding(language: Language, token: "Node", parent: "Node") -> bool:
    if parent.type == "function_declarator" or text(field(parent, "value")).startswith("require("):
        return False
    # Assigning to a variable leaves its declared type as it was.
    is_assignment = parent.type == "assignment_expression" or (
        parent.type == "expression_list"
        and parent.parent is not None
        and parent.parent.type == "assignment_statement"
    )
    return not is_assignment and _binds(language, token, parent)


def _value_of(language: Language, token: "Node") -> Chain:
    node = token.parent
    if node and node.type == "expression_list":
        if parts(node)[0] != token:
            return ()
        node = node.parent
    value = None
    while node and node.type.endswith("declarator"):
        value = value or field(node, "value")
        node = node.parent
    if node is None:
        return ()
    if text(kind := field(node, "type")) not in ("", "auto", "var") and not node.type.endswith("_pattern"):
        return instance_of(kind)
    if node.type in ("assignment", "short_var_declaration", "let_declaration"):
        value = field(node, "right value")
    return language.chain_of(parts(value)[0] if value and value.type == "expression_list" else value)
