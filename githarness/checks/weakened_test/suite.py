"""All the tests on one side of a change, with what their helpers claim for them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from githarness.checks.weakened_test.body import CHECKING_NAME, Body, Call
from githarness.checks.weakened_test.claims import Claim
from githarness.checks.weakened_test.languages import BRANCHES, language_for
from githarness.checks.weakened_test.outline import Outline, Unit
from githarness.checks.weakened_test.tokens import WORD
from githarness.context.syntax import grammar, language_of, parse
from githarness.git.change import FileVersion

if TYPE_CHECKING:
    from tree_sitter import Node

_HELPER_DEPTH = 3
_MAX_HELPER_CLAIMS = 40


class Obstacle(NamedTuple):
    """Something that may keep a test from running or failing."""

    what: str
    line: int
    always: bool
    text: str = ""


def _parse_part(version: FileVersion, data: bytes) -> "Node | None":
    from tree_sitter import Parser

    name = language_of(version.path)
    return Parser(grammar(name)).parse(data).root_node if name else None


def never_runs_tests(main: Unit) -> bool:
    """A TestMain that neither runs its argument nor hands it on."""
    tokens = main.source.all
    return tokens[3:4] != () and (tokens[3] not in main.source.of(main.body))


class Suite:
    def __init__(self, versions: Iterable[FileVersion], abridged: Mapping[FileVersion, bytes]) -> None:
        self.files: dict[str, Outline] = {}
        for version in versions:
            language = language_for(version.path)
            data = abridged.get(version)
            if language and (root := parse(version) if data is None else _parse_part(version, data)):
                self.files[version.path] = Outline(version, language, root, data or version.data)
        self.units = [unit for file in self.files.values() for unit in file.units]
        self._shared = {unit.name: unit for unit in self.units if unit.kind == "helper"}
        self.body = cache(Body)
        self.claims = cache(self._claims)
        self._marks = cache(self._marked_obstacles)

    def helper(self, user: Unit, name: str) -> Unit | None:
        found = user.file.support.get(name) or self._shared.get(name)
        return found if found and found.kind == "helper" and found is not user else None

    def _claims(self, unit: Unit, depth: int = 0) -> list[Claim]:
        body = self.body(unit)
        return [*body.claims, *(claim for call in body.calls for claim in self._through(unit, call, depth))]

    def _through(self, unit: Unit, call: Call, depth: int) -> list[Claim]:
        helper, context = self.helper(unit, call.name), call.context
        checks = bool(CHECKING_NAME.match(call.name))
        inert = context.inert
        if helper and depth < _HELPER_DEPTH:
            found = self.claims(helper, depth + 1)[:_MAX_HELPER_CLAIMS]
            if context.is_statement and "async " in helper.header:
                inert = inert or "is not waited for"
        elif context.is_statement and (
            checks or ("t" in call.terms and call.name[:1].islower()) or "suite" in call.terms
        ):
            # It may as well be the code under test, unless it is handed the test or is named for asserting.
            checks = call.name.lower().lstrip("_").startswith(("assert", "expect")) or (
                "t" in call.terms and (checks or call.name == "Run")
            )
            found = [Claim(frozenset())]
        else:
            return []
        return [
            replace(
                claim,
                terms=claim.terms | call.terms,
                line=call.line,
                inert=inert or claim.inert,
                guards=claim.guards + context.guards,
                incidental=claim.incidental or not (checks or (helper and context.is_statement)),
            )
            for claim in found
        ]

    def is_off(self, test: Unit) -> bool:
        return any(obstacle.always for obstacle in self.obstacles(test))

    def obstacles(self, test: Unit) -> list[Obstacle]:
        """Those that stand outside its body."""
        found = [obstacle for scope in test.scopes for obstacle in self._marks(scope)]
        if (focused := test.file.focused) and not any(scope.is_focused for scope in test.scopes):
            found.append(Obstacle("is left out because another test is focused", focused[0].line, False))
        return found

    def _marked_obstacles(self, scope: Unit) -> list[Obstacle]:
        file, found = scope.file, []
        if not scope.name and scope.node.type in BRANCHES:
            always = scope.mark_texts[0].strip("()") in ("false", "False", "0")
            return [Obstacle("is now declared only under a condition", scope.line, always)]
        for mark, text in zip(scope.marks, scope.mark_texts, strict=True):
            word = WORD.search(text)
            alias = file.support.get(word[0]) if word else None
            if alias and alias.kind == "data" and scope.name:
                text += alias.text
            # A table's rows are judged as cases.
            head = text.partition("parametrize")[0]
            if re.search(file.language.disabling, head) and not (
                text.startswith("// +") and "//go:build" in file.text
            ):
                always = bool(re.search(file.language.always, head))
                found.append(
                    Obstacle("is now skipped or allowed to fail", mark.start_point.row + 1, always, head)
                )
        if scope.is_hidden:
            found.append(Obstacle("is in a class that the runner does not collect", scope.line, False))
        if (
            file.language.last_name_wins
            and scope.name
            and (last := file.by_full_name.get(scope.full_name, scope)) is not scope
        ) and last.parent is scope.parent:
            found.append(Obstacle("is replaced by a later definition of the same name", last.line, True))
        for hook in scope.hooks:
            found += self.skips(hook)
            if hook.name == "TestMain" and (
                never_runs_tests(hook) or "Exit ( 0 )" in " ".join(hook.source.all)
            ):
                found.append(Obstacle("cannot fail, as TestMain ignores the result", hook.line, False))
        return found

    def skips(self, unit: Unit) -> list[Obstacle]:
        body = self.body(unit)
        found = list(body.skips)
        for call in body.calls:
            if helper := self.helper(unit, call.name):
                found += [(call.line, guards + 1) for _, guards in self.body(helper).skips]
            elif call.context.is_statement and call.name.lower().startswith("skip") and "t" in call.terms:
                found.append((call.line, 1))
        return [Obstacle("is now skipped", line, not guards) for line, guards in found]
