"""A push is judged against what the remote has, whatever the clone remembers of it."""

import json

import pytest

from githarness.git.destination import Destination
from githarness.git.pushing import Update, for_pushing, outgoing
from githarness.git.remotes import Remote
from githarness.pipeline.job import Job
from githarness.pipeline.push import judge_push
from githarness.pipeline.verdict import hook_exit_code
from tests.pipeline.pushing import BUG, BUGGY, Pusher
from tests.support.credentials import github_token
from tests.support.gates import script
from tests.support.hooks import succeed
from tests.support.project import Project

LEAK = {"deploy.py": f'TOKEN = "{github_token()}"\n'}
NOT_BROKEN = {"id": "unit", "run": script("import os; assert not os.path.exists('broken.py')")}
NEEDS_README = {"id": "unit", "run": script("open('README.md')")}


@pytest.mark.parametrize("kind", ["plain", "framework"])
def test_a_new_url_has_nothing_of_the_old_one(project, model, kind):
    pusher = Pusher(project, kind)
    succeed(project, "install", "--pre-push")
    pusher.publish(LEAK)
    pusher.git("remote", "set-url", "origin", pusher.bare("public.git"))
    assert pusher.stops().count("Credential added") == 1


def test_the_hook_beside_the_frameworks_entry_judges_once(project, model):
    pusher = Pusher(project, "framework")
    succeed(project, "install")
    assert "even stale ones" in succeed(project, "doctor", "--offline")
    succeed(project, "install", "--pre-push")
    assert "even stale ones" not in succeed(project, "doctor", "--offline")
    pusher.commit({"fine.py": "fine = 1\n"})
    assert pusher.passes().count("1 file reviewed") == 1


def test_a_second_push_url(plain):
    plain.publish(LEAK)
    for url in (plain.remote, public := plain.bare("public.git")):
        plain.git("remote", "set-url", "--add", "--push", "origin", url)
    assert "Credential added" in plain.stops()
    assert not plain.git("ls-remote", public)


def test_a_branch_that_was_deleted_on_the_remote(plain):
    plain.branch("topic", LEAK)
    plain.publish()
    plain.git("-C", plain.remote, "branch", "-D", "topic")
    assert "Credential added" in plain.stops()


def test_a_remote_that_cannot_be_asked_has_only_what_git_says(plain):
    plain.branch("old", LEAK)
    plain.publish()
    plain.git("config", "remote.origin.uploadpack", "false")
    plain.commit({"fine.py": "fine = 1\n"})
    assert "did not say what it has" in plain.passes("origin", "old")
    result = plain.project.execute("git", "push", "origin", "old:new")
    assert result.returncode and "Credential added" in result.stdout


def test_the_policy_is_the_one_that_the_remote_has_now(plain, tmp_path):
    plain.git("clone", "-q", plain.remote, str(tmp_path / "colleague"))
    colleague = Project(tmp_path / "colleague")
    colleague.commit({"quality-gates.json": json.dumps({"gates": [NOT_BROKEN]})})
    colleague.git("push", "-q")
    fetched = plain.git("rev-parse", "origin/main")
    plain.branch("topic", {"broken.py": ""})
    assert "1 gate failed" in plain.stops()
    assert plain.git("rev-parse", "origin/main") == fetched


@pytest.mark.parametrize("ref", ["main", "refs/heads/copy", "refs/tags/v1"])
def test_a_ref_moved_to_published_commits_gets_its_gates(plain, model, ref):
    plain.set_policy(gates=[NOT_BROKEN | {"paths": ["*.py"]}])
    plain.branch("topic", {"broken.py": ""})
    plain.publish()
    assert "1 gate failed" in plain.stops("origin", f"topic:{ref}")


def test_a_ref_moved_back_gets_its_gates(plain):
    plain.set_policy(gates=[NOT_BROKEN | {"paths": ["*.py"]}])
    plain.publish({"broken.py": ""})
    plain.publish({"broken.py": None})
    assert "1 gate failed" in plain.stops("-f", "origin", "main^:main")


def test_an_old_release_is_held_to_the_gates_that_it_had(plain):
    plain.publish({"broken.py": ""})
    plain.git("tag", "v1")
    plain.commit({"broken.py": None})
    plain.set_policy(gates=[NOT_BROKEN])
    plain.passes("origin", "v1")


@pytest.mark.parametrize("theirs", ["refs/heads/develop", "refs/tags/v1"])
@pytest.mark.parametrize("mine", ["main", "topic"])
def test_what_the_remote_has_under_any_ref_is_not_the_pushers(plain, model, theirs, mine):
    plain.branch("theirs", {"mean.py": BUGGY, "githarness.toml": ""} | LEAK)
    plain.git("push", "-q", "--no-verify", plain.remote, f"HEAD:{theirs}")
    plain.branch("mine", {"mine.py": "mine = 1\n"})
    plain.git("merge", "--no-verify", "--no-edit", "theirs")
    assert "1 file reviewed" in plain.passes("origin", f"HEAD:refs/heads/{mine}")
    assert BUG not in model.all_text


def test_an_unrelated_history_gets_mains_gates_only_on_main(plain, model):
    plain.set_policy(gates=[NEEDS_README], localOnly=["billing/"])
    plain.git("switch", "-q", "--orphan", "gh-pages")
    for page in ("index.html", "about.html"):
        plain.commit({page: "<p>Hello\n", f"billing/{page}": "<p>Private\n"})
        assert "gate" not in plain.passes()
    assert "Hello" in model.all_text and "Private" not in model.all_text
    assert "1 gate failed" in plain.stops("-f", "origin", "gh-pages:main")


def test_the_reviewer_is_told_the_pushed_branch(plain, model):
    plain.branch("local-name", {"fine.py": "fine = 1\n"})
    plain.passes("origin", "HEAD:refs/heads/fix-rounding")
    assert "Branch: fix-rounding" in model.all_text and "local-name" not in model.all_text


def test_a_crash_on_a_file_that_the_last_commit_lacks_stops_the_push(plain, monkeypatch):
    def crash_on_dump(push, blobs):
        if any(blob.path == "dump.sql" for blob in blobs):
            raise MemoryError
        return []

    plain.commit({"dump.sql": "SELECT 1;\n"})
    plain.commit({"dump.sql": None})
    monkeypatch.setattr("githarness.pipeline.checks.check_pushed_secrets", crash_on_dump)
    remote = Remote.named(for_pushing(plain.project.repository), "origin")
    (push,) = outgoing(Destination(remote), [Update("HEAD", "refs/heads/main", None)])
    report = judge_push([push], [Job.of(push.change)], {"model"}, lambda *_: None)
    assert [(file.path, file.state) for file in report.files] == [("dump.sql", "failed")]
    assert hook_exit_code(report, require_model=False) == 3
