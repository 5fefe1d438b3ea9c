"""What the tests checked before the change, and no longer do."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from githarness.checks.weakened_test.assertions import Assertion, Strength, loosening
from githarness.checks.weakened_test.body import cases_of, counted_by, mentioned_by
from githarness.checks.weakened_test.diff import Pairing, SkipReason, TestDiff, never_runs_tests
from githarness.checks.weakened_test.outline import TestFile, TestItem
from githarness.checks.weakened_test.tokens import WORD, literals, terms
from githarness.text import plural

DELETED = "was deleted"


class Weakening(NamedTuple):
    test: TestItem  # as it was
    what: str
    file: TestFile  # the version that `line` is in
    line: int


def weakenings(diff: TestDiff) -> Iterator[Weakening]:
    for old, new in diff.items.pairs:
        if old.kind == "test":
            if diff.before.is_off(old):
                continue
            if stopped := _stopped(diff, old, new):
                yield stopped
                continue
            compare = new.kind == "test" and diff.is_edited(old, new)
        else:
            compare = old.kind != "data" and not old.children and old.content != new.content
        if compare and (found := _EditedTest(diff, old, new).weakening()):
            yield found
    for old in diff.items.old:
        if old.kind == "test" and not diff.before.is_off(old) and not diff.may_go(old):
            yield Weakening(old, DELETED, old.file, old.line)
    for new in diff.items.new:
        # TestMain affects its whole package. If its file had tests before, they are reported above.
        is_reported = new.file.tests and new.file.version.path in diff.before.files
        if new.name == "TestMain" and new.kind == "hook" and not is_reported and never_runs_tests(new):
            yield Weakening(new, "never runs the package's tests", new.file, new.line)


def _stopped(diff: TestDiff, old: TestItem, new: TestItem) -> Weakening | None:
    if new.kind != "test" or (old.body and not new.body):
        what = "is no longer collected by the runner"
        return None if diff.may_go(old) else Weakening(old, what, new.file, new.line)
    is_inherited = len(new.full_name) > 1 and re.search("Base|Mixin|Abstract", new.full_name[1])
    if not is_inherited and diff.is_out_of_reach(old.file.version.path, new.file.version.path):
        return Weakening(old, "moved to where the runner does not look", new.file, 1)
    had, has = diff.before.skip_reasons(old), diff.after.skip_reasons(new)
    if diff.is_edited(old, new):
        had, has = had + diff.before.skips(old), has + diff.after.skips(new)
    if _skip_extent(has) <= _skip_extent(had):
        return None
    known = {(reason.what, reason.text) for reason in had}
    reason = next((reason for reason in has if (reason.what, reason.text) not in known), has[-1])
    return Weakening(old, reason.what, new.file, reason.line)


def _skip_extent(skip_reasons: list[SkipReason]) -> tuple[bool, int]:
    conditions = sum(1 + reason.text.count(" or ") + reason.text.count("&&") for reason in skip_reasons)
    return any(reason.always for reason in skip_reasons), conditions


class _EditedTest:
    """One test or helper, before and after."""

    def __init__(self, diff: TestDiff, old: TestItem, new: TestItem) -> None:
        self.diff, self.old, self.new = diff, old, new
        self.was, self.now = diff.before.body(old), diff.after.body(new)
        self.old_cases, self.new_cases = cases_of(self.was), cases_of(self.now)
        self.has_more_cases = len(self.new_cases) > len(self.old_cases)
        # A weakened helper is reported once, and not for each unedited test that calls it.
        untouched = old.content == new.content
        had = self.was.assertions if untouched else diff.before.assertions(old)
        has = self.now.assertions if untouched else diff.after.assertions(new)
        assertions = self.assertions = Pairing(had, has)
        assertions.by_key(lambda assertion: (assertion.key, assertion.inert, assertion.guards))
        idle = Pairing((assertion for assertion in assertions.old if assertion.inert), assertions.new)
        idle.by_key(lambda assertion: assertion.inert)
        assertions.old, assertions.new = (
            [assertion for assertion in assertions.old if not assertion.inert],
            idle.new,
        )
        assertions.by_key(lambda assertion: assertion.key)
        assertions.old = [assertion for assertion in assertions.old if not diff.has_moved(assertion, new)]
        assertions.by_key(lambda assertion: (assertion.terms, assertion.about))
        assertions.by_likeness(lambda assertion: assertion.terms | {assertion.about} - {"value"}, 0.01)
        self.alike = len(assertions.pairs)
        assertions.by_key(lambda assertion: assertion.incidental)
        assertions.by_key(lambda assertion: None)

    def weakening(self) -> Weakening | None:
        old, new = self.old, self.new
        expects = r"#\[should_panic|@Test\(.*expected"
        is_inverted = new.marked(expects) and not old.marked(expects)
        if is_inverted and (old.text == new.text or "assert" in new.text):
            return Weakening(old, "now passes only when it fails", new.file, new.line)
        for index, (before, after) in enumerate(self.assertions.pairs):
            how = self._how_weaker(before, after, index < self.alike)
            if how and not self.diff.names_removed_code(before.terms):
                return Weakening(old, f"has an assertion that {how}", new.file, after.line)
        if lost := self._lost_assertions():
            return Weakening(
                old,
                f"lost {plural(len({assertion.line for assertion in lost}), 'assertion')}",
                old.file,
                lost[0].line,
            )
        if old.kind == "test" and (missing := self._lost_cases()) > 0:
            return Weakening(old, f"lost {plural(missing, 'case')}", new.file, new.line)
        return None

    @cached_property
    def _mentioned(self) -> frozenset[str]:
        return mentioned_by(self.now)

    @cached_property
    def _now_ignores_errors(self) -> bool:
        """Whether the test still gets an error value, which it no longer checks."""
        was, now = self.was.source.all, self.now.source.all
        return "err" in now or any(now.count(token) > was.count(token) for token in ("_", "ok"))

    @cached_property
    def _may_check_nothing(self) -> bool:
        return self.old.kind == "test" and all(
            assertion.guards for assertion in self.diff.after.assertions(self.new)
        )

    def _how_weaker(self, before: Assertion, after: Assertion, alike: bool) -> str | None:
        if before.inert or (before.narrows and not alike):
            return None
        if before.incidental and (self.old.kind != "test" or not alike):
            return None
        if after.inert:
            return after.inert
        is_same = before.key == after.key or (self.old.kind == "test" and before.terms <= after.terms)
        if (
            after.guards > before.guards
            and (is_same or (alike and self._may_check_nothing))
            and not self.has_more_cases
        ):
            return "now runs only under a condition"
        if before.incidental or not (alike or after.strength == Strength.VAGUE):
            return None
        # An error's type that comes from a row reads as vague.
        strengths = {paired.strength for _, paired in self.assertions.pairs}
        is_all_vague = after.about != "error" and strengths == {Strength.VAGUE}
        is_spread = self.assertions.new or (self.has_more_cases and not is_all_vague)
        if is_spread and (
            before.values <= self._mentioned or any(not added.strength for added in self.assertions.new)
        ):
            return None
        return loosening(before, after)

    def _lost_assertions(self) -> list[Assertion]:
        if not self.assertions.old:
            return []
        # One comparison of whole objects, a loop or a helper may stand for several assertions.
        wider = [
            after
            for before, after in self.assertions.pairs
            if after.terms - before.terms - after.values
            or len(after.terms) > len(before.terms)
            or after.steps < before.steps
        ]
        if any(not assertion.strength and not assertion.incidental for assertion in wider):
            return []
        is_reshaped = bool(wider) or self.has_more_cases or len(self.now.tables) > len(self.was.tables)
        calls, still_calls = ({call.name for call in body.calls} for body in (self.was, self.now))
        same_steps = (
            self.old.kind == "test"
            and not wider
            and calls - {"unwrap", "expect", "unwrap_err"} <= still_calls
        )
        own = set(self.was.assertions)
        return [
            assertion
            for assertion in self.assertions.old
            if (not assertion.incidental or (same_steps and self._now_ignores_errors and assertion in own))
            and not assertion.narrows
            and not (is_reshaped and assertion.values <= self._mentioned)
            and not self._is_now_a_case(assertion)
            and not self.diff.is_in_a_new_test(assertion.terms)
            and not self.diff.names_removed_code(self._with_inputs(assertion))
        ]

    def _is_now_a_case(self, lost: Assertion) -> bool:
        """Whether a new row holds its inputs, for a like assertion that works out the other values."""
        names = lost.terms - lost.values
        has_successor = any(
            names <= after.terms
            and after.guards <= lost.guards
            and not after.inert
            and not loosening(lost, after)
            for _, after in self.assertions.pairs
        )
        # A row's text may be a part of a longer string, as in f"/users/{name}".
        values = lost.values | {f'"{word}' for value in lost.values for word in WORD.findall(value)}
        has_enough_rows = len(self._new_rows) > len(self.assertions.old)
        return has_successor and has_enough_rows and any(row <= values for row in self._new_rows)

    @cached_property
    def _new_rows(self) -> set[frozenset[str]]:
        """The values in each row that the test has gained."""
        had = {*self.old_cases, *counted_by(self.was)}
        return set(filter(None, map(literals, {*self.new_cases, *counted_by(self.now)} - had)))

    def _with_inputs(self, assertion: Assertion) -> frozenset[str]:
        return assertion.terms.union(*(self.was.values.get(term, ()) for term in assertion.terms))

    def _lost_cases(self) -> int:
        if len(self.new_cases) >= len(self.old_cases):
            return 0
        dropped = [terms(row) for row in set(self.old_cases) - set(self.new_cases)]
        lost = [
            row
            for row in dropped
            if not self.diff.names_removed_code(row)
            and not self.diff.is_in_a_new_test(literals(row))
            and (self.new_cases or not literals(row) <= self._mentioned)
        ]
        return min(len(lost), len(self.old_cases) - len(self.new_cases))
