import json
import os
import shutil

import pytest
import yaml

from githarness.errors import UsageError
from githarness.hooks import managers
from tests.support.hooks import FRAMEWORK_CONFIG, FRAMEWORK_ENTRY, executable, snapshot, succeed
from tests.support.project import Project


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_a_configured_hooks_folder_is_left_alone_and_still_runs(project, commit, tmp_path, scope):
    folder = project.root / ".githooks" if scope == "--local" else tmp_path / "shared hooks"
    value = ".githooks" if scope == "--local" else str(folder)
    executable(folder / "pre-commit", '#!/bin/sh\necho "ran $0"\n')
    project.git("config", scope, "core.hooksPath", value)
    config = (project.root / ".git/config").read_bytes()
    before = snapshot(folder)
    succeed(project, "install")
    succeed(project, "install")
    assert snapshot(folder) == before

    project.git("config", scope, "core.hooksPath", value)
    executable(folder / "commit-msg", '#!/bin/sh\necho "message: $(cat "$1")"\n')
    result = commit()
    assert (result.returncode, result.reviews) == (0, 1), result.output
    assert f"ran {value}/pre-commit" in result.output and "message: Change" in result.output
    assert commit(Project(tmp_path / "other")).reviews == 0

    succeed(project, "uninstall")
    assert (project.root / ".git/config").read_bytes() == config
    assert not list((project.root / ".git").glob("githarness-*"))
    assert commit().reviews == 0


def test_forwarding_holds_in_linked_worktrees_and_after_a_move(project, commit, tmp_path):
    project.git("config", "core.hooksPath", ".githooks")
    succeed(project, "install")
    project.git("worktree", "add", "-q", str(tmp_path / "linked"))
    assert commit(Project(tmp_path / "linked")).reviews == 1
    assert commit(Project(project.root.rename(tmp_path / "moved"))).reviews == 1


def test_a_hooks_folder_that_links_to_tracked_files_is_left_alone(project, commit):
    executable(project.root / "hooks/pre-commit", "#!/bin/sh\necho theirs\n")
    shutil.rmtree(project.root / ".git/hooks")
    (project.root / ".git/hooks").symlink_to("../hooks")
    before = snapshot(project.root / "hooks")
    succeed(project, "install")
    result = commit()
    assert result.reviews == 1 and "theirs" in result.output
    assert snapshot(project.root / "hooks") == before


@pytest.mark.parametrize("order", ["framework first", "githarness first"])
def test_the_pre_commit_framework_runs_it_once(project, commit, order):
    project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG})
    executable(project.root / ".git/hooks/pre-commit", "#!/bin/sh\necho oldest\n")
    if order == "framework first":
        project.execute("pre-commit", "install")
    succeed(project, "install")
    assert project.execute("pre-commit", "install").returncode == 0
    result = commit()
    assert (result.returncode, result.reviews, result.output.count("oldest")) == (0, 1, 1), result.output
    assert (project.root / "theirs-ran").exists()
    succeed(project, "uninstall")
    result = commit()
    assert (result.reviews, result.output.count("oldest")) == (0, 1)


@pytest.fixture
def push(project, tmp_path):
    """Push a branch that is not checked out, and count the reviews. The remote's path needs quoting."""
    project.git("init", "-q", "--bare", str(tmp_path / "the (remote).git"))
    project.git("remote", "add", "origin", str(tmp_path / "the (remote).git"))

    def run():
        project.git("push", "-q", "--no-verify", "-u", "origin", "main")
        project.git("switch", "-qc", "side")
        project.commit({"side.py": "value = 0\n"})
        project.git("switch", "-q", "main")
        result = project.execute("git", "push", "origin", "side", env={"GITHARNESS_SKIP": "model,agents"})
        assert result.returncode == 0, result.stdout + result.stderr
        return (result.stdout + result.stderr).count("Built-in checks passed")

    return run


def test_a_wrapped_commit_hook_does_not_double_the_push_hook(project, commit, push):
    executable(project.root / ".git/hooks/pre-commit", "#!/bin/sh\n")
    succeed(project, "install")
    succeed(project, "install", "--pre-push")
    assert (commit().reviews, push()) == (1, 1)


@pytest.mark.skipif(not shutil.which("prek"), reason="needs prek")
@pytest.mark.parametrize("order", ["prek first", "githarness first"])
@pytest.mark.parametrize("entry", ["", FRAMEWORK_ENTRY], ids=["unlisted", "listed"])
def test_prek_runs_it_once(project, commit, push, order, entry):
    project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG + entry})
    set_up = ("prek", "install", "-t", "pre-commit", "-t", "pre-push")
    if order == "prek first":
        project.execute(*set_up)
    succeed(project, "init")
    succeed(project, "install", "--pre-push")
    assert project.execute(*set_up).returncode == 0
    project.git("add", "-A")
    project.commit()

    project.write({"README.md": "Unstaged.\n"})
    assert succeed(project, "doctor", "--offline").count("git ran it") == 2
    assert not (project.root / "theirs-ran").exists()
    assert (project.root / "README.md").read_text() == "Unstaged.\n"
    assert (commit().reviews, push()) == (1, 1)


def test_doctor_leaves_out_hooks_from_gits_configuration(project, commit):
    project.git("config", "hook.theirs.event", "pre-commit")
    project.git("config", "hook.theirs.command", "touch theirs-ran")
    succeed(project, "install")
    assert "git ran it" in succeed(project, "doctor", "--offline")
    assert not (project.root / "theirs-ran").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize(
    ("package", "set_up", "files"),
    [
        ("husky@9", ["husky"], {".husky/pre-commit": "touch theirs-ran\n"}),
        (
            "lefthook@2",
            ["lefthook", "install"],
            {"lefthook.yml": "# Ours.\npre-commit:\n  commands:\n    theirs:\n      run: touch theirs-ran\n"},
        ),
    ],
    ids=["husky", "lefthook"],
)
def test_real_hook_managers_run_it_once_after_their_reinstall(project, commit, push, package, set_up, files):
    project.commit(files | {"package.json": json.dumps({"private": True}), ".gitignore": "node_modules\n"})
    assert project.execute("npm", "install", "--no-save", "--ignore-scripts", package).returncode == 0
    manager = [f"{project.root}/node_modules/.bin/{set_up[0]}", *set_up[1:]]
    assert project.execute(*manager).returncode == 0
    succeed(project, "install")
    succeed(project, "install", "--pre-push")
    assert project.execute(*manager).returncode == 0
    assert '"' not in project.git("diff")  # lefthook mangles them on Windows
    assert str(project.root.parent) not in project.git("diff")

    project.stage({"README.md": "Staged.\n"})
    project.write({"README.md": "Unstaged.\n"})
    assert "git ran it" in succeed(project, "doctor", "--offline")
    assert not (project.root / "theirs-ran").exists()
    assert (project.root / "README.md").read_text() == "Unstaged.\n"

    result = commit()
    assert (result.returncode, result.reviews) == (0, 1), result.output
    assert (project.root / "theirs-ran").exists()
    assert push() == 1
    succeed(project, "uninstall")
    assert {name: (project.root / name).read_text() for name in files} == files
    assert commit().reviews == 0


@pytest.mark.parametrize("hook", ["pre-commit", "pre-push"])
def test_lefthooks_entry_stops_only_those_who_installed_githarness(project, tmp_path, hook):
    project.commit({"lefthook.yml": "pre-commit:\n"})
    succeed(project, "install", "--pre-push")
    run = yaml.safe_load((project.root / "lefthook.yml").read_text())[hook]["commands"]["githarness"]["run"]
    (programs := tmp_path / "programs").mkdir()
    for name in ("git", "sh"):
        os.symlink(shutil.which(name), programs / name)

    def lefthook():
        return project.execute("sh", "-c", run, env={"PATH": str(programs)})

    launcher = executable(project.root / ".git/githarness-launcher", "exit 3\n")
    assert lefthook().returncode == 3
    launcher.unlink()
    result = lefthook()
    assert result.returncode == 0 and "Not reviewed" in result.stderr
    executable(programs / "githarness", "#!/bin/sh\nexit 1\n")
    assert lefthook().returncode == 1


@pytest.mark.parametrize(
    "text",
    [
        FRAMEWORK_CONFIG,
        FRAMEWORK_CONFIG + "\n# Last.\nfail_fast: true\n",
        "\ufeff" + FRAMEWORK_CONFIG.replace("\n", "\r\n"),
        "---\nrepos:\n-   repo: meta\n    hooks: []\nci:\n    skip: []\n",
        "repos:\n- repo: meta\n  exclude: |\n    a|\n    b\n",
        "# Nothing yet.\n",
        "",
    ],
)
def test_a_yaml_entry_comes_and_goes_without_touching_the_rest(tmp_path, text):
    file = tmp_path / "config.yaml"
    file.write_bytes(text.encode())
    managers.add_yaml_block(file, {"repos": [{"repo": "local"}]}, "label")
    assert yaml.safe_load(file.read_bytes())["repos"][-1] == {"repo": "local"}
    assert managers.remove_yaml_block(file, "label")
    assert file.read_bytes() == text.encode()


@pytest.mark.parametrize(
    "text", ["repos: []\n", "repos:\n", "repos: [] # none\nfail_fast: true", "repos:\n- {}"]
)
def test_a_yaml_entry_fills_an_empty_or_unfinished_list(tmp_path, text):
    (file := tmp_path / "config.yaml").write_text(text)
    managers.add_yaml_block(file, {"repos": [{"repo": "local"}]}, "label")
    assert yaml.safe_load(file.read_text())["repos"][-1] == {"repo": "local"}


@pytest.mark.parametrize("text", ["repos: [{repo: meta}]\n", "{}\n", "repos: text\n", "- a\n", "a: [\n"])
def test_yaml_that_cannot_be_edited_is_left_alone(tmp_path, text):
    (file := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"config\.yaml"):
        managers.add_yaml_block(file, {"repos": [{"repo": "local"}]}, "label")
    assert file.read_text() == text
