"""What the tests checked before the change, and no longer do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from posixpath import basename, dirname, splitext
from typing import NamedTuple

from githarness.checks.weakened_test.cases import cases_of
from githarness.checks.weakened_test.claims import Claim, Strength, loosening
from githarness.checks.weakened_test.outline import Outline, Unit
from githarness.checks.weakened_test.pairing import Pairing, pair_units
from githarness.checks.weakened_test.places import holds_tests, is_out_of_reach, removed_names
from githarness.checks.weakened_test.suite import Obstacle, Suite
from githarness.checks.weakened_test.tokens import WORD, Source, is_literal, terms
from githarness.git.change import Change, FileChange
from githarness.text import count

DELETED = "was deleted"


class Weakening(NamedTuple):
    test: Unit  # as it was
    what: str
    file: Outline  # the version that `line` is in
    line: int


class Comparison:
    def __init__(self, change: Change, files: Sequence[FileChange]) -> None:
        self._change = change
        relevant = [file for file in files if holds_tests(file.old) or holds_tests(file.new)]
        self.before = Suite(file.old for file in relevant if file.old and holds_tests(file.old))
        self.after = Suite(file.new for file in relevant if file.new)
        self._renamed = {
            self.before.files[file.old.path]: file.path
            for file in relevant
            if file.old and file.old.path in self.before.files
        }
        self._out_of_reach = cache(lambda old, new: is_out_of_reach(change, old, new))
        self._units = pair_units(self.before.units, self.after.units, self._renamed)
        self._edited_data = {
            old.name for old, new in self._units.pairs if old.kind != "test" and old.content != new.content
        }

    def weakenings(self) -> Iterator[Weakening]:
        for old, new in self._units.pairs:
            if old.kind != "data" and (found := self._compare(old, new)):
                yield found
        for old in self._units.old:
            if old.kind == "test" and not self._was_off(old) and not self._may_go(old):
                yield Weakening(old, DELETED, old.file, old.line)

    def _is_edited(self, old: Unit, new: Unit) -> bool:
        if old.content != new.content or (self._edited_data and not self._edited_data.isdisjoint(old.words)):
            return True
        around = [[scope.mark_texts for scope in unit.scopes[1:]] for unit in (old, new)]
        named = (word for marks in around[0] for mark in marks for word in WORD.findall(mark))
        return around[0] != around[1] or not self._edited_data.isdisjoint(named)

    def _was_off(self, test: Unit) -> bool:
        return any(obstacle.always for obstacle in self.before.obstacles(test))

    def _compare(self, old: Unit, new: Unit) -> Weakening | None:
        def at(line: int, what: str) -> Weakening:
            return Weakening(old, what, new.file, line)

        edited = self._is_edited(old, new)
        if old.kind == "test":
            if self._was_off(old):
                return None
            if new.kind != "test" or (old.body and not new.body):
                return None if self._may_go(old) else at(new.line, "is no longer collected by the runner")
            if self._out_of_reach(old.file.version.path, new.file.version.path):
                return at(1, "moved to where the runner does not look")
            had, has = self.before.obstacles(old), self.after.obstacles(new)
            if edited:
                had, has = had + self.before.skips(old), has + self.after.skips(new)
            if obstacle := _new_obstacle(had, has):
                return at(obstacle.line, obstacle.what)
        elif old.content == new.content or (
            old.kind == "helper" and old.file.language.declaring_call.groups and old.children
        ):
            return None
        return self._compare_claims(old, new) if edited else None

    def _compare_claims(self, old: Unit, new: Unit) -> Weakening | None:
        # A helper answers for its own lines, so that gutting one is not blamed on each test that uses it.
        had, has = self.before.claims(old), self.after.claims(new)
        same_code = old.content == new.content
        if same_code:
            had, has = self.before.body(old).claims, self.after.body(new).claims
        old_cases, new_cases = cases_of(self.before.body(old)), cases_of(self.after.body(new))
        claims = Pairing((claim for claim in had if not claim.inert), has)
        if claims.old and self._expects_failure(old, new):
            return Weakening(old, "now passes only when it fails", new.file, new.line)
        already_inert = Counter(claim.key for claim in had if claim.inert)
        claims.by_key(lambda claim: (claim.key, claim.inert, claim.guards))
        claims.new = [claim for claim in claims.new if not (claim.inert and _spend(already_inert, claim.key))]
        claims.by_key(lambda claim: claim.key)
        claims.old = [claim for claim in claims.old if not self._has_moved(claim, new)]
        claims.by_key(lambda claim: (claim.terms, claim.about))
        claims.by_likeness(lambda claim: claim.terms | {claim.about} - {"value"}, 0.01)
        alike = len(claims.pairs)
        claims.by_key(lambda claim: None)
        reshaped = len(new_cases) > len(old_cases)
        for index, (before, after) in enumerate(claims.pairs):
            how = after.inert
            if not how and after.guards > before.guards and not reshaped and before.terms <= after.terms:
                how = (
                    "now runs only under a condition"
                    if old.kind == "test" or before.key == after.key
                    else None
                )
            if not how and (index < alike or after.strength == Strength.VAGUE) and not before.incidental:
                how = loosening(before, after)
                if how and claims.new and self._is_absorbed(before, self._gains(new)):
                    how = None
            if how and not self._tested_removed_code(before.terms):
                return Weakening(old, f"has an assertion that {how}", new.file, after.line)
        if lost := self._lost(old, new, claims):
            return Weakening(old, f"lost {count(len(lost), 'assertion')}", old.file, lost[0].line)
        kept = set(new_cases)
        dropped = [row for row in old_cases if row not in kept and not self._may_drop(terms(row))]
        if (missing := min(len(dropped), len(old_cases) - len(new_cases))) > 0 and had:
            still_there = self._gains(new) if not new_cases else frozenset()
            if new_cases or any(not _values(terms(row)) <= still_there for row in dropped):
                return Weakening(old, f"lost {count(missing, 'case')}", new.file, new.line)
        return None

    def _expects_failure(self, old: Unit, new: Unit) -> bool:
        pattern = r"#\[should_panic|@Test\(.*expected"
        unchanged = old.source.of(old.body) == new.source.of(new.body)
        return new.marked(pattern) and not old.marked(pattern) and (unchanged or "assert" in new.text)

    def _lost(self, old: Unit, new: Unit, claims: Pairing[Claim]) -> list[Claim]:
        if not claims.old:
            return []
        gains = self._gains(new)
        kept = {after.key for _, after in claims.pairs}
        rewritten = [after for before, after in claims.pairs if before.key != after.key]
        # Such as one comparison of whole objects, or a shared helper, in place of several assertions.
        if any(not claim.strength and claim.terms for claim in rewritten):
            return []
        merged = any(claim.strength == Strength.EXACT for claim in rewritten)
        old_body, new_body = self.before.body(old), self.after.body(new)
        same_calls = {call.name for call in old_body.calls} - {"unwrap", "expect"} <= {
            call.name for call in new_body.calls
        }
        reshaped = (
            bool(rewritten)
            or len(new_body.tables) > len(old_body.tables)
            or bool(new_body.values.keys() - old_body.values.keys())
        )
        return [
            claim
            for claim in claims.old
            if not (claim.incidental and (not same_calls or merged or self._touches_product))
            and not (claim.key in kept and claim.line in self._repeated(old))
            and not (reshaped and self._is_absorbed(claim, gains))
            and not (merged and not _values(claim.terms))
            and not self._is_absorbed(claim, self._fresh_terms, strictly=True)
            and not self._tested_removed_code(claim.terms | self._inputs(old, claim))
        ]

    def _repeated(self, unit: Unit) -> set[int]:
        """Lines that say again what the line before said."""
        lines = unit.text.split("\n")
        first = unit.node.start_point.row + 1
        return {
            first + at + step for at in range(len(lines) - 1) if lines[at] == lines[at + 1] for step in (0, 1)
        }

    def _inputs(self, unit: Unit, claim: Claim) -> frozenset[str]:
        values = self.before.body(unit).values
        return terms(token for term in claim.terms for token in values.get(term, ()))

    def _gains(self, new: Unit) -> frozenset[str]:
        return _all_terms(new) | terms(token for row in cases_of(self.after.body(new)) for token in row)

    def _is_absorbed(self, claim: Claim, into: frozenset[str], strictly: bool = False) -> bool:
        values = _values(claim.terms)
        if strictly:
            return (
                bool(claim.terms) and values <= into and len(claim.terms & into) * 3 >= len(claim.terms) * 2
            )
        return values <= into

    def _has_moved(self, claim: Claim, home: Unit | None = None) -> bool:
        return any(unit is not home for unit in self._gained_claims.get(claim.key, ()))

    def _may_drop(self, row: frozenset[str]) -> bool:
        return self._tested_removed_code(row) or (bool(_values(row)) and _values(row) <= self._fresh_terms)

    def _may_go(self, test: Unit) -> bool:
        """Whether a test that is gone lives on elsewhere, or has nothing left to test."""
        if test.name.startswith("mod ") and not test.body:
            return test.name[4:] in self._modules_gone
        if self._tested_removed_code(test.words) or self._subject_is_gone(test.file):
            return True
        if test.source.of(test.body) in self._bodies_in(self._renamed[test.file]):
            return True
        claims = [claim for claim in self.before.claims(test) if not claim.inert and not claim.incidental]
        if claims and all(self._has_moved(claim) for claim in claims):
            return True
        values = _values(terms(test.source.of(test.body)))
        needed = frozenset().union(*(_values(claim.terms) for claim in claims))
        found = self._fresh_terms | self._added_terms
        called = {call.name for call in self.before.body(test).calls}
        if needed or values:
            inputs = {value for value in values if "%" not in value}
            return bool(found) and needed <= found and len(inputs & found) * 3 >= len(inputs) * 2
        return (
            bool(self._fresh_terms)
            and called <= found
            and all(self._is_absorbed(claim, found, True) for claim in claims)
        )

    @cache  # noqa: B019
    def _bodies_in(self, path: str) -> set[tuple[str, ...]]:
        file = self.after.files.get(path)
        tests = file.tests if file else []
        return {
            test.source.of(test.body)
            for test in tests
            if not self.after.obstacles(test) and len(test.scopes) <= 3
        }

    @cache  # noqa: B019
    def _subject_is_gone(self, file: Outline) -> bool:
        """A deleted file that names removed code anywhere, as in its imports."""
        return self._renamed[file] not in self.after.files and self._tested_removed_code(
            frozenset(WORD.findall(file.text))
        )

    def _tested_removed_code(self, words: frozenset[str]) -> bool:
        return any(word in self._removed for term in words for word in WORD.findall(term))

    @cached_property
    def _removed(self) -> set[str]:
        return removed_names(self._change.files)

    @cached_property
    def _touches_product(self) -> bool:
        return any(not holds_tests(file.latest) for file in self._change.files)

    @cached_property
    def _modules_gone(self) -> set[str]:
        paths = [
            file.old.path
            for file in self._change.files
            if (file.old and file.paths != [file.old.path]) or (file.old and not file.new)
        ]
        inline = {unit.name for unit in self.after.units if unit.kind == "suite"}
        return inline | {
            name for path in paths for name in (splitext(basename(path))[0], basename(dirname(path)))
        }

    @cached_property
    def _grown(self) -> list[tuple[Unit | None, Unit]]:
        """Tests that run and are new or edited, each with what it was."""
        pairs: list[tuple[Unit | None, Unit]] = [(None, unit) for unit in self._units.new]
        pairs += [(old, new) for old, new in self._units.pairs if self._is_edited(old, new)]
        return [
            (old, new)
            for old, new in pairs
            if new.kind in ("test", "hook") and not any(each.always for each in self.after.obstacles(new))
        ]

    @cached_property
    def _gained_claims(self) -> dict[object, list[Unit]]:
        gained = defaultdict(list)
        for old, new in self._grown:
            had = Counter(claim.key for claim in self.before.claims(old)) if old else Counter()
            for claim in self.after.claims(new):
                if not claim.inert and not _spend(had, claim.key):
                    gained[claim.key].append(new)
        return gained

    @cached_property
    def _fresh_terms(self) -> frozenset[str]:
        """What the new tests mention, if they can fail."""
        fresh = (
            new
            for old, new in self._grown
            if not old and any(not each.inert for each in self.after.claims(new))
        )
        return frozenset().union(*(self._gains(new) for new in fresh))

    @cached_property
    def _added_terms(self) -> frozenset[str]:
        """What is mentioned by the old tests that have taken on more."""

        def size(suite: Suite, unit: Unit) -> int:
            return len(suite.claims(unit)) + len(cases_of(suite.body(unit)))

        larger = (new for old, new in self._grown if old and size(self.after, new) > size(self.before, old))
        return frozenset().union(*(self._gains(new) for new in larger))


def _new_obstacle(had: list[Obstacle], has: list[Obstacle]) -> Obstacle | None:
    known = {(each.what, each.text) for each in had}
    fresh = [each for each in has if (each.what, each.text) not in known] or has

    def reach(obstacles: list[Obstacle]) -> tuple[bool, int]:
        conditions = sum(1 + each.text.count(" or ") + each.text.count("&&") for each in obstacles)
        return any(each.always for each in obstacles), conditions

    return fresh[-1] if reach(has) > reach(had) else None


def _spend(stock: Counter[object], key: object) -> bool:
    stock[key] -= 1
    return stock[key] >= 0


def _values(found: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(is_literal, found))


def _all_terms(unit: Unit) -> frozenset[str]:
    marked = [token for mark in unit.marks for token in Source(mark).all]
    # Tables such as @CsvSource hold their values inside strings.
    cells = [
        cell.strip(" '")
        for token in marked
        if token[:1] == '"'
        for cell in token[1:].replace("\n", ",").replace("|", ",").split(",")
    ]
    return terms(
        [*unit.source.all, *marked, *(cell.lstrip("-") for cell in cells), *(f'"{cell}' for cell in cells)]
    )
