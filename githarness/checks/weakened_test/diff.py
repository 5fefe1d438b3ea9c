"""The tests on both sides of a change: which became which, and which may be gone without loss."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from posixpath import basename, dirname, splitext
from typing import Generic, NamedTuple, TypeVar

from githarness.checks.weakened_test.assertions import Assertion
from githarness.checks.weakened_test.body import CHECKING_NAME, CallMade, FunctionBody, cases_of, mentioned_by
from githarness.checks.weakened_test.languages import (
    BRANCHES,
    conventions_for,
    defined_names,
    holds_tests,
    is_out_of_reach,
    is_test_file,
)
from githarness.checks.weakened_test.outline import TestFile, TestItem
from githarness.checks.weakened_test.tokens import WORD, literals, terms
from githarness.context.syntax import parse
from githarness.git.change import Change, FileChange, FileVersion
from githarness.languages.nodes import first_line
from githarness.languages.nodes import text as text_of

_HELPER_DEPTH = 3
_MAX_HELPER_ASSERTIONS = 40
_Paired = TypeVar("_Paired")

_MAX_CANDIDATES = 60  # so that common terms do not make the search quadratic
_SAME_TEST = 0.6


class SkipReason(NamedTuple):
    """Something that may keep a test from running or failing."""

    what: str
    line: int
    always: bool
    text: str = ""


def never_runs_tests(main: TestItem) -> bool:
    """Whether Go's TestMain neither runs its argument nor passes it on."""
    tokens = main.source.all
    return tokens[3:4] != () and (tokens[3] not in main.source.of(main.body))


class TestSuite:
    """All the tests on one side of a change, with the assertions that their helpers make for them."""

    def __init__(self, versions: Iterable[FileVersion]) -> None:
        self.files: dict[str, TestFile] = {}
        for version in versions:
            language = conventions_for(version.path)
            if language and (root := parse(version)):
                self.files[version.path] = TestFile(version, language, root)
        self.items = [item for file in self.files.values() for item in file.items]
        self._shared = {item.name: item for item in self.items if item.kind == "helper"}
        self.body = cache(FunctionBody)
        self.assertions = cache(self._assertions)
        self._marks = cache(self._marked_skip_reasons)

    def helper(self, user: TestItem, name: str) -> TestItem | None:
        found = user.file.support.get(name) or self._shared.get(name)
        return found if found and found.kind == "helper" and found is not user else None

    def _assertions(self, item: TestItem, depth: int = 0) -> list[Assertion]:
        body = self.body(item)
        return [
            *body.assertions,
            *(assertion for call in body.calls for assertion in self._through(item, call, depth)),
        ]

    def _through(self, item: TestItem, call: CallMade, depth: int) -> list[Assertion]:
        helper, context = self.helper(item, call.name), call.context
        checks = bool(CHECKING_NAME.match(call.name))
        inert = context.inert
        if helper and depth < _HELPER_DEPTH:
            found = self.assertions(helper, depth + 1)[:_MAX_HELPER_ASSERTIONS]
            if context.is_statement and "async " in helper.header:
                inert = inert or "is not waited for"
        elif context.is_statement and (
            checks or ("t" in call.terms and call.name[:1].islower()) or "suite" in call.terms
        ):
            # An unknown function counts as an assertion only if it takes the test's `t` or is named like one.
            checks = call.name.lower().lstrip("_").startswith(("assert", "expect")) or (
                "t" in call.terms and (checks or call.name == "Run")
            )
            found = [Assertion(frozenset())]
        else:
            return []
        return [
            replace(
                assertion,
                terms=assertion.terms | call.terms,
                line=call.line,
                inert=inert or assertion.inert,
                guards=assertion.guards + context.guards,
                incidental=assertion.incidental or not (checks or (helper and context.is_statement)),
            )
            for assertion in found
        ]

    def is_off(self, test: TestItem) -> bool:
        return any(reason.always for reason in self.skip_reasons(test))

    def skip_reasons(self, test: TestItem) -> list[SkipReason]:
        """What may keep the test from running, apart from skips in its own body."""
        found = [reason for scope in test.scopes for reason in self._marks(scope)]
        if (focused := test.file.focused) and not any(scope.is_focused for scope in test.scopes):
            found.append(SkipReason("is left out because another test is focused", focused[0].line, False))
        return found

    def _marked_skip_reasons(self, scope: TestItem) -> list[SkipReason]:
        file, found = scope.file, []
        if not scope.name and scope.node.type in BRANCHES:
            always = scope.mark_texts[0].strip("()") in ("false", "False", "0")
            return [SkipReason("is now declared only under a condition", scope.line, always)]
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
                found.append(SkipReason("is now skipped or allowed to fail", first_line(mark), always, head))
        if scope.is_hidden:
            found.append(SkipReason("is in a class that the runner does not collect", scope.line, False))
        if (
            file.language.last_name_wins
            and scope.name
            and (last := file.by_full_name.get(scope.full_name, scope)) is not scope
        ) and last.parent is scope.parent:
            found.append(SkipReason("is replaced by a later definition of the same name", last.line, True))
        for hook in scope.hooks:
            found += self.skips(hook)
            if hook.name == "TestMain" and (
                never_runs_tests(hook) or "Exit ( 0 )" in " ".join(hook.source.all)
            ):
                found.append(SkipReason("cannot fail, as TestMain ignores the result", hook.line, False))
        return found

    def skips(self, item: TestItem) -> list[SkipReason]:
        body = self.body(item)
        found = list(body.skips)
        for call in body.calls:
            if helper := self.helper(item, call.name):
                found += [(call.line, guards + 1) for _, guards in self.body(helper).skips]
            elif call.context.is_statement and call.name.lower().startswith("skip") and "t" in call.terms:
                found.append((call.line, 1))
        return [SkipReason("is now skipped", line, not guards) for line, guards in found]


class Pairing(Generic[_Paired]):
    """Pairs old items with new ones. Each `by_` step pairs some of what earlier steps left over."""

    def __init__(self, old: Iterable[_Paired], new: Iterable[_Paired]) -> None:
        self.old, self.new = list(old), list(new)
        self.pairs: list[tuple[_Paired, _Paired]] = []

    def by_key(self, key: Callable[[_Paired], Hashable]) -> None:
        if not self.old:
            return
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in enumerate(self.new):
            waiting[key(item)].append(index)
        self._take(
            {at: queue.popleft() for at, item in enumerate(self.old) if (queue := waiting.get(key(item)))}
        )

    def by_likeness(self, terms_of: Callable[[_Paired], frozenset[str]], least: float) -> None:
        if not self.old:
            return
        new_terms = [terms_of(item) for item in self.new]
        holders = defaultdict(list)
        for index, item_terms in enumerate(new_terms):
            for term in item_terms:
                holders[term].append(index)
        scored = []
        for at, item in enumerate(self.old):
            own = terms_of(item)
            rarest_first = sorted(own, key=lambda term: (len(holders[term]), term))
            candidates = (index for term in rarest_first for index in holders[term])
            for index in set(islice(candidates, _MAX_CANDIDATES)):
                scored.append((-len(own & new_terms[index]) / len(own | new_terms[index]), at, index))
        chosen: dict[int, int] = {}
        taken = set()
        for score, at, index in sorted(scored):
            if -score >= least and at not in chosen and index not in taken:
                chosen[at] = index
                taken.add(index)
        self._take(chosen)

    def _take(self, chosen: dict[int, int]) -> None:
        taken = set(chosen.values())
        self.pairs += [(self.old[at], self.new[index]) for at, index in sorted(chosen.items())]
        self.old = [item for at, item in enumerate(self.old) if at not in chosen]
        self.new = [item for index, item in enumerate(self.new) if index not in taken]


def pair_items(
    old: list[TestItem], new: list[TestItem], renamed: Mapping[TestFile, str]
) -> Pairing[TestItem]:
    def path(item: TestItem) -> str:
        return renamed.get(item.file, item.file.version.path)

    pairing = Pairing(*([item for item in side if item.kind != "suite"] for side in (old, new)))
    pairing.by_key(lambda item: (path(item), item.full_name, item.content))
    pairing.by_key(lambda item: (item.name, text_of(item.body)))
    pairing.by_key(lambda item: (path(item), item.full_name, item.kind == "data"))
    pairing.by_key(lambda item: item.source.of(item.body) if item.kind != "data" and item.body else item)
    pairing.by_key(lambda item: (item.name, item.kind))
    pairing.by_likeness(
        lambda item: terms(item.source.of(item.body) if item.kind == "test" else ()), _SAME_TEST
    )
    return pairing


class TestDiff:
    """The tests before and after a change, paired, and the valid reasons for one to be gone."""

    def __init__(self, change: Change, files: Sequence[FileChange]) -> None:
        self._change = change
        self.before = TestSuite(file.old for file in files if file.old and holds_tests(file.old))
        self.after = TestSuite(file.new for file in files if file.new)
        paths = {file.old.path: file.path for file in files if file.old}
        self._new_path = {outline: paths[path] for path, outline in self.before.files.items()}
        self.items = pair_items(self.before.items, self.after.items, self._new_path)
        self._edited_support = {
            old.name for old, new in self.items.pairs if old.kind != "test" and old.content != new.content
        }
        self.is_out_of_reach = cache(lambda old, new: is_out_of_reach(change, old, new))
        self._tests_in = cache(self._running_tests_in)
        self._lost_subject = cache(self._is_deleted_with_subject)

    def is_edited(self, old: TestItem, new: TestItem) -> bool:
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

    def has_moved(self, assertion: Assertion, home: TestItem | None = None) -> bool:
        return any(item is not home for item in self._gained_assertions.get(assertion.key, ()))

    def is_in_a_new_test(self, found: frozenset[str]) -> bool:
        return (
            bool(found) and literals(found) <= self._fresh_terms and _is_mostly_in(found, self._fresh_terms)
        )

    def may_go(self, test: TestItem) -> bool:
        """Whether a test that is gone lives on elsewhere, or has nothing left to test."""
        if test.node.type == "mod_item":
            return test.name.removeprefix("mod ") in self._modules_moved
        if not test.body or self.names_removed_code(test.words) or self._lost_subject(test.file):
            return True
        if _identity(test) in self._tests_in(self._new_path[test.file]):
            return True
        assertions = [
            assertion
            for assertion in self.before.assertions(test)
            if not assertion.inert and not assertion.incidental
        ]
        shared = self._assertions_by_name.get(test.name, ())
        if assertions and all(
            assertion.key in shared or self.has_moved(assertion) for assertion in assertions
        ):
            return True
        if inputs := frozenset(
            literal for literal in literals(test.source.of(test.body)) if "%" not in literal
        ):
            found = self._grown_terms
            return all(assertion.values <= found for assertion in assertions) and _is_mostly_in(inputs, found)
        called = frozenset(call.name for call in self.before.body(test).calls)
        names = called.union(*(assertion.terms for assertion in assertions))
        return self.is_in_a_new_test(names) or (bool(names & self._new_cells) and names <= self._grown_terms)

    def _running_tests_in(self, path: str) -> set[object]:
        file = self.after.files.get(path)
        return {_identity(test) for test in (file.tests if file else ()) if not self.after.is_off(test)}

    def _is_deleted_with_subject(self, file: TestFile) -> bool:
        return self._new_path[file] not in self.after.files and self.names_removed_code([file.text])

    @cached_property
    def _removed_names(self) -> set[str]:
        return _names_removed_by(self._change.files)

    @cached_property
    def _modules_moved(self) -> set[str]:
        files = self._change.files
        gone = [file.old.path for file in files if file.old and (not file.new or file.path != file.old.path)]
        inline = {item.name for item in self.after.items if item.kind == "suite"}
        return inline.union(*((splitext(basename(path))[0], basename(dirname(path))) for path in gone))

    @cached_property
    def _changed(self) -> list[tuple[TestItem | None, TestItem]]:
        """Tests that run and are new or edited, each with what it was."""
        pairs: list[tuple[TestItem | None, TestItem]] = [(None, item) for item in self.items.new]
        pairs += [(old, new) for old, new in self.items.pairs if self.is_edited(old, new)]
        return [
            (old, new) for old, new in pairs if new.kind in ("test", "hook") and not self.after.is_off(new)
        ]

    @cached_property
    def _gained_assertions(self) -> dict[object, list[TestItem]]:
        gained = defaultdict(list)
        for old, new in self._changed:
            had = Counter(assertion.key for assertion in (self.before.assertions(old) if old else ()))
            for key in (
                Counter(assertion.key for assertion in self.after.assertions(new) if not assertion.inert)
                - had
            ):
                gained[key].append(new)
        return gained

    @cached_property
    def _assertions_by_name(self) -> dict[str, set[object]]:
        """The assertions of new and edited tests, by test name. Tests of one name may have been merged."""
        found: dict[str, set[object]] = defaultdict(set)
        for _, new in self._changed:
            found[new.name].update(
                assertion.key for assertion in self.after.assertions(new) if not assertion.inert
            )
        return found

    @cached_property
    def _fresh_terms(self) -> frozenset[str]:
        """What the new tests mention, if they can fail."""
        fresh = (new for old, new in self._changed if not old)
        able = (new for new in fresh if any(not assertion.inert for assertion in self.after.assertions(new)))
        return frozenset().union(*(mentioned_by(self.after.body(new)) for new in able))

    @cached_property
    def _new_cells(self) -> frozenset[str]:
        """The names and values in the rows that old tests gained."""
        gained = (
            set(cases_of(self.after.body(new))) - set(cases_of(self.before.body(old)))
            for old, new in self._changed
            if old
        )
        return terms(token for rows in gained for row in rows for token in row)

    @cached_property
    def _grown_terms(self) -> frozenset[str]:
        """What is mentioned by the new tests, and by old tests that gained assertions or cases."""

        def size(suite: TestSuite, item: TestItem) -> int:
            return len(suite.assertions(item)) + len(cases_of(suite.body(item)))

        larger = (new for old, new in self._changed if old and size(self.after, new) > size(self.before, old))
        return self._fresh_terms.union(*(mentioned_by(self.after.body(new)) for new in larger))


def _names_removed_by(files: Sequence[FileChange]) -> set[str]:
    """Names that the change takes out of the code under test."""
    before: set[str] = set()
    after: set[str] = set()
    for file in files:
        old, new = _product_code(file.old), _product_code(file.new)
        before.update(defined_names(old))
        # Fields, options and parameters: a compound word is unlikely to be in a test by chance.
        compounds = (
            word for word in set(WORD.findall(old)) if re.search("[a-zA-Z]_[a-zA-Z]|[a-z][A-Z]", word)
        )
        # An error that is no longer raised here still exists.
        before.update(word for word in compounds if not word.endswith(("Error", "Exception")))
        after.update(WORD.findall(new))
        if old and not file.new:
            before.add(splitext(basename(file.path))[0])
    return before - after - {"__init__", "index", "main", "mod", "assert_eq"}


def _product_code(version: FileVersion | None) -> str:
    language = version and conventions_for(version.path)
    if not version or not language or is_test_file(version.path):
        return ""
    tests = re.search(language.inline_tests, version.text)
    return version.text[: tests.start() if tests else None]


def _identity(test: TestItem) -> object:
    """A key that is equal for two tests with the same suite and body."""
    return test.full_name[1:], test.source.of(test.body)


def _is_mostly_in(part: frozenset[str], whole: frozenset[str]) -> bool:
    return len(part & whole) * 3 >= len(part) * 2
