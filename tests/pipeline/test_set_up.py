from pathlib import Path

import pytest
import yaml

from tests.pipeline.pushing import PIPELINE, Pusher
from tests.support.hooks import FRAMEWORK_CONFIG, executable, snapshot, succeed


@pytest.mark.parametrize("set_up", ["plain", "hooksPath", "framework"])
def test_an_existing_hook_gets_its_input_and_comes_back(project, model, tmp_path, set_up):
    folder = project.root / (".githooks" if set_up == "hooksPath" else ".git/hooks")
    told = tmp_path / "told"
    executable(folder / "pre-push", f'#!/bin/sh\n{{ echo "$1"; cat; }} >"{told}"\n')
    if set_up == "hooksPath":
        project.git("config", "core.hooksPath", folder.name)
    if set_up == "framework":
        project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG})
        project.execute("pre-commit", "install", "-t", "pre-push")
    before = snapshot(folder)
    pusher = Pusher(project, "plain")
    assert "pre-push: git ran it" in succeed(project, "doctor", "--offline")
    assert not told.exists() and not (project.root / "theirs-ran").exists()
    head = pusher.commit({"fine.py": "fine = 1\n"})
    assert "1 file reviewed" in pusher.passes("origin", "main")
    assert told.read_text().startswith(f"origin\nrefs/heads/main {head} refs/heads/main ")
    succeed(project, "uninstall")
    assert snapshot(folder) == before
    assert [path.name for path in (project.root / ".git").glob("*githarness*")] == ["githarness"]


def test_doctor_proves_the_hook_and_touches_nothing(either, model):
    project = either.project
    succeed(project, "install")
    project.write({"README.md": "Unstaged.\n"})
    before = snapshot(project.root)
    assert "pre-push: git ran it" in succeed(project, "doctor", "--offline")
    assert snapshot(project.root) == before and not model.requests
    (project.root / ".git/hooks/pre-push").chmod(0o644)
    result = project.run("doctor", "--offline")
    assert result.returncode == 1 and "githarness install --pre-push" in result.stdout


def test_init_and_doctor_mention_it_and_an_entry_without_its_hook_is_broken(project):
    assert "install --pre-push" in succeed(project, "init")
    assert "Pushes are not judged" in succeed(project, "doctor", "--offline")
    project.commit({".pre-commit-config.yaml": PIPELINE})
    assert "pre-push does not run githarness" in project.run("doctor", "--offline").stdout


def test_the_published_entry_is_the_one_that_is_tested():
    published = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes())[1]
    tested = yaml.safe_load(PIPELINE)["repos"][0]["hooks"][0]
    assert (tested | {"language": "python"}).items() <= published.items()
