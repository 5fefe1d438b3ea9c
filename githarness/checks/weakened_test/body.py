"""Reading one function: its claims, whether each can still fail, its skips and its cases."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from githarness.checks.weakened_test import assertions, conditions, languages
from githarness.checks.weakened_test.claims import Claim, Strength
from githarness.checks.weakened_test.outline import MAX_DEPTH, Unit
from githarness.checks.weakened_test.tokens import BOOLEANS, Source, Tokens, field, links, number, terms

if TYPE_CHECKING:
    from tree_sitter import Node

CHECKING_NAME = re.compile(
    r"(?i)_*(assert|check|verify|expect|ensure|validate|compare|should|equals?$|must(?!new))"
)
_FAILS = (
    r"(\w+ \. )?(fail|Fail|FailNow) \(|(t|b|f|tb|tt) \. (Error|Fatal)f? \(|(panic|unreachable) !|raise\b|throw\b"
    r"|return Err\b|done \( \w"
)
_SKIPS = (
    r"(pytest|self|this|t|tb|ctx|context|test|\w+ \. T \( \))"
    r" \. (skip|xfail|importorskip|skipTest|Skip(f|Now)?|todo|fixme) \("
    r"|(raise|throw new) (\w+ \. )*(Skip|TestAborted|AssumptionViolated)"
    r"|(Assum\w+ \. )?(assum(e[A-Z]|ing)\w*|abort|skip) \("
)
_EXITS = r"(return|continue|break)\b|(os|sys|process|System|std :: process) (\.|::) _?[eE]xit"
_CHECKS = r"(?i)assert|expect|require|should|verify|check|fail|fatal|panic|raise|throw|(?-i:Errorf?) \("
_CATCHES_FAILURE = r"\b(Assertion\w+|Exception|BaseException|Throwable|Error)\b"
_DETACHED = {"then", "setTimeout", "setImmediate", "nextTick", "spawn", "rejects", "resolves", "throwsAsync"}
_DETACHED |= {"catch_unwind", "Thread", "runAsync"}
_DEAD = "is never reached"
_SWALLOWED = "has its failure swallowed"
_UNAWAITED = "is not waited for"


class Context(NamedTuple):
    inert: str | None = None
    guards: int = 0
    is_statement: bool = False  # nothing uses the value
    depth: int = 0


class Call(NamedTuple):
    name: str
    terms: frozenset[str]
    line: int
    context: Context


Step = tuple["Node", Context]


class Body:
    def __init__(self, unit: Unit) -> None:
        self.unit, self.source = unit, unit.source
        self.claims: list[Claim] = []
        self.calls: list[Call] = []
        self.skips: list[tuple[int, int]] = []  # line and guards
        self.tables: list[Tokens] = []  # what loops go through
        self.values: dict[str, Tokens] = {}
        self._bound_at: dict[str, int] = {}
        self._last_call_at = -1
        self._uses = Counter(self.source.all)
        for mark in unit.marks:
            self._add(assertions.of_mark(Source(mark).all), mark, Context())
        stack = [(unit.body, Context())] if unit.body else []
        while stack:
            node, context = stack.pop()
            if context.depth < MAX_DEPTH:
                steps = _READERS.get(node.type, Body._descend)(
                    self, node, context._replace(depth=context.depth + 1)
                )
                stack += reversed([step for step in steps if step[0].child_count])

    def resolve(self, tokens: Tokens) -> Tokens:
        if len(tokens) < 8 and (name := "".join(tokens)) in self.values:
            return self.values[name]
        if len(tokens) != 1:
            return tokens
        constant = self.unit.file.support.get(tokens[0])
        return constant.source.of(constant.body) if constant and constant.kind == "data" else tokens

    def _current(self, tokens: Tokens) -> Tokens:
        """A variable's value, unless a call since it was set may have changed either."""
        value = self.resolve(tokens)
        is_stale = self._bound_at.get("".join(tokens), self._last_call_at) < self._last_call_at
        return tokens if is_stale and number(value) is None else value

    def _add(self, found: list[Claim], node: "Node", context: Context) -> None:
        for claim in found:
            incidental = claim.incidental or (claim.terms == {"err"} and claim.strength == Strength.EXACT)
            line, inert = node.start_point.row + 1, context.inert or claim.inert
            self.claims.append(
                replace(claim, line=line, guards=context.guards, inert=inert, incidental=incidental)
            )

    def _starts(self, pattern: str, node: "Node") -> bool:
        return bool(re.match(pattern, " ".join(self.source.of(node)[:12])))

    def _checks(self, node: "Node | None") -> bool:
        code = " ".join(token for token in self.source.of(node) if token[:1] != '"')
        return bool(re.search(_CHECKS, code))

    def _descend(self, node: "Node", context: Context) -> Iterator[Step]:
        return ((child, context._replace(is_statement=False)) for child in node.named_children)

    def _block(self, node: "Node", context: Context) -> Iterator[Step]:
        configured = False  # by a `#[cfg]` on the statement
        for child in node.named_children:
            yield child, context._replace(is_statement=False, guards=context.guards + configured)
            tokens = self.source.of(child)
            configured = tokens[:3] == ("#", "[", "cfg")
            if self._starts(_EXITS, child):
                context = context._replace(inert=context.inert or "comes after an early exit")
            elif tokens[:1] == ("defer",) and "recover" in tokens and not self._checks(child):
                context = context._replace(inert=_SWALLOWED)
            elif self._may_leave(child):
                always = self._constant(field(_unwrapped(child), "condition")) is True
                inert = context.inert or ("comes after an early exit" if always else None)
                context = context._replace(guards=context.guards + 1, inert=inert)

    def _may_leave(self, node: "Node") -> bool:
        node = _unwrapped(node)
        if node.type in languages.TRIES:
            parts = [part for part in node.children if part.type in languages.HANDLERS]
        elif node.type in languages.BRANCHES or node.type == "let_declaration":
            parts = [part for part in [field(node, "consequence", "alternative")] if part]
        else:
            return False
        return any(
            not self._checks(part) and any(self._starts(_EXITS, each) for each in _statements(part))
            for part in parts
        )

    def _statement(self, node: "Node", context: Context) -> Iterator[Step]:
        tokens = self.source.of(node)
        if self._starts(_SKIPS, node):
            self.skips.append(
                (node.start_point.row + 1, context.guards + tokens[0].lower().startswith("assum"))
            )
        elif tokens[0] in ("raise", "throw"):
            if len(tokens) > 1 and "Assertion" in "".join(tokens[:3]):
                self._add([Claim(frozenset())], node, context)
        else:
            names = {link.name for link in links(tokens)}
            forgets = (
                names & _DETACHED
                or (tokens[0] in ("go", "async"))
                or {"forEach", "async"} <= set(tokens[:12])
            )
            waits = names & {"await", "join", "unwrap", "is_err"} or self._uses.keys() & {
                "done",
                "Wait",
                "<-",
                "plan",
            }
            if (
                forgets
                and not waits
                and node.children[0].type not in languages.BINDINGS
                and tokens[0] != "then"
            ):
                context = context._replace(inert=context.inert or _UNAWAITED)
            if "catch" in names and not self._checks(field(node.named_children[0], "arguments")):
                context = context._replace(inert=context.inert or _SWALLOWED)
            if tokens[-2:] == ("?", ";") or (
                names & {"unwrap", "expect", "unwrap_err"} and self.unit.file.version.path.endswith(".rs")
            ):
                self._add([Claim(terms(tokens), incidental=True)], node, context)
            for child in node.named_children:
                yield child, context._replace(is_statement=True)

    def _assert(self, node: "Node", context: Context) -> Iterator[Step]:
        condition = self.source.of(node.named_children[0])
        self._add(conditions.of_condition(condition, True, self._current), node, context)
        if self._narrows(condition):
            self.claims[-1] = replace(self.claims[-1], narrows=True)
        return iter(())

    def _narrows(self, condition: Tokens) -> bool:
        """`assert crawler.stats`, where the code goes on to use `crawler.stats`."""
        path = condition[:-3] if condition[-3:] == ("is", "not", "None") else condition
        if len(path) % 2 == 0 or set(path[1::2]) - {"."} or not path[0].isidentifier():
            return False
        if self.unit.kind != "test" and not CHECKING_NAME.match(self.unit.name):
            return True
        spelled = f" {' '.join(path)} "
        return f"{spelled}." in self._code or (len(path) > 1 and self._code.count(spelled) > 1)

    @cached_property
    def _code(self) -> str:
        return " ".join(("", *self.source.all, ""))

    def _return(self, node: "Node", context: Context) -> Iterator[Step]:
        if node.named_children and self._starts(_SKIPS, node.named_children[0]):
            self.skips.append((node.start_point.row + 1, context.guards))
        return self._descend(node, context)

    def _call(self, node: "Node", context: Context) -> Iterator[Step]:
        tokens = self.source.of(node)
        chain = links(tokens)
        line = node.start_point.row + 1
        is_helper = 0 < len(chain) <= 2 and chain[-1].name in self.unit.file.support
        if self._starts(_FAILS, node):
            # `done(err)` only hands on an error, as `await` does.
            self._add(
                [Claim(frozenset(), incidental=tokens[0] == "done" and len(tokens) == 4)], node, context
            )
            return
        if not is_helper and (found := assertions.of_call(tokens, self._current)) is not None:
            if (
                not any(claim.strength or claim.inert or claim.about != "value" for claim in found)
                and found
                and len(chain) <= 2
            ):
                self.calls.append(Call(chain[-1].name, terms(tokens), line, context))
            else:
                self._add(found, node, context)
            if not any(token in ("->", "=>", "func", "function") for token in tokens):
                return
            if any(claim.about == "error" for claim in found):
                context = context._replace(inert=_SWALLOWED)
            yield from self._descend(field(node, "arguments") or node.children[-1], context)
            return
        if chain and chain[-1].arguments is not None:
            self._last_call_at = node.start_byte
            self.calls.append(Call(chain[-1].name, terms(tokens), line, context))
            if chain[-1].name in ("forEach", "for_each") and (receiver := field(node, "function", "object")):
                self.tables.append(self.source.of(receiver))
        yield from self._descend(node, context)

    def _property(self, node: "Node", context: Context) -> Iterator[Step]:
        return self._call(node, context) if context.is_statement else self._descend(node, context)

    def _constant(self, condition: "Node | None") -> bool | None:
        tokens = self.resolve(tuple(token for token in self.source.of(condition) if token not in "()"))
        if len(tokens) == 1 or tokens[1:2] in (("and",), ("&&",)):
            value = {**BOOLEANS, "0": False, "1": True}.get(tokens[0])
            return value if len(tokens) == 1 or value is False else None
        return False if tokens[-2:] in (("&&", "false"), ("and", "False")) else None

    def _branch(self, node: "Node", context: Context) -> Iterator[Step]:
        condition, taken = field(node, "condition"), field(node, "consequence")
        others = node.children_by_field_name("alternative")
        constant = self._constant(condition)
        if initializer := field(node, "initializer"):
            self._remember(initializer)
            yield initializer, context
        if taken and any(self._starts(_FAILS, each) for each in _statements(taken)):
            found = conditions.of_condition(self.source.of(condition), False, self._current)
            if initializer and "Diff" in (started := self.source.of(initializer)):
                found = [replace(claim, terms=terms(started), about="value") for claim in found]
            self._add(found, node, context)
            yield from ((other, context) for other in others)
            return
        # With checks on both sides, one of them always runs.
        covered = self._checks(taken) and (
            any(map(self._checks, others)) or "return" in self.source.of(taken)[-3:]
        )
        inner = context._replace(guards=context.guards + (not covered and constant is None))
        if taken:
            yield taken, inner._replace(inert=_DEAD) if constant is False else inner
        for other in others:
            yield other, inner._replace(inert=_DEAD) if constant else inner

    def _loop(self, node: "Node", context: Context) -> Iterator[Step]:
        clause = next((child for child in node.children if child.type == "range_clause"), node)
        table = self.source.of(field(clause, "right", "value"))
        self.tables.append(table)
        empty = "".join(table) in ("[]", "()", "range(0)", "0..0", "0") or "".join(table).endswith("[:0]")
        if empty or self._constant(field(node, "condition")) is False:
            context = context._replace(inert=_DEAD)
        return self._descend(node, context)

    def _try(self, node: "Node", context: Context) -> Iterator[Step]:
        inner = context
        for handler in (child for child in node.children if child.type in languages.HANDLERS):
            block = handler.named_children[-1]
            caught = self.source.of(handler)[1 : -len(self.source.of(block)) or None]
            named = " ".join(token for token in caught if token[:1].isupper())
            if "Assertion" not in named and self.unit.file.version.path.endswith(".java"):
                named = named.replace("Exception", "Other")  # a failed assertion is an Error there
            if (not named or re.search(_CATCHES_FAILURE, named)) and not self._checks(block):
                inner = context._replace(inert=context.inert or _SWALLOWED)
        body = field(node, "body")
        for child in node.named_children:
            yield child, inner if child == body else context

    def _with(self, node: "Node", context: Context) -> Iterator[Step]:
        clause = next((child for child in node.children if child.type == "with_clause"), None)
        if clause is None:  # JavaScript's `with (object)` has the same node type as Python's `with`.
            yield from self._descend(node, context)
            return
        opening = " ".join(self.source.of(clause))
        yield clause, context
        if re.search(r"(suppress|[rR]aises) \( (\( )?(AssertionError|(Base)?Exception)\b", opening):
            context = context._replace(inert=context.inert or _SWALLOWED)
        if body := field(node, "body"):
            yield body, context

    def _remember(self, node: "Node") -> str:
        name = "".join(self.source.of(field(node, "name", "left", "pattern")))
        if value := self.source.of(field(node, "value", "right")):
            self.values[name], self._bound_at[name] = value, node.end_byte
        return name

    def _definition(self, node: "Node", context: Context) -> Iterator[Step]:
        name, value = self._remember(node), field(node, "value", "right")
        if value and value.type == "expression_list":
            value = value.children[0]
        is_code = not value or value.type in languages.CLOSURES
        if (
            is_code
            and (name == "_" or self._uses[name] == 1)
            and not self._uses.keys() & {"class", "new", "impl", "@"}
        ):
            context = context._replace(inert=context.inert or "is in a function that nothing calls")
        elif name == "_" and _DETACHED.intersection(self.source.of(value)[:8]):
            context = context._replace(inert=context.inert or _SWALLOWED)
        return self._descend(node, context)


def _unwrapped(node: "Node") -> "Node":
    return node.children[0] if node.type == "expression_statement" else node


def _statements(node: "Node") -> list["Node"]:
    """The statements directly in a branch or handler, with or without braces."""
    if node.type in languages.HANDLERS:
        node = node.named_children[-1]
    if node.type not in languages.BLOCKS:
        return [node]
    return [
        each
        for child in node.named_children
        for each in (child.named_children if child.type == "statement_list" else [child])
    ]


_READERS: dict[str, Callable[[Body, "Node", Context], Iterator[Step]]] = {
    **dict.fromkeys(languages.BLOCKS, Body._block),
    **dict.fromkeys(languages.CALLS, Body._call),
    **dict.fromkeys(languages.BRANCHES, Body._branch),
    **dict.fromkeys(languages.LOOPS, Body._loop),
    **dict.fromkeys(languages.TRIES, Body._try),
    **dict.fromkeys(languages.BINDINGS | languages.FUNCTIONS, Body._definition),
    **dict.fromkeys(
        ("expression_statement", "raise_statement", "throw_statement", "go_statement"), Body._statement
    ),
    "assert_statement": Body._assert,
    "return_statement": Body._return,
    "member_expression": Body._property,
    "with_statement": Body._with,
}
