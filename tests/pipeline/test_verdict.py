"""What stops a push, and what a push leaves alone."""

import os
import re

import pytest

from tests.pipeline.pushing import BUG, BUGGY, FIXED
from tests.support.credentials import github_token
from tests.support.gates import script
from tests.support.hooks import snapshot
from tests.support.model import Http
from tests.support.terminal import at_terminal

GATE = {"id": "mean", "run": script("import mean; assert mean.mean(4, 2) == 2")}


def on_disk(pusher):
    files = {
        path: each for path, each in snapshot(pusher.project.root).items() if not re.match(r"\.git\b", path)
    }
    # pre-commit itself rewrites the index file while it sets unstaged edits aside.
    index = (pusher.project.root / ".git/index").read_bytes() if pusher.kind == "plain" else None
    return files, index, pusher.git("ls-files", "--stage"), pusher.git("for-each-ref", "refs/heads")


def test_a_bug_fixed_only_on_disk(either, model):
    model.finds("mean.py", BUG)
    either.branch("topic", {"mean.py": BUGGY})
    either.project.stage({"mean.py": FIXED})
    before = on_disk(either)
    assert "Defect in mean.py" in either.stops()
    assert on_disk(either) == before


def test_a_tree_broken_only_on_disk(either):
    either.set_policy(gates=[GATE])
    either.branch("topic", {"mean.py": FIXED})
    either.project.stage({"mean.py": BUGGY})
    either.project.write({"mean.py": "broken(", "untracked.txt": "Mine.\n"})
    before = on_disk(either)
    assert "1 gate passed" in either.passes()
    assert on_disk(either) == before


def test_a_failed_gate_costs_nothing_and_can_be_skipped(either, model):
    either.git("branch", "older")
    either.set_policy(gates=[GATE])
    either.branch("topic", {"mean.py": BUGGY}, start="older")  # the policy is main's, not the branch's
    either.project.write({"mean.py": FIXED})
    output = either.stops()
    assert "1 gate failed" in output and "The model did not run" in output and "--agent scaffolder" in output
    output = either.passes(env={"GITHARNESS_SKIP": "gates,model"})
    assert "The gates did not run" in output and "not reviewed by a model" in output
    assert not model.requests


def test_a_protected_change_waits_for_approval_and_never_prompts(either, model):
    either.set_policy(protectedPaths=["deploy/**"])
    either.branch("topic", {"deploy/run.sh": "echo one\n"})
    assert "`githarness approve`" in either.stops(stdin="y\n")
    assert not model.requests
    assert at_terminal(either.project, "approve", typed="y\n")[0] == 0
    either.passes()


def test_approval_at_the_commit_carries_to_the_push(plain):
    plain.set_policy(protectedPaths=["deploy/**"])
    for text in ("echo one\n", "echo two\n"):
        plain.project.stage({"deploy/run.sh": text})
        assert at_terminal(plain.project, "approve", typed="y\n")[0] == 0
        plain.git("commit", "-m", "Deploy")
    plain.passes()


def test_the_command_that_is_shown_approves_another_branch(plain):
    plain.set_policy(protectedPaths=["deploy/**"])
    plain.branch("topic", {"deploy/run.sh": "echo one\n"})
    plain.git("switch", "main")
    named = re.search(r"githarness approve (\S+)`", plain.stops("origin", "topic"))[1]
    assert at_terminal(plain.project, "approve", named, typed="y\n")[0] == 0
    assert plain.passes("origin", "topic").endswith("githarness draft topic")


def test_the_threshold_is_the_default_branchs(plain, model):
    model.finds("mean.py", BUG, severity="major")
    plain.branch("lenient", {"mean.py": BUGGY})
    assert "1 Major, not blocking" in plain.passes()
    plain.git("switch", "main")
    plain.set_policy(review={"blockOn": {"push": "major"}})
    plain.branch("later", {"mean.py": BUGGY + "# Again.\n"}, start="main^")
    assert "Failed: 1 Major" in plain.stops()


@pytest.mark.parametrize("required", [False, True])
def test_a_model_that_is_down(plain, model, required):
    model.script["critique"] = Http(401, {"error": {"message": "No."}})
    plain.set_policy(review={"requireModel": required})
    plain.commit({"mean.py": FIXED})
    output = plain.stops() if required else plain.passes()
    assert "not reviewed" in output and ("The push goes ahead" in output) != required


def test_a_file_reviewed_at_its_commit_is_not_critiqued_again(plain, model):
    model.finds("mean.py", BUG, severity="major")
    for files in ({"mean.py": BUGGY}, {"other.py": "other = 1\n"}):
        plain.project.stage(files)
        plain.git("commit", "-m", "Change")
    model.requests.clear()
    output = plain.passes()
    assert "Defect in mean.py" in output and "2 files reviewed" in output and not model.requests


def test_agents_that_fail_do_not_change_the_verdict(plain, model):
    class Refusing(dict):
        def __missing__(self, stage):
            return Http(400, {"error": {"message": "No."}})

    model.script = Refusing(model.script)
    model.finds("README.md", "A fine project.", severity="major")
    plain.commit({"README.md": "A fine project.\n"})
    assert "1 Major" in plain.passes(env={"GITHARNESS_SKIP": ""})
    assert plain.project.run("findings", "--wait").returncode == 0
    assert {request.stage for request in model.requests} == {"critique", "reflection"}
    plain.commit({"mean.py": FIXED})
    assert "No findings" in plain.passes(env={"GITHARNESS_SKIP": ""})
    assert plain.project.run("findings", "--wait").returncode == 0
    assert {request.stage for request in model.requests} - {"critique", "reflection"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_does_not_let_a_push_through(plain, project, tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    (mktemp := tmp_path / "mktemp").write_text(f"#!/bin/sh\necho '{tmp_path / 'full'}'\n")
    mktemp.chmod(0o755)
    project.commit({"a.py": f"x = '{github_token()}'\n"})
    result = project.execute(
        "git", "push", "origin", "main", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    )
    assert (result.returncode, "secret" in result.stdout + result.stderr) == (1, True)
