"""Following what a command says leads somewhere."""

import re
import shlex

from tests.support.terminal import at_terminal

POLICY = "quality-gates.json"


def test_approve_finds_the_edit_that_commit_all_was_stopped_for(project):
    project.commit({POLICY: "{}"})
    project.run("install")
    project.write({POLICY: '{"ignore": ["vendor/"]}'})
    assert project.execute("git", "commit", "-am", "Ignore").returncode == 1
    assert "Nothing needs approval" in at_terminal(project, "approve", "--staged")[1]
    assert "Approved" in at_terminal(project, "approve", typed="y\n")[1]
    assert project.execute("git", "commit", "-am", "Ignore").returncode == 0


def test_init_lists_the_approval_only_when_its_commit_needs_one(project):
    assert "  githarness approve\n" not in project.run("init").stdout
    project.git("add", ".")
    project.git("commit", "-m", "Set up")
    assert "  githarness approve\n  git commit" in project.run("init", "--github").stdout


def test_a_finding_comes_with_the_command_that_dismisses_it(project, model):
    model.finds("a.py", "x = 1 / 0")
    project.stage({"a.py": "x = 1 / 0\n"})
    command = re.search(r"githarness (dismiss .*)", project.run("hook", "pre-commit").stdout)[1]
    assert project.run(*shlex.split(command)).returncode == 0
    assert "githarness dismiss" not in project.run("review").stdout
    assert project.report()["findings"] == []


def test_a_review_of_nothing_says_how_to_name_a_change(project):
    project.write({"README.md": "Edited.\n"})
    assert "--worktree" in project.run("review").stdout
    assert "--worktree" not in project.run("review", "HEAD..HEAD").stdout


def test_a_mistyped_command_gets_a_suggestion(project):
    result = project.run("reveiw")
    assert (result.returncode, "Did you mean 'review'?" in result.stderr) == (2, True)
