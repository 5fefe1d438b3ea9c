"""Both sides of a change, and the honest reasons for which a test or a claim may be gone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from posixpath import basename, dirname, splitext

from githarness.checks.weakened_test.cases import cases_of, mentioned_by
from githarness.checks.weakened_test.claims import Claim
from githarness.checks.weakened_test.outline import Outline, Unit
from githarness.checks.weakened_test.pairing import pair_units
from githarness.checks.weakened_test.places import holds_tests, is_out_of_reach, removed_names
from githarness.checks.weakened_test.suite import Suite
from githarness.checks.weakened_test.tokens import WORD, literals
from githarness.git.change import Change, FileChange, FileVersion


class Succession:
    def __init__(
        self, change: Change, files: Sequence[FileChange], abridged: Mapping[FileVersion, bytes]
    ) -> None:
        self._change = change
        self.before = Suite((file.old for file in files if file.old and holds_tests(file.old)), abridged)
        self.after = Suite((file.new for file in files if file.new), abridged)
        paths = {file.old.path: file.path for file in files if file.old}
        self._new_path = {outline: paths[path] for path, outline in self.before.files.items()}
        self.units = pair_units(self.before.units, self.after.units, self._new_path)
        self._edited_support = {
            old.name for old, new in self.units.pairs if old.kind != "test" and old.content != new.content
        }
        self.is_out_of_reach = cache(lambda old, new: is_out_of_reach(change, old, new))
        self._tests_in = cache(self._running_tests_in)
        self._lost_subject = cache(self._is_deleted_with_subject)

    def is_edited(self, old: Unit, new: Unit) -> bool:
        if old.content != new.content or not self._edited_support.isdisjoint(old.words):
            return True
        # The file's own marks never hold a table.
        around = zip(old.scopes[1:-1], new.scopes[1:-1], strict=False)
        return any(
            was.mark_texts != now.mark_texts or not self._edited_support.isdisjoint(was.mark_words)
            for was, now in around
        )

    def names_removed_code(self, found: Iterable[str]) -> bool:
        return any(word in self._removed_names for term in found for word in WORD.findall(term))

    def has_moved(self, claim: Claim, home: Unit | None = None) -> bool:
        return any(unit is not home for unit in self._gained_claims.get(claim.key, ()))

    def is_in_a_new_test(self, found: frozenset[str]) -> bool:
        return (
            bool(found) and literals(found) <= self._fresh_terms and _is_mostly_in(found, self._fresh_terms)
        )

    def may_go(self, test: Unit) -> bool:
        """Whether a test that is gone lives on elsewhere, or has nothing left to test."""
        if test.node.type == "mod_item":
            return test.name.removeprefix("mod ") in self._modules_moved
        if not test.body or self.names_removed_code(test.words) or self._lost_subject(test.file):
            return True
        if _identity(test) in self._tests_in(self._new_path[test.file]):
            return True
        claims = [claim for claim in self.before.claims(test) if not claim.inert and not claim.incidental]
        shared = self._claims_by_name.get(test.name, ())
        if claims and all(claim.key in shared or self.has_moved(claim) for claim in claims):
            return True
        if inputs := frozenset(each for each in literals(test.source.of(test.body)) if "%" not in each):
            found = self._grown_terms
            return all(claim.values <= found for claim in claims) and _is_mostly_in(inputs, found)
        called = frozenset(call.name for call in self.before.body(test).calls)
        return self.is_in_a_new_test(called.union(*(claim.terms for claim in claims)))

    def _running_tests_in(self, path: str) -> set[object]:
        file = self.after.files.get(path)
        return {_identity(test) for test in (file.tests if file else ()) if not self.after.is_off(test)}

    def _is_deleted_with_subject(self, file: Outline) -> bool:
        return self._new_path[file] not in self.after.files and self.names_removed_code([file.text])

    @cached_property
    def _removed_names(self) -> set[str]:
        return removed_names(self._change.files)

    @cached_property
    def _modules_moved(self) -> set[str]:
        files = self._change.files
        gone = [file.old.path for file in files if file.old and (not file.new or file.path != file.old.path)]
        inline = {unit.name for unit in self.after.units if unit.kind == "suite"}
        return inline.union(*((splitext(basename(path))[0], basename(dirname(path))) for path in gone))

    @cached_property
    def _changed(self) -> list[tuple[Unit | None, Unit]]:
        """Tests that run and are new or edited, each with what it was."""
        pairs: list[tuple[Unit | None, Unit]] = [(None, unit) for unit in self.units.new]
        pairs += [(old, new) for old, new in self.units.pairs if self.is_edited(old, new)]
        return [
            (old, new) for old, new in pairs if new.kind in ("test", "hook") and not self.after.is_off(new)
        ]

    @cached_property
    def _gained_claims(self) -> dict[object, list[Unit]]:
        gained = defaultdict(list)
        for old, new in self._changed:
            had = Counter(claim.key for claim in (self.before.claims(old) if old else ()))
            for key in Counter(claim.key for claim in self.after.claims(new) if not claim.inert) - had:
                gained[key].append(new)
        return gained

    @cached_property
    def _claims_by_name(self) -> dict[str, set[object]]:
        """Of rewritten tests, into which namesakes from other suites may have been merged."""
        found: dict[str, set[object]] = defaultdict(set)
        for _, new in self._changed:
            found[new.name].update(claim.key for claim in self.after.claims(new) if not claim.inert)
        return found

    @cached_property
    def _fresh_terms(self) -> frozenset[str]:
        """What the new tests mention, if they can fail."""
        fresh = (new for old, new in self._changed if not old)
        able = (new for new in fresh if any(not claim.inert for claim in self.after.claims(new)))
        return frozenset().union(*(mentioned_by(self.after.body(new)) for new in able))

    @cached_property
    def _grown_terms(self) -> frozenset[str]:
        """The same, and what is mentioned by old tests that have taken on more."""

        def size(suite: Suite, unit: Unit) -> int:
            return len(suite.claims(unit)) + len(cases_of(suite.body(unit)))

        larger = (new for old, new in self._changed if old and size(self.after, new) > size(self.before, old))
        return self._fresh_terms.union(*(mentioned_by(self.after.body(new)) for new in larger))


def _identity(test: Unit) -> object:
    """Equal for duplicates."""
    return test.full_name[1:], test.source.of(test.body)


def _is_mostly_in(part: frozenset[str], whole: frozenset[str]) -> bool:
    return len(part & whole) * 3 >= len(part) * 2
