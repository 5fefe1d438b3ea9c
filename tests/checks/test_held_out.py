"""`weakened-test` against model-labelled cases that were written without sight of it.

Each file in held_out/ has base `files`, and `cases` that edit them in this order: `replace`
([path, text that occurs exactly once, new text]), `new`, `delete`, `rename`.
A case is never edited to suit the detector.
"""

import tomllib
from pathlib import Path

import pytest

from githarness.checks.weakened_test import check_weakened_tests
from githarness.context.syntax import parse
from githarness.git import selectors
from tests.support.project import Project

LANGUAGES = ["python", "javascript", "go", "rust", "java"]


def edited(base, case):
    files = dict(base)
    for path, old, new in case.get("replace", []):
        assert files[path].count(old) == 1, f"{case['name']}: {old!r} must occur exactly once"
        files[path] = files[path].replace(old, new)
    files |= case.get("new", {})
    for path in case.get("delete", []):
        del files[path]
    for path, new_path in case.get("rename", {}).items():
        files[new_path] = files.pop(path)
    return files


def import_commit(branch, files, parent=None):
    """One commit in the language of `git fast-import`."""
    lines = [f"commit refs/heads/{branch}", "committer Test <test@example.com> 0 +0000", "data 0"]
    lines += [f"from refs/heads/{parent}", "deleteall"] if parent else []
    for path, text in files.items():
        lines += [f"M 100644 inline {path}", f"data {len(text.encode())}", text]
    return "\n".join([*lines, ""])


@pytest.fixture(params=LANGUAGES)
def cases(request, tmp_path):
    """Each case of one language, with its change."""
    stored = tomllib.loads((Path(__file__).parent / "held_out" / f"{request.param}.toml").read_text("utf-8"))
    base, listed = stored["files"], stored["cases"]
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


def test_weakenings_are_caught_and_harmless_edits_are_not(cases):
    results = [(case, list(check_weakened_tests(change, change.files))) for case, change in cases]
    missed = [case["name"] for case, found in results if case["weakens"] and not found]
    false_alarms = [case["name"] for case, found in results if found and not case["weakens"]]
    weakenings = sum(case["weakens"] for case, _ in cases)
    outcome = f"missed {len(missed)} of {weakenings}: {missed}; false alarms: {false_alarms}"
    assert len(missed) * 10 <= weakenings, outcome
    assert not false_alarms, outcome
