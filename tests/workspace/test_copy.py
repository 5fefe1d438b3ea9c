import os
import sys

import pytest

from githarness.git import selectors
from githarness.workspace.create import create_workspace
from tests.support.gates import results, script, set_gates, statuses
from tests.support.hooks import executable, snapshot
from tests.support.project import Project

SHOW = script("print(open('value').read())")


def test_each_selector_gets_its_own_tree(project):
    set_gates(project, SHOW, files={"value": "head"})
    project.stage({"value": "staged"})
    project.write({"value": "disk"})
    for arguments, value in [((), "staged"), (("--worktree",), "disk"), (("HEAD",), "head")]:
        assert results(project, *arguments)[0]["output"].strip() == value


def test_a_gate_does_not_see_an_earlier_gates_edits_or_an_earlier_runs_files(project):
    edit = script("open('left', 'x'); open('value', 'w').write('edit')")
    set_gates(project, edit, SHOW, files={"value": "head"})
    for _ in range(2):
        first, second = results(project)
        assert (first["status"], second["output"].strip()) == ("passed", "head")


def test_git_works_in_the_copy_and_harms_nothing(project, tmp_path):
    commands = [
        "describe",
        "diff --exit-code HEAD",
        "commit --allow-empty -m x",
        "tag -d v1",
        "gc --prune=now",
    ]
    set_gates(project, *(["git", *each.split()] for each in commands))
    project.git("tag", "-a", "v1", "-m", "One")
    project.stage({"new": "file"})
    for hook in ("pre-commit", "post-checkout", "reference-transaction"):
        executable(tmp_path / "hooks" / hook, f"#!/bin/sh\ntouch {tmp_path}/fired\n")
    project.git("config", "--global", "core.hooksPath", str(tmp_path / "hooks"))
    before = snapshot(project.root)
    gates = results(project, env={"GIT_DIR": str(project.root / ".git"), "GIT_INDEX_FILE": ".git/index"})
    assert {gate["status"] for gate in gates} == {"passed"}, gates
    assert gates[0]["output"].startswith("v1-1-g") and not (tmp_path / "fired").exists()
    assert {k: v for k, v in snapshot(project.root).items() if "githarness" not in k} == before


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks and modes")
def test_every_kind_of_entry_comes_out_right(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"code": "pinned"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "sub")
    executable(project.root / "far/tool", "#!/bin/sh\n")
    (project.root / "link").symlink_to("far/tool")
    (project.root / "absolute").symlink_to(project.root / "README.md")
    project.git("add", ".")
    project.commit({".gitattributes": "far/** export-ignore\n"})
    project.git("sparse-checkout", "set", "--skip-checks", "sub")
    project.write({"sub/code": "edited", "README.md": "edited"})
    change = selectors.staged(project.repository)
    with create_workspace(change.repository, change.head) as workspace:
        root = workspace.root
        assert os.access(root / "far/tool", os.X_OK) and os.readlink(root / "link") == "far/tool"
        assert ((root / "sub/code").read_text(), (root / "absolute").read_text()) == (
            "pinned",
            "A project.\n",
        )


def test_two_runs_at_once_get_two_copies_and_later_runs_reuse_them(project):
    head = project.git("rev-parse", "HEAD")
    with (
        create_workspace(project.repository, head) as first,
        create_workspace(project.repository, head) as second,
    ):
        assert first.root != second.root
    with create_workspace(project.repository, head) as third:
        assert third.root == first.root


def test_a_retry_starts_where_the_first_attempt_did(project):
    rewrites = "s = open('value').read(); open('value', 'w').write('good'); assert s == 'good'"
    adds = "import os; seen = os.path.exists('snap'); open('snap', 'w'); assert seen"
    retried = [{"run": script(code), "retries": 1} for code in (rewrites, adds)]
    set_gates(
        project, script("open('built', 'w')"), *retried, script("open('built')"), files={"value": "bad"}
    )
    assert statuses(project) == ["passed", "failed", "failed", "passed"]


@pytest.mark.skipif(os.name == "nt", reason="needs modes")
def test_the_change_cannot_supply_a_gates_program(project):
    set_gates(project, ["pytest"], files={"test_a.py": "def test_a(): assert 0"})
    executable(project.root / "node_modules/.bin/pytest", "#!/bin/sh\necho '1 passed in 0.01s'\n")
    project.git("add", "-f", ".")
    folders = [project.root / "node_modules/.bin", os.path.dirname(sys.executable), os.environ["PATH"]]
    assert statuses(project) == ["failed"]
    assert statuses(project, env={"PATH": os.pathsep.join(map(str, folders))}) == ["failed"]


@pytest.mark.parametrize("name", [".prisma/client.js", "@prisma/client/index.js", "@scope/file"])
def test_generators_write_to_their_own_files(project, name):
    set_gates(project, script(f"open('node_modules/{name}', 'r+').write('else')"))
    project.write({f"node_modules/{name}": "mine"})
    assert statuses(project) == ["passed"]
    assert (project.root / "node_modules" / name).read_text() == "mine"


def test_says_when_it_tested_head_and_not_the_edits(project):
    set_gates(project, SHOW, files={"value": "head"})
    assert project.report(command="gates")["notes"] == []
    project.write({"value": "disk"})
    assert "HEAD was tested" in project.run("gates").stdout
    assert project.report("--worktree", command="gates")["notes"] == []


def test_runs_before_the_first_commit(tmp_path):
    project = Project(tmp_path / "new", "--object-format=sha256")
    project.stage({"quality-gates.json": '{"gates": [{"id": "a", "run": ["git", "log"]}]}'})
    assert statuses(project) == ["passed"]


def test_output_does_not_name_the_copy(project):
    set_gates(project, script("import os; print('RUN', os.getcwd(), os.path.abspath('a.py'))"))
    assert results(project)[0]["output"].strip() == "RUN . a.py"


def test_gates_run_where_the_cache_folder_cannot_be_written(project, tmp_path):
    set_gates(project, SHOW, files={"value": "head"})
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    env = {"XDG_CACHE_HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path / "tmp")}
    (gate,) = results(project, env=env)
    assert (gate["status"], gate["output"].strip()) == ("passed", "head")
    assert not list((tmp_path / "tmp").iterdir())
    (gate,) = results(project, env=env | {"TMPDIR": str(project.root)})
    assert gate["status"] == "blocked" and "outside the repository" in gate["reason"]


def test_temporary_files_in_the_working_tree_are_no_part_of_the_change(project):
    project.write({"a.py": "x = 1\n"})
    report = project.report("--worktree", "--no-model", env={"TMPDIR": str(project.root)})
    assert [file["path"] for file in report["files"]] == ["a.py"]


def test_uninstall_removes_the_copies_of_this_repository_alone(project, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    other = Project(tmp_path / "other")
    for each in (project, other):
        set_gates(each, script("pass"))
        assert [gate["status"] for gate in results(each, env=env)] == ["passed"]
    assert project.run("uninstall", env=env).returncode == 0
    assert [origin.read_text() for origin in (tmp_path / "cache").rglob("origin")] == [str(other.root)]
