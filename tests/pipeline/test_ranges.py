"""What a real `git push` has judged."""

import pytest

from tests.pipeline.pushing import BUG, BUGGY, FIXED, Pusher
from tests.support.credentials import github_token
from tests.support.project import Project

LEAK = {"deploy.py": f'TOKEN = "{github_token()}"\n'}


@pytest.fixture(autouse=True)
def bug(model):
    model.finds("mean.py", BUG, title="Divides by zero")


def test_a_new_branch_then_only_what_is_added_to_it(either, model):
    either.branch("topic", {"first.py": "first = 1\n"})
    assert either.passes().endswith("githarness draft")
    model.requests.clear()
    either.commit({"mean.py": BUGGY})
    output = either.stops()
    assert "Divides by zero" in output and "githarness draft" not in output
    assert "first = 1" not in model.all_text and "one ref only" not in output


@pytest.mark.parametrize(("kind", "hashing"), [("plain", "sha256"), ("framework", "sha1")])
def test_a_first_push_includes_the_root_commit(tmp_path, kind, hashing):
    project = Project(tmp_path / "new", f"--object-format={hashing}")
    project.commit({"mean.py": BUGGY})
    pusher = Pusher(project, kind, published=False)
    assert "Divides by zero" in pusher.stops()
    project.commit({"mean.py": FIXED})
    assert "githarness draft" not in pusher.passes()


def test_sha256_through_the_framework(tmp_path):
    project = Project(tmp_path / "new", "--object-format=sha256")
    pusher = Pusher(project, "framework")
    pusher.branch("topic", {"mean.py": BUGGY})
    assert "Divides by zero" in pusher.stops()


def test_a_force_push(either):
    either.branch("topic", {"mean.py": FIXED})
    either.publish()
    either.project.stage({"mean.py": BUGGY})
    either.git("commit", "--amend", "--no-verify", "--no-edit")
    assert "Divides by zero" in either.stops("-f", "origin", "topic")


@pytest.mark.parametrize("catch_up", [("rebase", "main"), ("merge", "--no-verify", "--no-edit", "main")])
def test_catching_up_with_main_brings_in_nothing_of_others(either, model, catch_up):
    either.branch("topic", {"mine.py": "mine = 1\n"})
    either.publish()
    either.git("switch", "main")
    either.publish({"mean.py": BUGGY, "quality-gates.json": "{}"} | LEAK)
    either.git("switch", "topic")
    either.git(*catch_up)
    either.commit({"more.py": "more = 2\n"})
    either.passes("-f", "origin", "topic")
    assert "more = 2" in model.all_text and BUG not in model.all_text


def test_what_a_merge_commit_itself_adds_is_judged(plain):
    for name in ("one", "two", "three"):
        plain.branch(name, {f"{name}.py": f"{name} = 1\n"})
        plain.publish()
    plain.git("switch", "-c", "all")
    plain.git("merge", "--no-commit", "one", "two")
    plain.commit({"mean.py": BUGGY})
    assert "Failed: 1 Critical · 1 file reviewed" in plain.stops()


def test_tags(either):
    either.git("tag", "-a", "-m", "Old", "v1")
    either.passes("origin", "v1")
    either.commit({"mean.py": BUGGY})
    either.git("tag", "-a", "-m", "New", "v2")
    assert "Divides by zero" in either.stops("origin", "v2")


@pytest.mark.parametrize("target", [":deploy.py", "^{tree}"])
def test_a_tag_of_a_file_or_a_tree_is_scanned(plain, target):
    plain.git("tag", "-a", "-m", "Harmless", "fine", "HEAD:README.md")
    plain.passes("origin", "fine")
    plain.git("tag", "-a", "-m", "Files", "files", plain.commit(LEAK) + target)
    assert "Credential added" in plain.stops("origin", "files")


def test_a_secret_in_a_message(plain):
    plain.git("tag", "-a", "-m", f"Released with {github_token()}", "v1")
    output = plain.stops("origin", "v1")
    assert "tag v1:1" in output and "Credential in a message" in output
    commit = plain.commit({"fine.py": "fine = 1\n"}, f"Deploy\n\nUse {github_token()}")
    output += plain.stops()
    assert f"commit {commit[:10]}:3" in output and github_token() not in output
    plain.publish()
    plain.commit({"more.py": "more = 1\n"})
    plain.passes()


def test_a_deletion(either, model):
    either.branch("topic", {"mean.py": BUGGY})
    either.publish()
    either.passes("origin", ":topic")
    assert not model.requests and "topic" not in either.git("ls-remote", "origin")


def test_a_bad_second_ref(either):
    either.branch("b", {"mean.py": BUGGY})
    either.branch("a", {"fine.py": "fine = 1\n"})
    assert "Failed: refs/heads/b" in either.stops("origin", "a", "b")


@pytest.mark.parametrize("setting", ["push.default=matching", "push.followTags=true"])
def test_the_framework_sees_the_refs_that_the_configuration_adds(project, setting):
    pusher = Pusher(project, "framework")
    pusher.git("branch", "other")
    pusher.git("push", "-q", "--no-verify", "-u", "origin", "main", "other")
    pusher.git("switch", "other")
    pusher.commit(LEAK)
    pusher.git("switch", "main")
    pusher.commit({"fine.py": "fine = 1\n"})
    pusher.git("tag", "-a", "-m", github_token(), "v1")
    pusher.git("config", *setting.split("="))
    assert "Credential" in pusher.stops("origin")


def test_tags_along_a_pushed_branch_are_not_judged_again(plain, model):
    for number in range(3):
        plain.commit({"version.py": f"version = {number}\n"})
        plain.git("tag", f"v{number}")
    plain.passes("--tags", "origin", "main")
    assert len(model.requests) == 1


def test_a_url_is_not_taken_to_have_what_origin_has(either, model):
    either.publish({"mean.py": BUGGY} | LEAK)
    either.branch("topic", {"mine.py": "mine = 1\n"})
    assert "Credential added" in either.stops(either.bare("public.git"), "main")
    either.passes(either.remote, "topic")
    assert "mine = 1" in model.all_text and BUG not in model.all_text


def test_a_secret_that_a_later_commit_removes(either, model):
    leaking = either.branch("topic", LEAK)
    either.commit({"deploy.py": "TOKEN = None\n"})
    output = either.stops()
    assert f"Commit {leaking[:10]}" in output and github_token() not in output
    assert "The model did not run" in output and not model.requests


def test_an_allow_comment_in_a_later_commit_counts(plain):
    plain.branch("topic", LEAK)
    plain.commit({"deploy.py": f'TOKEN = "{github_token()}"  # githarness:allow\n'})
    assert "Credential" not in plain.passes()
