import pytest

from githarness.hooks import environment as probe
from tests.support.hooks import FRAMEWORK_CONFIG, FRAMEWORK_ENTRY, executable, snapshot, succeed
from tests.support.model import Http


def broken(project, *arguments, **options):
    result = project.run("doctor", *arguments, **options)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("set_up", ["plain", "hooksPath", "framework", "framework entry"])
def test_proves_the_hook_without_spending_or_touching_anything(project, model, set_up):
    entry = FRAMEWORK_ENTRY if set_up == "framework entry" else ""
    project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG + entry})
    folder = ".githooks" if set_up == "hooksPath" else ".git/hooks"
    executable(project.root / folder / "pre-commit", "#!/bin/sh\ntouch formatted\n")
    if set_up == "hooksPath":
        project.git("config", "core.hooksPath", folder)
    if set_up.startswith("framework"):
        project.execute("pre-commit", "install")
    succeed(project, "install")
    project.stage({"README.md": "Staged.\n"})
    project.write({"README.md": "Unstaged.\n"})
    before = snapshot(project.root), (project.root / "README.md").stat().st_mtime_ns
    assert "git ran it" in succeed(project, "doctor", "--offline")
    assert (snapshot(project.root), (project.root / "README.md").stat().st_mtime_ns) == before
    assert not model.requests


def test_the_probe_variable_cannot_get_a_commit_through_unreviewed(project, commit, tmp_path):
    succeed(project, "install")
    (record := tmp_path / "probe").touch()
    result = commit(env={probe.PROBE_VARIABLE: str(record)})
    assert (result.reviews, result.returncode, record.read_text()) == (1, 1, "")


def test_names_each_reason_why_the_hook_does_not_fire(project):
    assert "githarness install" in broken(project)
    succeed(project, "install")
    assert "turns the review off" in broken(project, env={"GITHARNESS_HOOKS_PRE_COMMIT": "false"})
    (project.root / ".git/hooks/pre-commit").chmod(0o644)
    assert "did not reach githarness" in broken(project)
    project.git("config", "core.hooksPath", ".husky/_")
    assert ".husky/_/pre-commit does not run githarness" in broken(project)
    succeed(project, "install")
    said = succeed(project, "doctor")
    assert "only the built-in checks" in said and "`githarness init`" in said


def test_sends_one_request_and_reports_a_refused_key(project, model):
    succeed(project, "install")
    model.script["doctor"] = [{"ok": True}, Http(401, {"error": {"message": "No."}})]
    assert "answered" in succeed(project, "doctor")
    assert len(model.requests) == 1
    assert "GITHARNESS_API_KEY" in broken(project)


def test_a_chosen_provider_without_its_key_is_broken(project):
    succeed(project, "init", "--provider", "openai")
    assert "OPENAI_API_KEY" in broken(project, "--offline")


def test_reports_every_problem_at_once(project):
    project.commit({"githarness.toml": "[hook]\n", "quality-gates.json": "{"})
    output = broken(project)
    assert "Did you mean `hooks`?" in output and "quality-gates.json" in output and "3 problems" in output
    assert "inside a git working tree" in broken(project, cwd="..")
