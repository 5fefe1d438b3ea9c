"""A file's suites, tests, helpers and constants. No function's body is read here."""

import dataclasses
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from githarness.checks.weakened_test import languages
from githarness.checks.weakened_test.languages import TestConventions, is_test_file
from githarness.checks.weakened_test.tokens import WORD, TokenizedCode
from githarness.context.syntax import parse_bytes
from githarness.git.change import FileVersion
from githarness.languages.nodes import field, first_line
from githarness.languages.nodes import text as text_of
from githarness.text import collapse_whitespace, decode

if TYPE_CHECKING:
    from tree_sitter import Node

ItemKind = Literal["suite", "test", "helper", "hook", "data"]

MAX_DEPTH = 120  # nodes nested deeper are left unread, which bounds the work on generated code
_HOOK_NAME = r"(?i)(async)?(set_?up|tear_?down)_?(class|method|module|function|test|suite)?$|TestMain$"
_DECLARES = re.compile(rb"\b[xf]?(it|test|describe)[.(]")


@dataclasses.dataclass(eq=False)
class TestItem:
    """A suite, test, helper, hook or constant."""

    file: "TestFile"
    parent: "TestItem | None"
    kind: ItemKind
    name: str  # empty for the file itself, and for a condition or loop around tests
    node: "Node"
    body: "Node | None"
    marks: list["Node"] = dataclasses.field(default_factory=list)  # decorators, attributes, modifiers
    children: list["TestItem"] = dataclasses.field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return text_of(self.node)

    @cached_property
    def header(self) -> str:
        return decode(self.file.data[self.node.start_byte : (self.body or self.node).start_byte])

    @cached_property
    def mark_texts(self) -> list[str]:
        return [collapse_whitespace(text_of(mark)) for mark in self.marks]

    @cached_property
    def mark_words(self) -> frozenset[str]:
        return frozenset(WORD.findall(" ".join(self.mark_texts)))

    @cached_property
    def scopes(self) -> list["TestItem"]:
        """Itself, then everything around it."""
        return [self, *(self.parent.scopes if self.parent else ())]

    @cached_property
    def full_name(self) -> tuple[str, ...]:
        return tuple(scope.name for scope in self.scopes if scope.name)

    @cached_property
    def content(self) -> str:
        return "\n".join([*self.mark_texts, self.text])

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.content))

    @cached_property
    def source(self) -> TokenizedCode:
        return TokenizedCode(self.node)

    @cached_property
    def hooks(self) -> list["TestItem"]:
        return [child for child in self.children if child.kind == "hook"]

    @cached_property
    def is_hidden(self) -> bool:
        return self.kind == "suite" and bool(self.name) and self.file.language.hides(self)

    @cached_property
    def is_test_code(self) -> bool:
        """Whether it belongs to the tests of a file that also holds the code under test."""
        own = self.kind == "test" or self.name in ("test", "tests") or self.marked(r"#\[cfg\(.*\btest\b")
        return own or bool(self.parent and self.parent.is_test_code)

    @cached_property
    def is_focused(self) -> bool:
        return self.marked(r"f(it|describe)\b|[\w.]*\.only\b|\{.*\bonly: *true")

    @property
    def line(self) -> int:
        return first_line(field(self.node, "name") or self.node)

    def marked(self, pattern: str) -> bool:
        return any(re.match(pattern, mark) for mark in self.mark_texts)


class TestFile:
    def __init__(self, version: FileVersion, language: TestConventions, root: "Node") -> None:
        self.version, self.language = version, language
        self.data, self.text = version.utf8, version.text
        self.root = TestItem(self, None, "suite", "", root, None)
        self.items: list[TestItem] = []
        stack = [(root, self.root, 0)]
        while stack:
            container, scope, depth = stack.pop()
            if depth < MAX_DEPTH:
                stack += [(*inner, depth + 1) for inner in self._read(container, scope)]
        self.items.sort(key=lambda item: item.node.start_byte)
        for item in self.items:
            if item.kind == "helper" and language.is_test(item):
                item.kind = "test"
            elif item.kind == "helper" and (
                re.match(_HOOK_NAME, item.name) or item.marked("@(Before|After)|.*autouse=True")
            ):
                item.kind = "hook"
        if version.path.endswith(".rs") and not is_test_file(version.path):
            self.items = [item for item in self.items if item.is_test_code]
        self.tests = [item for item in self.items if item.kind == "test"]
        self.by_full_name = {item.full_name: item for item in self.items}
        self.support = {item.name: item for item in self.items if item.kind in ("helper", "data")}

    @cached_property
    def focused(self) -> list[TestItem]:
        return [item for item in self.items if item.is_focused]

    def _read(self, container: "Node", scope: TestItem) -> Iterator[tuple["Node", TestItem]]:
        """Records what stands directly in `container`, and yields what may hold more."""
        marks: list[Node] = []
        for node in container.named_children:
            kind = node.type
            opening = decode(self.data[node.start_byte : min(node.end_byte, node.start_byte + 80)])
            if re.match(self.language.scope_mark, opening):
                scope.marks.append(node)
            elif kind in languages.MARKS:
                marks.append(node)
            elif not node.is_extra or node.is_error:
                yield from self._declare(node, scope, marks)
                marks = []

    def _declare(
        self, node: "Node", scope: TestItem, marks: list["Node"]
    ) -> Iterator[tuple["Node", TestItem]]:
        def add(kind: ItemKind, name: str, body: "Node | None", *more: "Node") -> TestItem:
            item = TestItem(self, scope, kind, name, node, body, [*marks, *more])
            scope.children.append(item)
            self.items.append(item)
            return item

        kind, body = node.type, field(node, "body value right")
        if kind in languages.FUNCTIONS or kind in languages.SUITES:
            modifiers = [
                modifier for part in node.children if part.type == "modifiers" for modifier in part.children
            ]
            name = text_of(field(node, "name"))
            if kind == "mod_item" and not body:
                # `mod tests;` stands for the tests that it brings in.
                if "test" in f"{name} {self.version.path} {' '.join(map(text_of, marks))}":
                    add("test", f"mod {name}", None)
                return
            item = add("suite" if kind in languages.SUITES else "helper", name, body, *modifiers)
            if body and (item.kind == "suite" or self._declares(body)):
                yield body, item
        elif kind in languages.BINDINGS and body:
            name = text_of(field(node, "name left"))
            if body.type in languages.CLOSURES:
                item = add("helper", name, field(body, "body"))
            else:
                item = add("data", name, body)
            if self._declares(body):
                yield body, item
        elif kind in languages.BRANCHES and (condition := field(node, "condition")):
            yield node, add("suite", "", condition, condition)
        elif kind in languages.LOOPS and (table := field(node, "right")):
            yield node, add("suite", "", table, table)
        elif kind == "macro_invocation":
            if b"test]" in (node.text or b""):
                yield self._inside_macro(node.children[-1]), scope
        elif kind == "call_expression" and (arguments := field(node, "arguments")):
            callee, parts = node.children[0], arguments.named_children
            declared = re.match(self.language.declaring_call, text_of(callee))
            callback = next((part for part in parts if part.type in languages.CLOSURES), None)
            if declared and parts and (parts[0].type != "object" or callback):
                options = [part for part in parts[1:] if part.type == "object"]
                body = field(callback, "body") if callback else parts[-1] if len(parts) > 1 else None
                name = text_of(parts[0]).strip("'\"`")
                if declared["suite"] or declared["chosen"]:
                    yield body or arguments, add("suite", name, body, callee, *options)
                elif declared["hook"]:
                    add("hook", declared["hook"], body)
                else:
                    add("test", name, body, callee, *options)
            elif callback and self._declares(callback):
                yield callback, add("suite", "", callback, callee)
        elif node.named_child_count:
            yield node, scope

    def _declares(self, node: "Node") -> bool:
        is_script = self.language.declaring_call != languages.NEVER
        return is_script and bool(_DECLARES.search(self.data, node.start_byte, node.end_byte))

    def _inside_macro(self, tree: "Node") -> "Node":
        from tree_sitter import Range

        first, last = tree.children[0], tree.children[-1]
        inside = Range(first.end_point, last.start_point, first.end_byte, last.start_byte)
        return parse_bytes("rust", self.data, [inside])
