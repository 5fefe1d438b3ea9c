"""Reading names and types off syntax nodes, alike in every grammar."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from githarness.text import decode

if TYPE_CHECKING:
    from tree_sitter import Node

# An expression as the names along it: `a.b().c` is ("a", "b", CALL, "c"). Empty when it is anything else.
Chain = tuple[str, ...]
CALL = "()"

NAME = re.compile(r"[\w$#]+")
WORD = re.compile(r"[\w$]+")
_TYPE_NOISE = re.compile(
    r"&'\w+|\b(const|mut|dyn|impl|struct|final|volatile)\b|[&*\"']|^:|\| *(None|null|undefined)"
)
_POINTER = re.compile(r"(?:\w+(?:::|\.))*(?:Arc|Rc|Box|Pin|Optional|unique_ptr|shared_ptr)[<\[](.*)[>\]]")
_NAMED_TYPE = re.compile(r"(\w+(?:(?:\.|::)\w+)*)(?:<.*>|\[.+\])?")


def text(node: "Node | None") -> str:
    return decode(node.text or b"") if node else ""


def field(node: "Node", names: str) -> "Node | None":
    """The first of these fields that the node has."""
    for name in names.split():
        if child := node.child_by_field_name(name):
            return child
    return None


def parts(node: "Node | None") -> "list[Node]":
    return [child for child in node.named_children if not child.is_extra] if node else []


def first_line(node: "Node") -> int:
    return node.start_point[0] + 1


def last_line(node: "Node") -> int:
    row, column = node.end_point
    return row + (column > 0)


def ancestors(root: "Node", node: "Node") -> "list[Node]":
    """The nodes around a node, innermost first. This descends once, whereas every `.parent` descends anew."""
    found, current = [], root
    while current != node:
        found.append(current)
        current = current.child_with_descendant(node) or node
    return found[::-1]


def occurrences(scope: "Node", word: str) -> "Iterator[Node]":
    """The tokens that are this word, which leaves out comments and strings."""
    data, wanted, position = scope.text or b"", word.encode(), -1
    while (position := data.find(wanted, position + 1)) >= 0:
        end = position + len(wanted)
        if data[end : end + 1].isalnum() or data[position - 1 : position].isalnum():
            continue
        span = scope.start_byte + position, scope.start_byte + end
        node = scope.descendant_for_byte_range(*span)
        if node and node.byte_range == span and "string" not in node.type and node != scope:
            yield node


def instance_of(node: "Node | None") -> Chain:
    """A value of the type that this node spells, seen through references and smart pointers."""
    spelled = _TYPE_NOISE.sub("", text(node)[:200]).replace(" ", "")
    while inner := _POINTER.fullmatch(spelled):
        spelled = inner[1]
    named = _NAMED_TYPE.fullmatch(spelled)
    return (*re.split(r"\.|::", named[1]), CALL) if named else ()


def declared(node: "Node | None") -> "Node | None":
    """The name inside a C declarator."""
    while node and node.type.endswith("declarator"):
        node = field(node, "declarator name") or next(iter(parts(node)), None)
    return node
