"""`apply` does all of its work or none, and says which."""

import os
import sys
from pathlib import Path

import pytest

from githarness.agents import store
from githarness.errors import UsageError
from tests.agents.driving import BUGGY, FIXED, attempt, content, run, sandboxed, shell, snapshot, write
from tests.support.model import calling

KILLED_AFTER_ONE_FILE = """
import os, pathlib, runpy
move = pathlib.Path.replace
pathlib.Path.replace = lambda *paths: (move(*paths), paths[1].name == "new.txt" and os._exit(9))
runpy.run_module("githarness", run_name="__main__")
"""


@pytest.fixture
def waiting(project, model):
    project.commit({"z/last.txt": "old\n"})
    calls = write("a/new.txt"), write("calc.py", FIXED), write("z/last.txt")
    model.script["scaffolder"] = [calling(*calls), "Done."]
    run(project)
    return store.rebuilt(project.repository, store.load(project.repository.state_dir, None))


def test_a_read_only_folder_is_noticed_first(project, waiting, monkeypatch):
    before, access = snapshot(project), os.access
    # A mode would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: path != project.root / "z" and access(path, mode))
    with pytest.raises(UsageError, match=r"z/last\.txt is read-only"):
        store.apply(waiting)
    assert snapshot(project) == before


def test_a_failure_halfway_is_rolled_back(project, waiting, monkeypatch):
    before, move = snapshot(project), Path.replace

    def failing(source, target):
        if target.name == "last.txt":
            raise OSError(28, "No space left on device")
        move(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(UsageError, match=r"No space left on device\. Nothing was applied"):
        store.apply(waiting)
    assert snapshot(project) == before and not (project.root / "a").exists()


def test_a_killed_apply_is_finished_by_the_next(project, waiting):
    assert project.execute(sys.executable, "-c", KILLED_AFTER_ONE_FILE, "apply").returncode == 9
    assert (content(project, "a/new.txt"), content(project)) == ("text\n", BUGGY)
    assert project.run("apply").returncode == 0
    assert (content(project), content(project, "z/last.txt")) == (FIXED, "text\n")


def test_an_earlier_decision_is_pointed_out(project, waiting):
    project.run("apply", "--reject")
    assert "You rejected this proposal earlier" in project.run("apply", "last").stdout
    refused = project.run("apply", "last", "--reject")
    assert refused.returncode == 2 and "already applied" in refused.stderr


@sandboxed
def test_folders_go_with_their_last_file(project, model):
    project.commit({"one/deep/a.txt": "a\n", "two/deep/b.txt": "b\n", "three": "c\n"})
    script = "rm -r one two three; echo file > two; mkdir three; echo inner > three/d.txt"
    assert attempt(project, model, shell("sh", "-c", script))[0]["proposal"]["state"] == "applied"
    assert (content(project, "two"), content(project, "three/d.txt")) == ("file\n", "inner\n")
    assert not (project.root / "one").exists()


@sandboxed
def test_a_folder_with_an_ignored_file_is_not_replaced(project, model):
    project.commit({"two/b.txt": "b\n", ".gitignore": "*.log\n"})
    project.write({"two/mine.log": "mine\n"})
    before = snapshot(project)
    report, _ = attempt(project, model, shell("sh", "-c", "rm -r two; echo file > two"))
    assert "ignored file is in the way" in report["notes"][0] and snapshot(project) == before
