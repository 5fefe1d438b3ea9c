"""What a definition takes, what a call passes, and whether the two agree."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from githarness.context.nodes import declared, field, parts, text
from githarness.context.outline import Parameter
from githarness.text import plural

if TYPE_CHECKING:
    from tree_sitter import Node

_REST = ("list_splat", "rest_pattern", "variadic", "spread")
_WORD = re.compile(r"[\w$]+")


class Arguments(NamedTuple):
    positional: int
    keywords: tuple[str, ...] = ()
    spread: bool = False


def read_parameters(node: "Node", family: str) -> list[Parameter]:
    if family == "python":
        return _python_parameters(node)
    if node.type == "identifier":
        return [Parameter(text(node))]
    found = []
    for each in parts(node):
        if each.type in ("attribute_item", "receiver_parameter") or text(each) == "void":
            continue
        inner = declared(field(each, "name pattern left declarator")) or each
        name = text(inner) if _WORD.fullmatch(text(inner)) else ""
        if any(word in kind for word in _REST for kind in (each.type, inner.type)):
            found.append(Parameter(name, False, "rest"))
        elif family == "go":
            found += [Parameter(text(one)) for one in each.children_by_field_name("name")] or [Parameter("")]
        elif name != "this":
            optional = each.type.startswith("optional") or field(each, "value right")
            found.append(Parameter("self" if each.type == "self_parameter" else name, not optional))
    if any(child.type == "..." for child in node.children):
        found.append(Parameter("", False, "rest"))
    return found


def _python_parameters(node: "Node") -> list[Parameter]:
    found: list[Parameter] = []
    keyword_only = False
    for each in parts(node):
        spelled = text(each)
        name = word[0] if (word := _WORD.search(spelled)) else ""
        if spelled == "/":
            found = [earlier._replace(passed="position") for earlier in found]
        elif spelled.startswith("*"):
            keyword_only = True
            if name:
                found.append(Parameter(name, False, "keywords" if spelled.startswith("**") else "rest"))
        else:
            found.append(Parameter(name, "default" not in each.type, "keyword" if keyword_only else "either"))
    return found


def read_arguments(node: "Node") -> Arguments:
    if node.type not in ("arguments", "argument_list"):  # a lone generator, or a tagged template
        return Arguments(1, spread=node.type != "generator_expression")
    given = [each for each in parts(node) if each.type != "attribute_item"]
    keywords = tuple(text(field(each, "name")) for each in given if each.type == "keyword_argument")
    spread = sum(
        any(word in each.type for word in ("splat", "spread", "variadic", "pack_")) for each in given
    )
    return Arguments(len(given) - len(keywords) - spread, keywords, bool(spread) or node.has_error)


def mismatch(parameters: Sequence[Parameter], arguments: Arguments) -> str | None:
    """What is wrong with the call, in words that follow "This call"."""
    ways = {each.passed for each in parameters}
    slots = [each for each in parameters if each.passed in ("position", "either")]
    if arguments.positional > len(slots) and "rest" not in ways:
        return f"passes {plural(arguments.positional, 'argument')} where there is room for {len(slots)}"
    unfilled = slots[arguments.positional :] + [each for each in parameters if each.passed == "keyword"]
    for keyword in arguments.keywords:
        if any(each.name == keyword and each.passed == "either" for each in slots[: arguments.positional]):
            return f"gives `{keyword}` twice"
        if "keywords" not in ways and all(
            each.name != keyword or each.passed == "position" for each in unfilled
        ):
            return f"passes `{keyword}`, which is no longer accepted"
    missing = [each.name for each in unfilled if each.required and each.name not in arguments.keywords]
    if not missing or arguments.spread:
        return None
    if arguments.keywords or not slots:
        return f"does not pass `{missing[0]}`"
    return f"passes {plural(arguments.positional, 'argument')} of the {sum(each.required for each in slots)} required"
