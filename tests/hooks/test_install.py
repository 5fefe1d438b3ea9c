import os
import shutil
import sys
from pathlib import Path

import pytest

from githarness.hooks import install as installation
from githarness.hooks import scripts
from tests.support.hooks import executable, snapshot, succeed
from tests.support.project import Project


@pytest.fixture
def hook(project):
    return project.root / ".git/hooks/pre-commit"


@pytest.fixture
def gui_path(tmp_path):
    """A PATH with git and the basic tools, and no githarness."""
    (folder := tmp_path / "bin").mkdir()
    for tool in ("git", "sh", "dirname", "cat"):
        (folder / tool).symlink_to(shutil.which(tool))
    return {"PATH": str(folder)}


@pytest.mark.fresh
def test_fires_without_githarness_on_path_and_imports_nothing_from_the_repository(project, commit, gui_path):
    trap = "raise SystemExit('imported from the repository')\n"
    project.commit({"git/__init__.py": trap, "githarness/__init__.py": trap, "click.py": trap})
    succeed(project, "install")
    result = commit(env=gui_path | {"PYTHONPATH": "."})
    assert (result.returncode, result.reviews) == (0, 1), result.output


@pytest.mark.fresh
def test_stops_the_commit_and_says_why_when_githarness_is_gone(project, commit, gui_path):
    succeed(project, "install")
    launcher = scripts.launcher(project.repository)
    launcher.write_text(launcher.read_text().replace(sys.executable, "/gone/python"))
    result = commit(env=gui_path)
    assert result.returncode != 0
    assert "NOT REVIEWED" in result.output and "githarness install" in result.output
    assert commit().reviews >= 1  # found on PATH instead


@pytest.mark.parametrize(
    "script",
    [
        '#!/bin/sh\n. "$(dirname "$0")/helper"\necho "$word $(basename "$0")"\n',
        'echo "hello $(basename "$0")"\n',
        f"#!{sys.executable}\nimport pathlib\nme = pathlib.Path(__file__).resolve()\n"
        "assert (me.parents[2] / 'README.md').exists()\n"
        "print((me.parent / 'helper').read_text()[5:].strip(), me.name)\n",
    ],
    ids=["sh", "no-shebang", "python"],
)
def test_an_existing_hook_keeps_its_name_and_neighbours(project, commit, hook, script):
    executable(hook, script)
    succeed(project, "install")
    hook.with_name("helper").write_text("word=hello\n")
    result = commit()
    assert (result.returncode, result.reviews) == (0, 1), result.output
    assert result.output.count("hello pre-commit\n") == 1


def test_a_relative_link_keeps_working_and_its_target_is_untouched(project, commit, hook):
    target = executable(project.root / "scripts/check", "#!/bin/sh\necho linked\n")
    hook.symlink_to("../../scripts/check")
    succeed(project, "install")
    assert "linked" in commit().output
    succeed(project, "uninstall")
    assert (os.readlink(hook), target.read_text()) == ("../../scripts/check", "#!/bin/sh\necho linked\n")


def test_arguments_input_and_exit_code_pass_through(project, hook):
    pre_push = executable(hook.with_name("pre-push"), '#!/bin/sh\necho "$# $2"; cat; exit 7\n')
    installation.install(project.repository, "pre-push")
    result = project.execute(str(pre_push), "origin", "a b", stdin="refs\n")
    assert (result.returncode, result.stdout) == (7, "2 a b\nrefs\n")


def test_a_disabled_hook_stays_disabled(project, commit, hook):
    hook.write_text("#!/bin/sh\nexit 1\n")
    succeed(project, "install")
    assert commit().returncode == 0


@pytest.mark.parametrize("existing", [None, "#!/bin/sh\n# caf\xe9\r\ntrue"])
def test_both_commands_are_idempotent_and_uninstall_restores_everything(project, hook, existing):
    if existing:
        executable(hook, existing)
    before = snapshot(project.root)
    succeed(project, "install")
    installed = snapshot(project.root)
    succeed(project, "install")
    assert snapshot(project.root) == installed
    project.execute(str(hook), env={"GITHARNESS_HOOKS_PRE_COMMIT": "false"})
    succeed(project, "uninstall")
    assert "No githarness hook" in succeed(project, "uninstall")
    assert snapshot(project.root) == before


def test_no_version_of_a_hook_is_lost(project, hook):
    executable(hook, "#!/bin/sh\necho first\n")
    succeed(project, "install")
    executable(hook, "#!/bin/sh\necho second\n")
    succeed(project, "install")
    executable(hook, hook.read_text() + "echo third\n")
    succeed(project, "uninstall")
    assert hook.read_text() == "#!/bin/sh\necho second\n"
    saved = "".join(path.read_text() for path in hook.parent.glob("*.saved-*"))
    assert "echo first" in saved and "echo third" in saved


def test_uninstall_leaves_a_hook_that_replaced_ours(project, hook):
    executable(hook, "#!/bin/sh\necho first\n")
    succeed(project, "install")
    executable(hook, "#!/bin/sh\necho second\n")
    output = succeed(project, "uninstall")
    assert "second" in hook.read_text()
    assert "first" in Path(output.rpartition(" stays in ")[2].strip().removesuffix(".")).read_text()


def test_a_hook_that_already_calls_githarness_is_left_alone(project, commit, hook):
    executable(hook, "#!/bin/sh\ngitharness hook pre-commit\n")
    succeed(project, "install")
    assert commit().reviews == 1


def test_installing_from_a_linked_worktree_covers_them_all(project, commit, tmp_path):
    project.git("worktree", "add", "-q", "--detach", str(tmp_path / "linked tree"))
    linked = Project(tmp_path / "linked tree")
    succeed(linked, "install")
    assert (commit(linked).reviews, commit().reviews) == (1, 1)
