"""What the tests checked before the change, and no longer do."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from githarness.checks.weakened_test.cases import cases_of, mentioned_by
from githarness.checks.weakened_test.claims import Claim, Strength, loosening
from githarness.checks.weakened_test.outline import Outline, Unit
from githarness.checks.weakened_test.pairing import Pairing
from githarness.checks.weakened_test.succession import Succession
from githarness.checks.weakened_test.suite import Obstacle, never_runs_tests
from githarness.checks.weakened_test.tokens import literals, terms
from githarness.text import plural

DELETED = "was deleted"


class Weakening(NamedTuple):
    test: Unit  # as it was
    what: str
    file: Outline  # the version that `line` is in
    line: int


def weakenings(sides: Succession) -> Iterator[Weakening]:
    for old, new in sides.units.pairs:
        if old.kind == "test":
            if sides.before.is_off(old):
                continue
            if stopped := _stopped(sides, old, new):
                yield stopped
                continue
            compare = new.kind == "test" and sides.is_edited(old, new)
        else:
            compare = old.kind != "data" and not old.children and old.content != new.content
        if compare and (found := _Rewrite(sides, old, new).weakening()):
            yield found
    for old in sides.units.old:
        if old.kind == "test" and not sides.before.is_off(old) and not sides.may_go(old):
            yield Weakening(old, DELETED, old.file, old.line)
    for new in sides.units.new:
        # It governs its whole package. Tests in a file that was there before have reported it already.
        is_reported = new.file.tests and new.file.version.path in sides.before.files
        if new.name == "TestMain" and new.kind == "hook" and not is_reported and never_runs_tests(new):
            yield Weakening(new, "never runs the package's tests", new.file, new.line)


def _stopped(sides: Succession, old: Unit, new: Unit) -> Weakening | None:
    if new.kind != "test" or (old.body and not new.body):
        what = "is no longer collected by the runner"
        return None if sides.may_go(old) else Weakening(old, what, new.file, new.line)
    is_inherited = len(new.full_name) > 1 and re.search("Base|Mixin|Abstract", new.full_name[1])
    if not is_inherited and sides.is_out_of_reach(old.file.version.path, new.file.version.path):
        return Weakening(old, "moved to where the runner does not look", new.file, 1)
    had, has = sides.before.obstacles(old), sides.after.obstacles(new)
    if sides.is_edited(old, new):
        had, has = had + sides.before.skips(old), has + sides.after.skips(new)
    if _reach(has) <= _reach(had):
        return None
    known = {(each.what, each.text) for each in had}
    obstacle = next((each for each in has if (each.what, each.text) not in known), has[-1])
    return Weakening(old, obstacle.what, new.file, obstacle.line)


def _reach(obstacles: list[Obstacle]) -> tuple[bool, int]:
    conditions = sum(1 + each.text.count(" or ") + each.text.count("&&") for each in obstacles)
    return any(each.always for each in obstacles), conditions


class _Rewrite:
    """One test or helper, before and after."""

    def __init__(self, sides: Succession, old: Unit, new: Unit) -> None:
        self.sides, self.old, self.new = sides, old, new
        self.was, self.now = sides.before.body(old), sides.after.body(new)
        self.old_cases, self.new_cases = cases_of(self.was), cases_of(self.now)
        self.has_more_cases = len(self.new_cases) > len(self.old_cases)
        # A gutted helper answers for itself, and is not blamed on each untouched test that uses it.
        untouched = old.content == new.content
        had = self.was.claims if untouched else sides.before.claims(old)
        has = self.now.claims if untouched else sides.after.claims(new)
        claims = self.claims = Pairing(had, has)
        claims.by_key(lambda claim: (claim.key, claim.inert, claim.guards))
        idle = Pairing((claim for claim in claims.old if claim.inert), claims.new)
        idle.by_key(lambda claim: claim.inert)
        claims.old, claims.new = [claim for claim in claims.old if not claim.inert], idle.new
        claims.by_key(lambda claim: claim.key)
        claims.old = [claim for claim in claims.old if not sides.has_moved(claim, new)]
        claims.by_key(lambda claim: (claim.terms, claim.about))
        claims.by_likeness(lambda claim: claim.terms | {claim.about} - {"value"}, 0.01)
        self.alike = len(claims.pairs)
        claims.by_key(lambda claim: claim.incidental)
        claims.by_key(lambda claim: None)

    def weakening(self) -> Weakening | None:
        old, new = self.old, self.new
        expects = r"#\[should_panic|@Test\(.*expected"
        is_inverted = new.marked(expects) and not old.marked(expects)
        if is_inverted and (old.text == new.text or "assert" in new.text):
            return Weakening(old, "now passes only when it fails", new.file, new.line)
        for index, (before, after) in enumerate(self.claims.pairs):
            how = self._how_weaker(before, after, index < self.alike)
            if how and not self.sides.names_removed_code(before.terms):
                return Weakening(old, f"has an assertion that {how}", new.file, after.line)
        if lost := self._lost_claims():
            return Weakening(
                old,
                f"lost {plural(len({claim.line for claim in lost}), 'assertion')}",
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
        """As opposed to there being no error to look at any more."""
        was, now = self.was.source.all, self.now.source.all
        return "err" in now or any(now.count(token) > was.count(token) for token in ("_", "ok"))

    @cached_property
    def _may_check_nothing(self) -> bool:
        return self.old.kind == "test" and all(claim.guards for claim in self.sides.after.claims(self.new))

    def _how_weaker(self, before: Claim, after: Claim, alike: bool) -> str | None:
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
        is_spread = self.claims.new or self.has_more_cases
        if is_spread and (
            before.values <= self._mentioned or any(not each.strength for each in self.claims.new)
        ):
            return None
        return loosening(before, after)

    def _lost_claims(self) -> list[Claim]:
        if not self.claims.old:
            return []
        # One comparison of whole objects, a loop or a helper may stand for several assertions.
        wider = [
            after
            for before, after in self.claims.pairs
            if after.terms - before.terms - after.values
            or len(after.terms) > len(before.terms)
            or after.steps < before.steps
        ]
        if any(not claim.strength and not claim.incidental for claim in wider):
            return []
        is_reshaped = bool(wider) or len(self.now.tables) > len(self.was.tables)
        calls, still_calls = ({call.name for call in body.calls} for body in (self.was, self.now))
        same_steps = (
            self.old.kind == "test"
            and not wider
            and calls - {"unwrap", "expect", "unwrap_err"} <= still_calls
        )
        own = set(self.was.claims)
        return [
            claim
            for claim in self.claims.old
            if (not claim.incidental or (same_steps and self._now_ignores_errors and claim in own))
            and not claim.narrows
            and not (is_reshaped and claim.values <= self._mentioned)
            and not self.sides.is_in_a_new_test(claim.terms)
            and not self.sides.names_removed_code(self._with_inputs(claim))
        ]

    def _with_inputs(self, claim: Claim) -> frozenset[str]:
        return claim.terms.union(*(self.was.values.get(term, ()) for term in claim.terms))

    def _lost_cases(self) -> int:
        if len(self.new_cases) >= len(self.old_cases):
            return 0
        dropped = [terms(row) for row in set(self.old_cases) - set(self.new_cases)]
        lost = [
            row
            for row in dropped
            if not self.sides.names_removed_code(row)
            and not self.sides.is_in_a_new_test(literals(row))
            and (self.new_cases or not literals(row) <= self._mentioned)
        ]
        return min(len(lost), len(self.old_cases) - len(self.new_cases))
