import json
import sys

import pytest

from githarness.git import selectors
from githarness.policy.loading import load_policy


@pytest.fixture
def feature(project):
    """A branch with one commit, whose target has since moved on and changed its policy."""
    gate = {"id": "both", "run": [sys.executable, "-c", "import committed, edited"]}
    project.commit({"quality-gates.json": "{}"})
    project.git("branch", "feature")
    project.commit({"later.py": "z = 3\n", "quality-gates.json": json.dumps({"gates": [gate]})})
    project.git("checkout", "-q", "feature")
    project.commit({"committed.py": "x = 1\n"})
    project.write({"edited.py": "y = 2\n"})
    return project


def with_edits(project):
    return selectors.branch_with_edits(selectors.worktree(project.repository), "main")


def test_it_holds_the_commits_and_the_edits_and_writes_nothing_to_the_repository(feature):
    before = feature.git("count-objects"), feature.git("status", "--porcelain")
    change = with_edits(feature)
    assert list(change.by_path) == ["committed.py", "edited.py"]
    assert load_policy(change).source == "base"
    assert change.head == with_edits(feature).head
    assert before == (feature.git("count-objects"), feature.git("status", "--porcelain"))


def test_what_an_unfinished_merge_of_the_target_brings_is_left_out(feature):
    feature.git("merge", "--no-commit", "main")
    assert list(with_edits(feature).by_path) == ["committed.py", "edited.py"]


def test_review_and_gates_take_it(feature):
    selector = ("--base", "main", "--worktree")
    assert [file["path"] for file in feature.report(*selector)["files"]] == ["committed.py", "edited.py"]
    assert [gate["status"] for gate in feature.report(*selector, command="gates")["gates"]] == ["passed"]
