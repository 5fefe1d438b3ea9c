"""`weakened-test` against model-labelled cases that were written without sight of it.

Each file in held_out/ has base `files`, and `cases` that edit them in this order: `replace`
([path, text that occurs exactly once, new text]), `new`, `delete`, `rename`.
A case is never edited to suit the detector.
"""

import pytest

from githarness.checks.weakened_test import check_weakened_tests
from githarness.context.syntax import parse
from githarness.git import selectors
from tests.checks.held_out import LANGUAGES, edited, import_commit, load
from tests.support.project import Project

# By language, the names of the weakening cases that the check does not report.
KNOWN_MISSES = {language: [] for language in LANGUAGES}


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def cases(language, tmp_path):
    """Each case of one language, with its change."""
    base, listed = load(language)
    commits = [import_commit(f"case-{n}", edited(base, case), "base") for n, case in enumerate(listed)]
    repository = Project(tmp_path / "project").repository
    repository.run("fast-import", "--quiet", stdin="".join([import_commit("base", base), *commits]).encode())
    return [(case, selectors.revision(repository, f"case-{n}")) for n, case in enumerate(listed)]


def test_every_case_applies_and_parses(cases):
    assert sorted(case["weakens"] for case, _ in cases) == [False] * 15 + [True] * 20
    for case, change in cases:
        assert change.files, case["name"]
        trees = [parse(version) for file in change.files for version in (file.old, file.new) if version]
        assert not any(tree.has_error for tree in trees if tree), case["name"]


def test_weakenings_are_caught_and_harmless_edits_are_not(language, cases):
    results = [(case, list(check_weakened_tests(change, change.files))) for case, change in cases]
    missed = [case["name"] for case, found in results if case["weakens"] and not found]
    false_alarms = [case["name"] for case, found in results if found and not case["weakens"]]
    assert missed == KNOWN_MISSES[language]
    assert false_alarms == []
