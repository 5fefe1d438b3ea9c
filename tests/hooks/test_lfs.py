"""Git LFS cannot install its push hook where ours is, so ours uploads for it."""

from pathlib import Path

import pytest

from githarness.hooks import scripts
from tests.pipeline.pushing import Pusher
from tests.support.credentials import github_token
from tests.support.hooks import executable, succeed
from tests.support.programs import program


@pytest.fixture(autouse=True)
def lfs(project, monkeypatch):
    program("git-lfs")
    monkeypatch.setenv("GITHARNESS_SKIP", "model")
    project.git("lfs", "install", "--skip-repo")


def adopt_lfs(project):
    project.execute("git", "lfs", "track", "*.bin")
    project.git("add", ".gitattributes")
    project.commit({"data.bin": "content\n"})


def uploaded(pusher):
    return [path.read_text() for path in Path(pusher.remote).glob("lfs/objects/*/*/*")]


@pytest.mark.parametrize(
    "set_up", ["plain", "framework", "lfs first", "uninstalled", "commit hook in hooksPath"]
)
def test_the_content_arrives(project, set_up):
    if set_up == "lfs first":
        project.git("lfs", "install")
    pusher = Pusher(project, "framework" if set_up == "framework" else "plain")
    if set_up == "commit hook in hooksPath":
        succeed(project, "uninstall")
        project.git("config", "core.hooksPath", ".githooks")
    succeed(project, "install")
    adopt_lfs(project)
    assert "uploads the files in Git LFS" in succeed(project, "doctor", "--offline")
    if set_up == "uninstalled":
        succeed(project, "uninstall")
    pusher.passes()
    assert uploaded(pusher) == ["content\n"]


def test_the_content_arrives_from_a_store_outside_the_clone(project, tmp_path):
    pusher = Pusher(project, "plain")
    project.git("config", "lfs.storage", str(tmp_path / "store"))
    adopt_lfs(project)
    pusher.passes()
    assert uploaded(pusher) == ["content\n"]


def test_a_stopped_push_uploads_nothing_and_a_hook_that_is_off_still_does(project):
    pusher = Pusher(project, "plain")
    adopt_lfs(project)
    project.commit({"deploy.py": f'TOKEN = "{github_token()}"\n'})
    pusher.stops()
    assert not uploaded(pusher)
    pusher.passes(env={"GITHARNESS_HOOKS_PRE_PUSH": "false"})
    assert uploaded(pusher) == ["content\n"]


def test_doctor_sees_a_hook_that_does_not_upload(project):
    succeed(project, "install")
    executable(project.root / ".git/hooks/pre-push", "#!/bin/sh\n")
    adopt_lfs(project)
    result = project.run("doctor", "--offline")
    assert result.returncode == 1 and "pointers without their files" in " ".join(result.stdout.split())


def test_install_brings_the_first_releases_forwarder_up_to_date(project):
    project.git("config", "core.hooksPath", ".githooks")
    succeed(project, "install")
    older = scripts.hook_script("pre-push", forwards=True, reviews=False, older=True)
    executable(project.root / ".git/githarness-hooks/pre-push", older)
    adopt_lfs(project)
    assert project.run("doctor", "--offline").returncode == 1
    succeed(project, "install")
    assert "uploads the files in Git LFS" in succeed(project, "doctor", "--offline")
