"""The places where a file uses a name, with local variables traced back to their types."""

import re
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from githarness.context import nodes
from githarness.context.definitions import TYPES, owner_named_by
from githarness.context.nodes import ACCESS, CALLS, FUNCTIONS, chain_of, field, instance_of, parts, text
from githarness.context.outline import CALL, Chain
from githarness.context.parameters import Arguments, read_arguments

if TYPE_CHECKING:
    from tree_sitter import Node

_IMPORTS = {
    "import_from_statement",
    "import_statement",
    "use_declaration",
    "import_declaration",
    "export_clause",
}
_PATTERNS = {
    *("pattern_list", "expression_list", "parameters", "lambda_parameters", "formal_parameters", "tuple"),
    *(
        "closure_parameters",
        "inferred_parameters",
        "as_pattern_target",
        "typed_parameter",
        "global_statement",
    ),
}
_BINDING_ROLES = ("name", "left", "pattern", "declarator", "parameter", "parameters")
_NOT_BINDING = {
    *("binary_expression", "binary_operator", "boolean_operator", "keyword_argument", "struct_expression"),
    *(
        "dotted_name",
        "aliased_import",
        "jsx_opening_element",
        "jsx_closing_element",
        "jsx_self_closing_element",
    ),
    *ACCESS,
}
_BLOCKS = {
    *("block", "statement_block", "compound_statement", "match_arm", "if_expression", "if_statement"),
    *("for_statement", "for_in_statement", "for_expression", "enhanced_for_statement", "catch_clause"),
}
# Names that refer to no definition, though one may be spelled the same.
_LABELS = {
    *("package_clause", "package_declaration", "labeled_statement", "goto_statement", "break_statement"),
    *(
        "continue_statement",
        "jsx_attribute",
        "namespace_definition",
        "lifetime",
        "label",
        "element_value_pair",
    ),
}
_ORDERED = {"let_declaration", "short_var_declaration"}
_MISSING = re.compile("ImportError|ModuleNotFoundError|AttributeError")
_MAX_OCCURRENCES = 200
_MAX_ALIASES = 3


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


def read_use(root: "Node", token: "Node", family: str) -> Use:
    outer = nodes.ancestors(root, token)
    name, line, parent = text(token), nodes.first_line(token), outer[0]
    is_guarded = any(_guards(each, name) for each in outer)
    if any(each.type in _IMPORTS for each in outer):
        return Use(name, line, line, (name,), None, is_import=True, is_guarded=is_guarded)
    whole, depth = token, 0
    while depth + 1 < len(outer) and _ends_with(outer[depth], whole):
        whole, depth = outer[depth], depth + 1
    call = whole if whole.type == "method_invocation" else outer[depth]
    is_called = call == whole or (call.type in CALLS and field(call, CALLS[call.type]) == whole)
    listed = field(call, "arguments") if is_called else None
    arguments = read_arguments(listed) if listed else None
    if (
        family == "go"
        and listed
        and arguments
        and [each.type for each in parts(listed)] == ["call_expression"]
    ):
        arguments = Arguments(1, spread=True)  # one call may return all the arguments
    chain = chain_of(whole)[: -1 if call == whole else None]
    is_member = len(chain) != 1 or (parent.type == "token_tree" and text(token.prev_sibling) in (".", "::"))
    is_key = parent.type in ("keyword_argument", "pair", "field_initializer") and parts(parent)[0] == token
    is_key = is_key or (parent.type == "literal_element" and text(parent.next_sibling) == ":")
    is_key = is_key or parent.type in _LABELS
    is_binding = not listed and (_binds(whole, outer[depth]) or is_key)
    owner = _owner(outer)
    if parent.type == "token_tree" or any(each.is_error for each in outer):
        return Use(name, line, line, (), None, is_member, owner=owner)
    traced = _traced(chain, token, outer, owner, _MAX_ALIASES)
    is_local = not is_member and (traced != chain or is_key)
    last = nodes.last_line(call) if listed else line
    return Use(name, line, last, traced, arguments, is_member, False, is_binding, is_guarded, is_local, owner)


def _ends_with(node: "Node", part: "Node") -> bool:
    if node.type in ACCESS:
        return field(node, ACCESS[node.type][1]) == part and part.type != "method_invocation"
    return node.type in ("generic_function", "generic_type", "template_function") and parts(node)[0] == part


def _guards(node: "Node", name: str) -> bool:
    if node.type == "try_statement":
        handlers = (
            text(each).partition(":")[0] for each in node.named_children if each.type == "except_clause"
        )
        # A broad handler around a lone import is a guard; around other code it only hides the failure.
        imports = text(field(node, "body")).startswith(("import ", "from "))
        return imports or any(_MISSING.search(each) for each in handlers)
    if node.type in ("if_statement", "conditional_expression", "ternary_expression"):
        condition = text(field(node, "condition") or parts(node)[min(1, len(parts(node)) - 1)])
        return name in condition and (
            "hasattr" in condition
            or "typeof" in condition
            or re.search(rf"\.{re.escape(name)}\b(?!\()", condition) is not None
        )
    return node.type in ("preproc_if", "preproc_ifdef") and name in text(field(node, "condition name"))


def _owner(outer: "list[Node]") -> str:
    for node in outer:
        if node.type in TYPES or node.type == "impl_item" or field(node, "receiver"):
            return owner_named_by(node)
        if (
            node.type == "function_definition"
            and len(path := chain_of(nodes.declared(field(node, "declarator")))) > 1
        ):
            return path[-2]
        if node.type in ("object_creation_expression", "function_expression", "object", "class") and (
            node.type != "object_creation_expression" or parts(node)[-1].type == "class_body"
        ):
            return "?"  # `this` is something else here
    return ""


def _binds(node: "Node", parent: "Node") -> bool:
    if parent.type in _NOT_BINDING:
        return False
    if parent.type == "expression_list":
        return parent.parent is not None and field(parent.parent, "left") == parent
    if parent.type in _PATTERNS:
        return parent.type != "tuple"
    if parent.type.endswith("_pattern") and parent.type != "as_pattern":
        return True
    return any(node in parent.children_by_field_name(role) for role in _BINDING_ROLES)


def _traced(chain: Chain, token: "Node", outer: "list[Node]", owner: str, aliases: int) -> Chain:
    """The chain from a name that the whole file knows."""
    if not chain or not aliases:
        return ()
    start, rest = chain[0], chain[1:]
    if start in ("self", "this", "cls", "Self") and not (
        start == "self" and "::" in text(token.prev_sibling) and _is_path(token)
    ):
        return (owner, *([] if start in ("cls", "Self") else [CALL]), *rest) if owner else ()
    values = {_value_of(each) for each in _bindings(start, token, outer)}
    if not values:
        return chain
    value = values.pop()
    if values or not value or value[0] == start:
        return ()
    return _traced((*value, *rest), token, outer, owner, aliases - 1)


def _bindings(name: str, token: "Node", outer: "list[Node]") -> "list[Node]":
    """Where the innermost scope around the token gives the name a value."""
    functions = [each for each in outer if each.type in FUNCTIONS]
    if not functions:
        return []
    # Python has no block scopes.
    kinds = FUNCTIONS if outer[-1].type == "module" else FUNCTIONS | _BLOCKS
    by_scope: dict[Node, list[Node]] = {}
    for each in islice(nodes.occurrences(functions[-1], name), _MAX_OCCURRENCES):
        parent, *above = nodes.ancestors(functions[-1], each)
        if _is_local_binding(each, parent):
            is_own_name = parent.type in FUNCTIONS and field(parent, "name") == each
            scope = next((node for node in (parent, *above)[is_own_name:] if node.type in kinds), None)
            # What `let` or `:=` declares does not exist before the statement has ended.
            statement = next((node for node in (parent, *above[:2]) if node.type in _ORDERED), None)
            if scope and not (statement and statement.end_byte > token.start_byte and each != token):
                earlier = [] if statement else by_scope.get(scope, [])
                by_scope[scope] = [*earlier, each]
    return next((by_scope[each] for each in outer if each in by_scope), [])


def _is_path(token: "Node") -> bool:
    return token.parent is not None and token.parent.type.startswith("scoped_")


def _is_local_binding(token: "Node", parent: "Node") -> bool:
    if parent.type == "function_declarator" or text(field(parent, "value")).startswith("require("):
        return False
    # Assigning to a variable leaves its declared type as it was.
    is_assignment = parent.type == "assignment_expression" or (
        parent.type == "expression_list"
        and parent.parent is not None
        and parent.parent.type == "assignment_statement"
    )
    return not is_assignment and _binds(token, parent)


def _value_of(token: "Node") -> Chain:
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
    return chain_of(parts(value)[0] if value and value.type == "expression_list" else value)
