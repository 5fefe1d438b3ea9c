"""Code as flat tokens: one form for every language, and the only one that Rust's macro arguments have."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from githarness.languages.nodes import text as text_of

if TYPE_CHECKING:
    from tree_sitter import Node

CodeTokens = tuple[str, ...]

OPENING, CLOSING = frozenset("([{"), frozenset(")]}")
NOTHING = frozenset({"None", "null", "nil", "undefined"})
BOOLEANS = {"True": True, "true": True, "False": False, "false": False}
WORD = re.compile(r"[A-Za-z_]\w*")
_STRINGS = re.compile(r"(\w+_)?string(_literal)?|regex|char(acter)?_literal")
_QUOTES = re.compile(r"""^\w*#*["'`]+|["'`]+#*$|^/|/\w*$""")


class ChainLink(NamedTuple):
    """One step of `a.b(c).d`. A step that is not called has no arguments at all."""

    name: str
    arguments: list[CodeTokens] | None


class TokenizedCode:
    """The tokens of a node, without comments. None is empty, and every string starts with a double quote."""

    def __init__(self, root: "Node") -> None:
        self._starts: list[int] = []
        found, stack = [], [root]
        while stack:
            node = stack.pop()
            # To recover from a syntax error, the parser may insert nodes that have no text.
            if (node.is_extra and not node.is_error) or node.start_byte == node.end_byte:
                continue
            if node.is_named and _STRINGS.fullmatch(node.type):
                found.append('"' + _QUOTES.sub("", text_of(node)))
            elif node.child_count:
                stack += reversed(node.children)
                continue
            else:
                found.append(text_of(node))
            self._starts.append(node.start_byte)
        self.all = tuple(found)

    def of(self, node: "Node | None") -> CodeTokens:
        if node is None:
            return ()
        return self.all[bisect_left(self._starts, node.start_byte) : bisect_left(self._starts, node.end_byte)]


def outermost(tokens: CodeTokens) -> Iterator[tuple[int, str]]:
    """The tokens that no bracket encloses, and the outermost brackets themselves."""
    depth = 0
    for index, token in enumerate(tokens):
        depth -= token in CLOSING
        if depth <= 0:
            yield index, token
        depth += token in OPENING


def split(tokens: CodeTokens, separators: Container[str] = (",",)) -> list[CodeTokens]:
    cuts = [index for index, token in outermost(tokens) if token in separators]
    parts = (tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True))
    return [part for part in parts if part]


def is_enclosed(tokens: CodeTokens) -> bool:
    return bool(tokens) and tokens[0] in OPENING and sum(1 for _ in outermost(tokens)) == 2


def links(tokens: CodeTokens) -> list[ChainLink]:
    found: list[ChainLink] = []
    opened = 0
    for index, token in outermost(tokens):
        if token in OPENING:
            opened = index
        elif token == ")" and found and found[-1].arguments is None:
            found[-1] = ChainLink(found[-1].name, split(tokens[opened + 1 : index]))
        elif token.isidentifier():
            found.append(ChainLink(token, None))
    return found


def is_name(token: str) -> bool:
    return token.isidentifier() and token not in BOOLEANS and token not in NOTHING


def is_literal(token: str) -> bool:
    return token[:1] == '"' or token[:1].isdigit()


def is_constant(tokens: CodeTokens) -> bool:
    return bool(tokens) and not any(is_name(token) or (token[:1] == '"' and "{" in token) for token in tokens)


def terms(tokens: Iterable[str]) -> frozenset[str]:
    """Names and values, without punctuation."""
    return frozenset(token for token in tokens if token.isidentifier() or is_literal(token))


def literals(tokens: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(is_literal, tokens))


def number(tokens: CodeTokens) -> float | None:
    try:
        return float(re.sub(r"_?(f32|f64|[fFdL])$", "", "".join(tokens)))
    except ValueError:
        return None
