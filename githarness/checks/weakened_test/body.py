"""Reading one function: its assertions, whether each can still fail, its skips and its table of cases."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from githarness.checks.weakened_test import languages
from githarness.checks.weakened_test.assertions import Assertion, Strength, of_call, of_condition, of_mark
from githarness.checks.weakened_test.outline import MAX_DEPTH, TestItem
from githarness.checks.weakened_test.tokens import (
    BOOLEANS,
    CodeTokens,
    TokenizedCode,
    links,
    number,
    outermost,
    split,
    terms,
)
from githarness.languages.nodes import field, first_line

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
_DRIVES = {"parametrize", "parameterized", "each", "forEach", "for", "values", "dataProvider", "data"}
_DETACHED |= {"catch_unwind", "Thread", "runAsync"}
_DEAD = "is never reached"
_SWALLOWED = "has its failure swallowed"
_UNAWAITED = "is not waited for"

_DRIVES |= {"params", "ValueSource", "CsvSource", "MethodSource", "EnumSource"}
_MAX_LEAD = 400  # tokens before a table starts, such as the type of its rows


class Reachability(NamedTuple):
    """Whether a node runs, and whether a failure in it fails the test."""

    inert: str | None = None
    guards: int = 0
    is_statement: bool = False  # nothing uses the value
    depth: int = 0


class CallMade(NamedTuple):
    name: str
    terms: frozenset[str]
    line: int
    context: Reachability


ReachedNode = tuple["Node", Reachability]


class FunctionBody:
    def __init__(self, item: TestItem) -> None:
        self.item, self.source = item, item.source
        self.assertions: list[Assertion] = []
        self.calls: list[CallMade] = []
        self.skips: list[tuple[int, int]] = []  # line and guards
        self.tables: list[CodeTokens] = []  # what loops go through
        self.values: dict[str, CodeTokens] = {}
        self._bound_at: dict[str, int] = {}
        self._last_call_at = -1
        self._uses = Counter(self.source.all)
        for mark in item.marks:
            self._add(of_mark(TokenizedCode(mark).all), mark, Reachability())
        stack = [(item.body, Reachability())] if item.body else []
        while stack:
            node, context = stack.pop()
            if context.depth < MAX_DEPTH and self.source.of(node):
                steps = _READERS.get(node.type, FunctionBody._descend)(
                    self, node, context._replace(depth=context.depth + 1)
                )
                stack += reversed([step for step in steps if step[0].child_count])

    def resolve(self, tokens: CodeTokens) -> CodeTokens:
        if len(tokens) < 8 and (name := "".join(tokens)) in self.values:
            return self.values[name]
        if len(tokens) != 1:
            return tokens
        constant = self.item.file.support.get(tokens[0])
        return constant.source.of(constant.body) if constant and constant.kind == "data" else tokens

    def _current(self, tokens: CodeTokens) -> CodeTokens:
        """A variable's value, unless a call since it was set may have changed either."""
        value = self.resolve(tokens)
        is_stale = self._bound_at.get("".join(tokens), self._last_call_at) < self._last_call_at
        return tokens if is_stale and number(value) is None else value

    def _add(self, found: list[Assertion], node: "Node", context: Reachability) -> None:
        for assertion in found:
            incidental = assertion.incidental or (
                assertion.terms == {"err"} and assertion.strength == Strength.EXACT
            )
            line, inert = first_line(node), context.inert or assertion.inert
            self.assertions.append(
                replace(assertion, line=line, guards=context.guards, inert=inert, incidental=incidental)
            )

    def _starts(self, pattern: str, node: "Node") -> bool:
        return bool(re.match(pattern, " ".join(self.source.of(node)[:12])))

    def _checks(self, node: "Node | None") -> bool:
        code = " ".join(token for token in self.source.of(node) if token[:1] != '"')
        return bool(re.search(_CHECKS, code))

    def _descend(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        return ((child, context._replace(is_statement=False)) for child in node.named_children)

    def _block(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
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
            parts = [part for part in [field(node, "consequence alternative")] if part]
        else:
            return False
        return any(
            not self._checks(part) and any(self._starts(_EXITS, statement) for statement in _statements(part))
            for part in parts
        )

    def _statement(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        tokens = self.source.of(node)
        if self._starts(_SKIPS, node):
            self.skips.append((first_line(node), context.guards + tokens[0].lower().startswith("assum")))
        elif tokens[0] in ("raise", "throw"):
            if len(tokens) > 1 and "Assertion" in "".join(tokens[:3]):
                self._add([Assertion(frozenset())], node, context)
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
                names & {"unwrap", "expect", "unwrap_err"} and self.item.file.version.path.endswith(".rs")
            ):
                self._add([Assertion(terms(tokens), incidental=True)], node, context)
            for child in node.named_children:
                yield child, context._replace(is_statement=True)

    def _assert(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        condition = self.source.of(node.named_children[0])
        if condition[0] == "all":
            for loop in split(condition[2:-1], ("for",))[1:]:
                for table in split(loop, ("in", "if"))[1:2]:
                    context = self._over(table, context)
        self._add(of_condition(condition, True, self._current), node, context)
        if self._narrows(condition):
            self.assertions[-1] = replace(self.assertions[-1], narrows=True)
        return iter(())

    def _narrows(self, condition: CodeTokens) -> bool:
        """Whether it only narrows a type, like `assert crawler.stats` before `crawler.stats.get()`."""
        path = condition[:-3] if condition[-3:] == ("is", "not", "None") else condition
        if len(path) % 2 == 0 or set(path[1::2]) - {"."} or not path[0].isidentifier():
            return False
        if self.item.kind != "test" and not CHECKING_NAME.match(self.item.name):
            return True
        spelled = f" {' '.join(path)} "
        return f"{spelled}." in self._code or (len(path) > 1 and self._code.count(spelled) > 1)

    @cached_property
    def _code(self) -> str:
        return " ".join(("", *self.source.all, ""))

    def _return(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        if node.named_children and self._starts(_SKIPS, node.named_children[0]):
            self.skips.append((first_line(node), context.guards))
        return self._descend(node, context)

    def _call(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        tokens = self.source.of(node)
        chain = links(tokens)
        line = first_line(node)
        is_helper = 0 < len(chain) <= 2 and chain[-1].name in self.item.file.support
        if self._starts(_FAILS, node):
            # `done(err)` only hands on an error, as `await` does.
            self._add(
                [Assertion(frozenset(), incidental=tokens[0] == "done" and len(tokens) == 4)], node, context
            )
            return
        if not is_helper and (found := of_call(tokens, self._current)) is not None:
            if (
                not any(
                    assertion.strength or assertion.inert or assertion.about != "value" for assertion in found
                )
                and found
                and len(chain) <= 2
            ):
                self.calls.append(CallMade(chain[-1].name, terms(tokens), line, context))
            else:
                self._add(found, node, context)
            if not any(token in ("->", "=>", "func", "function") for token in tokens):
                return
            if any(assertion.about == "error" for assertion in found):
                context = context._replace(inert=_SWALLOWED)
            yield from self._descend(field(node, "arguments") or node.children[-1], context)
            return
        if chain and chain[-1].arguments is not None:
            self._last_call_at = node.start_byte
            self.calls.append(CallMade(chain[-1].name, terms(tokens), line, context))
            if chain[-1].name in ("forEach", "for_each") and (receiver := field(node, "function object")):
                self.tables.append(self.source.of(receiver))
        yield from self._descend(node, context)

    def _property(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        return self._call(node, context) if context.is_statement else self._descend(node, context)

    def _constant(self, condition: "Node | None") -> bool | None:
        tokens = self.resolve(tuple(token for token in self.source.of(condition) if token not in "()"))
        if len(tokens) == 1 or tokens[1:2] in (("and",), ("&&",)):
            value = {**BOOLEANS, "0": False, "1": True}.get(tokens[0])
            return value if len(tokens) == 1 or value is False else None
        return False if tokens[-2:] in (("&&", "false"), ("and", "False")) else None

    def _branch(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        condition, taken = field(node, "condition"), field(node, "consequence")
        others = node.children_by_field_name("alternative")
        constant = self._constant(condition)
        if initializer := field(node, "initializer"):
            self._remember(initializer)
            yield initializer, context
        if taken and any(self._starts(_FAILS, statement) for statement in _statements(taken)):
            found = of_condition(self.source.of(condition), False, self._current)
            if initializer and "Diff" in (started := self.source.of(initializer)):
                found = [replace(assertion, terms=terms(started), about="value") for assertion in found]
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

    def _loop(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        clause = next((child for child in node.children if child.type == "range_clause"), node)
        context = self._over(self.source.of(field(clause, "right value")), context)
        if self._constant(field(node, "condition")) is False:
            context = context._replace(inert=_DEAD)
        return self._descend(node, context)

    def _over(self, table: CodeTokens, context: Reachability) -> Reachability:
        """Note a table, and return the context of the code that runs for each of its rows."""
        self.tables.append(table)
        empty = "".join(table) in ("[]", "()", "range(0)", "0..0", "0") or "".join(table).endswith("[:0]")
        return context._replace(inert=_DEAD) if empty else context

    def _try(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        inner = context
        for handler in (child for child in node.children if child.type in languages.HANDLERS):
            block = handler.named_children[-1]
            caught = self.source.of(handler)[1 : -len(self.source.of(block)) or None]
            named = " ".join(token for token in caught if token[:1].isupper())
            if "Assertion" not in named and self.item.file.version.path.endswith(".java"):
                named = named.replace("Exception", "Other")  # a failed assertion is an Error there
            if (not named or re.search(_CATCHES_FAILURE, named)) and not self._checks(block):
                inner = context._replace(inert=context.inert or _SWALLOWED)
        body = field(node, "body")
        for child in node.named_children:
            yield child, inner if child == body else context

    def _with(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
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
        name = "".join(self.source.of(field(node, "name left pattern")))
        if value := self.source.of(field(node, "value right")):
            self.values[name], self._bound_at[name] = value, node.end_byte
        return name

    def _definition(self, node: "Node", context: Reachability) -> Iterator[ReachedNode]:
        name, value = self._remember(node), field(node, "value right")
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
        statement
        for child in node.named_children
        for statement in (child.named_children if child.type == "statement_list" else [child])
    ]


_READERS: dict[str, Callable[[FunctionBody, "Node", Reachability], Iterator[ReachedNode]]] = {
    **dict.fromkeys(languages.BLOCKS, FunctionBody._block),
    **dict.fromkeys(languages.CALLS, FunctionBody._call),
    **dict.fromkeys(languages.BRANCHES, FunctionBody._branch),
    **dict.fromkeys(languages.LOOPS, FunctionBody._loop),
    **dict.fromkeys(languages.TRIES, FunctionBody._try),
    **dict.fromkeys(languages.BINDINGS | languages.FUNCTIONS, FunctionBody._definition),
    **dict.fromkeys(
        ("expression_statement", "raise_statement", "throw_statement", "go_statement"),
        FunctionBody._statement,
    ),
    "assert_statement": FunctionBody._assert,
    "return_statement": FunctionBody._return,
    "member_expression": FunctionBody._property,
    "with_statement": FunctionBody._with,
}


def cases_of(body: FunctionBody) -> list[CodeTokens]:
    found, tables = [], list(body.tables)
    for scope in body.item.scopes[:-1]:
        for mark in (TokenizedCode(node).all for node in scope.marks):
            if mark[2:3] in (("case",), ("test_case",)) or mark[1:2] in (("NullSource",), ("EmptySource",)):
                found.append(mark)
            elif mark == ("@", "MethodSource"):
                tables.append((scope.name,))
            elif _DRIVES.intersection(mark) or not scope.name:
                tables.append(mark)
    for table in tables:
        named = (_table_named(body, token.removeprefix('"')) for token in dict.fromkeys(table))
        rows = _rows(table) if len(table) > 8 else []
        rows = rows or max((_rows(candidate) for candidate in (table, *named)), key=len)
        is_cut = (table[-1:] == ("]",) and ":" in table[-3:]) or {"slice", "take", "filter"}.intersection(
            table[-8:]
        )
        found += rows[:1] if is_cut else rows
    return found


def counted_by(body: FunctionBody) -> list[CodeTokens]:
    """The numbers that its loops count through, as far as they are written out."""
    bounds = (re.fullmatch(r"range\((?:(\d{1,2}),)?(\d{1,2})\)", "".join(table)) for table in body.tables)
    return [
        (str(number),) for found in bounds if found for number in range(int(found[1] or 0), int(found[2]))
    ]


def _table_named(body: FunctionBody, name: str) -> CodeTokens:
    value = body.resolve((name,))
    provider = body.item.file.support.get(value[0] if value[1:] == ("(", ")") else name)
    if provider and provider.kind == "helper" and "return" in (tokens := provider.source.all):
        return tokens[tokens.index("return") :]
    return value


def _rows(tokens: CodeTokens) -> list[CodeTokens]:
    """The items of the first list written out in `tokens`."""
    resume = 0
    for index, token in enumerate(tokens[:_MAX_LEAD]):
        before = tokens[index - 1] if index else ""
        if index < resume:
            continue
        if token[:1] == '"' and "\n" in token:
            return [(row.strip(),) for row in token[1:].splitlines() if row.strip()]
        stands_alone = not before.isidentifier() or before == "return"
        if not (
            token == "{"
            or (token == "[" and stands_alone and before != "#")
            or (
                token == "("
                and before != "("
                and (stands_alone or before in ("of", "asList", "values", "data"))
            )
        ):
            continue
        end = next((at for at, _ in islice(outermost(tokens[index:]), 1, 2)), 0)
        resume = index + end
        rows = split(tokens[index + 1 : resume])
        is_header = before == "struct" or (
            before == "(" and tokens[resume + 1 : resume + 3] in ((",", "["), (",", "("))
        )
        if rows and not is_header:
            return [row for row in rows if not _is_skipped(row)]
    return []


def _is_skipped(row: CodeTokens) -> bool:
    return (
        "marks" in row and bool({"skip", "skipif", "xfail"}.intersection(row))
    ) or "skip : true" in " ".join(row)


def mentioned_by(body: FunctionBody) -> frozenset[str]:
    """The names and values in a test, its marks and its tables."""
    outside = [token for mark in body.item.marks for token in TokenizedCode(mark).all]
    outside += [token for row in cases_of(body) for token in row]
    constants = (body.item.file.support.get(word) for word in body.item.words)
    outside += [
        token
        for constant in constants
        if constant and constant.kind == "data"
        for token in constant.source.all[:_MAX_LEAD]
    ]
    # Tables such as @CsvSource hold their values inside strings.
    cells = [
        cell.strip(" '${}") for token in outside if token[:1] == '"' for cell in re.split("[,|\n]", token[1:])
    ]
    spelled = [form for cell in cells for form in (cell.lstrip("-"), f'"{cell}')]
    return terms([*body.source.all, *outside, *spelled])
