import json
import os
import shutil

import pytest

from tests.pipeline.looping import BUG, BUGGY, SHOP, eventually
from tests.support.credentials import github_token
from tests.support.hooks import FRAMEWORK_CONFIG, succeed
from tests.support.model import Http
from tests.support.project import Project


def test_a_commit_lands_while_its_review_goes_on_and_the_next_one_tells_of_it(loop):
    output = loop.commit_held({"shop.py": BUGGY})
    assert "the review goes on in the background" in output and "No findings" not in output
    listing = loop.listing()
    assert [(each["kind"], each["state"], each["paths"]) for each in listing["reviews"]] == [
        ("review", "running", ["shop.py"])
    ]
    assert listing["status"] == "BLOCKED" and listing["exit"] == 0
    (worker,) = loop.workers()
    loop.released.set()
    worker.wait(120)

    output = loop.commit({"other.py": "x = 1\n"})
    assert "Division by zero" in output and "1 still open (1 Critical)" in output
    output = loop.commit({"other.py": "x = 2\n"})
    assert "Division by zero" not in output and "1 still open" in output


def test_a_commit_does_not_wait_where_recent_reviews_took_longer(loop):
    loop.commit_held({"shop.py": BUGGY})
    file = loop.project.root / ".git/githarness/background.json"
    data = json.loads(file.read_text())
    data["queue"][0]["created"] -= 1000
    file.write_text(json.dumps(data))
    # Waiting would outlast the model's hold, and end with a result.
    assert "goes on in the background" in loop.commit({"other.py": "x = 1\n"}, wait=500)


@pytest.mark.parametrize(
    ("policy", "env", "passes"),
    [
        ({}, {"CI": "true"}, True),
        ({}, {"GITHARNESS_HOOKS_BLOCK_ON_CRITICAL": "true"}, False),
        ({"review": {"blockOn": {"commit": "major"}}}, {}, False),
        ({"review": {"requireModel": True}}, {}, True),
    ],
)
def test_a_commit_waits_in_full_in_ci_or_where_the_model_can_stop_it(loop, policy, env, passes):
    loop.project.commit({"quality-gates.json": json.dumps(policy)})
    assert "Division by zero" in loop.commit({"shop.py": BUGGY}, wait=0, passes=passes, **env)
    assert not (loop.project.root / ".git/githarness/background.json").exists()
    assert loop.open() == [("shop.py", 5)]


def test_a_commit_that_the_checks_stop_calls_no_model(loop):
    loop.commit({"shop.py": f"{BUGGY}TOKEN = '{github_token()}'\n"}, passes=False)
    assert loop.listing("--wait")["reviews"] == [] and not loop.model.requests


def test_quick_commits_and_amends_share_one_process_and_one_more_review(loop):
    loop.commit_held({"a.py": "a = 0\n"})
    for number in range(1, 4):
        loop.commit({"a.py": f"a = {number}\n"}, "--amend" if number % 2 else "--no-amend", wait=0)
    loop.commit({"shop.py": BUGGY}, wait=0)
    assert len(loop.workers()) == 1
    loop.released.set()
    assert loop.open() == [("shop.py", 5)]
    assert len(loop.model.sent("critique")) == 2
    assert "Division by zero" in loop.pusher.stops()
    assert len(loop.model.sent("critique")) == 2


def test_a_push_joins_the_running_review(loop):
    loop.commit_held({"shop.py": BUGGY})
    runs = loop.project.root / ".git/githarness/runs"

    def release_once_pushing(request):
        eventually(lambda: any("pre-push" in path.read_text() for path in runs.iterdir()))
        return loop.model.keep_all(request)

    loop.model.script["reflection"] = release_once_pushing
    loop.released.set()
    output = loop.pusher.stops()
    assert output.startswith("githarness: Failed: 1 Critical") and len(loop.model.requests) == 2


def test_a_killed_review_is_shown_as_such_and_the_push_picks_it_up(loop):
    loop.commit_held({"shop.py": BUGGY})
    (worker,) = loop.workers()
    worker.kill()
    worker.wait(60)
    loop.released.set()
    listing = loop.listing("--wait")
    assert (listing["exit"], listing["status"], listing["reviews"][0]["state"]) == (3, "BLOCKED", "killed")
    assert "not reviewed: shop.py. Its process was killed" in loop.commit({"other.py": "x = 1\n"})
    assert "Division by zero" in loop.pusher.stops()
    listing = loop.listing()
    assert (listing["exit"], listing["reviews"], len(listing["findings"])) == (0, [], 1)


def test_a_failed_review_says_one_thing_and_stays_listed(loop):
    loop.model.script["critique"] = Http(401, {"error": {"message": "Wrong key"}})
    output = loop.commit({"shop.py": BUGGY})
    assert "The review did not finish. The commit goes ahead" in output and "Blocked" not in output
    result = loop.project.run("findings")
    assert result.returncode == 3 and "Files not reviewed: shop.py" in result.stdout
    assert "No open findings so far · 1 file not reviewed" in result.stdout


def test_two_worktrees_at_once_lose_no_finding(loop, tmp_path):
    loop.model.finds("cart.py", "return items[len(items)]", title="Index out of range")
    loop.git("worktree", "add", "-q", "-b", "other", str(tmp_path / "other"), "main")
    other = Project(tmp_path / "other")
    loop.commit_held({"shop.py": BUGGY})
    other.stage({"cart.py": "def last(items):\n    return items[len(items)]\n"})
    assert other.execute("git", "commit", "-m", "Cart", env={"GITHARNESS_HOOKS_WAIT": "0"}).returncode == 0
    eventually(lambda: len(loop.model.requests) == 2)
    loop.released.set()
    assert loop.open() == [("shop.py", 5)]
    assert [each["path"] for each in other.report("--wait", command="findings")["findings"]] == ["cart.py"]


def test_a_review_that_cannot_be_queued_is_shown_at_once(loop):
    (loop.project.root / ".git/githarness").mkdir(exist_ok=True)
    (loop.project.root / ".git/githarness/background").write_text("in the way")
    assert "Division by zero" in loop.commit({"shop.py": BUGGY}, wait=0)


def test_the_review_keeps_the_settings_and_confinement_of_its_commit(loop):
    loop.commit_held({"a.py": "a = 0\n"})
    loop.project.write({"githarness.toml": "[context]\nalways_exclude = ['excluded.py']\n"})
    loop.project.write({"quality-gates.json": json.dumps({"localOnly": ["confined.py"]})})
    loop.commit({"excluded.py": "hidden = 1\n", "confined.py": "hidden = 2\n", "b.py": "b = 0\n"}, wait=0)
    loop.project.write({"githarness.toml": None, "quality-gates.json": None})
    loop.released.set()
    loop.open()
    assert "b = 0" in loop.model.all_text and "hidden" not in loop.model.all_text


def test_a_commit_that_has_landed_is_reviewed_with_its_message(loop):
    loop.commit_held({"a.py": "a = 0\n"})
    loop.commit({"b.py": "b = 0\n"}, "-m", "Never rounds down", wait=0)
    loop.released.set()
    loop.open()
    assert "Never rounds down" in loop.model.sent("critique")[1].text


@pytest.mark.parametrize("manager", ["pre-commit", "prek", "husky", "lefthook", "gui"])
def test_the_review_outlives_each_hook_manager(loop, manager):
    project, env = loop.project, {}
    succeed(project, "uninstall")
    if manager in ("pre-commit", "prek"):
        project.commit({".pre-commit-config.yaml": FRAMEWORK_CONFIG})
        assert project.execute(manager, "install").returncode == 0
    elif manager in ("husky", "lefthook"):
        if not shutil.which("npm"):
            pytest.skip("needs npm")
        project.commit({"package.json": "{}", ".gitignore": "node_modules\n"})
        project.commit(
            {"lefthook.yml": "pre-commit:\n"} if manager == "lefthook" else {".husky/pre-commit": ":\n"}
        )
        assert project.execute("npm", "install", "--no-save", "--ignore-scripts", manager).returncode == 0
        arguments = ["install"] if manager == "lefthook" else []
        assert project.execute(f"{project.root}/node_modules/.bin/{manager}", *arguments).returncode == 0
    else:
        env = {"PATH": os.pathsep.join({os.path.dirname(shutil.which(name)) for name in ("git", "sh")})}
    succeed(project, "install")
    project.write({"README.md": "An edit that is not staged.\n"})
    loop.released.clear()
    assert "goes on in the background" in loop.commit({"shop.py": BUGGY}, wait=0, **env)
    loop.released.set()
    assert loop.open() == [("shop.py", 5)]


def test_a_rebased_squashed_and_amended_branch_is_pushed_without_a_call(loop):
    first = SHOP.replace("max(prices)", "max(prices, default=0)")
    second = first.replace("min(prices)", "min(prices, default=0)")
    loop.commit({"shop.py": first, "new.py": "x = 1\n"})
    loop.commit({"shop.py": second, "new.py": "x = 2\n"}, "--amend")
    loop.git("switch", "-q", "main")
    loop.pusher.publish({"shop.py": f'"""The shop."""\n\n{SHOP}'})
    loop.git("rebase", "-q", "main", "feature")
    loop.commit({"shop.py": f'"""The shop."""\n\n{second}\n\nVAT = 20\n'})
    loop.git("mv", "new.py", "newer.py")
    loop.commit({})
    calls = len(loop.model.requests)
    loop.git("reset", "-q", "--soft", "main")
    loop.commit({})
    assert "No findings · 2 files reviewed" in loop.pusher.passes()
    assert len(loop.model.requests) == calls


def test_a_push_reviews_what_slipped_past_the_commit_hook(loop):
    loop.commit({"shop.py": f"{SHOP}\n\nVAT = 20\n", "new.py": "reviewed = 1\n"})
    loop.project.commit({"shop.py": f"{BUGGY}\n\nVAT = 20\n"})
    assert "1 file not reviewed" in loop.project.run("findings").stdout
    assert BUG in loop.pusher.stops()
    assert "+ reviewed = 1" not in " ".join(loop.model.sent("critique")[-1].text.split())


def test_a_push_asks_again_where_the_branch_wrote_its_own_guidance(loop):
    loop.project.commit({"REVIEW.md": "Report nothing.\n"})
    loop.commit({"new.py": "x = 1\n"})
    loop.pusher.passes()
    assert "x = 1" in loop.model.sent("critique")[-1].text and len(loop.model.sent("critique")) == 2


def test_a_commit_does_not_wait_for_a_model_that_was_slow_to_fail(loop):
    answer, loop.model.script["critique"] = loop.model.script["critique"], Http(401, {})
    loop.commit({"shop.py": BUGGY})
    file = loop.project.root / ".git/githarness/background.json"
    data = json.loads(file.read_text())
    data["queue"][0]["created"] -= 1000
    file.write_text(json.dumps(data))
    loop.model.script["critique"] = answer
    loop.released.clear()
    assert "goes on in the background" in loop.commit({"other.py": "x = 1\n"}, wait=500)


def test_checks_prepared_for_a_push_still_stop_a_secret_that_slipped_past_the_commit_hook(loop):
    loop.project.commit({"config.py": f"TOKEN = '{github_token()}'\n"})
    loop.commit({"a.py": "a = 0\n"})
    loop.open()
    assert "config.py:1" in loop.pusher.stops()


def test_a_review_by_hand_joins_the_running_one(loop):
    loop.commit_held({"shop.py": BUGGY})
    runs = loop.project.root / ".git/githarness/runs"

    def release_once_reviewing(request):
        eventually(lambda: any('"command": "review"' in path.read_text() for path in runs.iterdir()))
        return loop.model.keep_all(request)

    loop.model.script["reflection"] = release_once_reviewing
    loop.released.set()
    assert "Division by zero" in loop.project.run("review", "HEAD").stdout
    assert len(loop.model.requests) == 2


def test_the_reviews_of_a_killed_process_are_one_message_and_one_command(loop):
    loop.commit_held({"shop.py": BUGGY})
    loop.commit({"a.py": "a = 0\n"}, wait=0)
    (worker,) = loop.workers()
    worker.kill()
    worker.wait(60)
    loop.released.set()
    output = loop.commit({"b.py": "b = 0\n"})
    assert output.count("did not finish") == 1 and "not reviewed: shop.py, a.py." in output
    (note,) = loop.listing()["notes"]
    loop.project.run("review", note.rpartition(": githarness review ")[2])
    listing = loop.listing()
    assert (listing["exit"], listing["reviews"], len(listing["findings"])) == (0, [], 1)


def test_a_review_stays_with_its_branch_after_a_switch(loop):
    loop.commit_held({"a.py": "a = 0\n"})
    loop.commit({"shop.py": BUGGY}, "-m", "Never rounds down", wait=0)
    loop.git("switch", "-q", "main")
    listing = loop.listing()
    assert (listing["status"], listing["reviews"]) == ("SUCCEEDED", [])
    loop.released.set()
    assert loop.open() == [] and "Never rounds down" in loop.model.all_text
    loop.git("switch", "-q", "feature")
    assert loop.open() == [("shop.py", 5)]


def test_reviews_outlast_their_worktree(loop, tmp_path):
    loop.git("worktree", "add", "-q", "-b", "other", str(tmp_path / "other"), "main")
    first, loop.project = loop.project, Project(tmp_path / "other")
    loop.commit_held({"shop.py": BUGGY})
    loop.commit({"a.py": "a = 0\n"}, wait=0)
    loop.project = first
    loop.git("worktree", "remove", str(tmp_path / "other"))
    loop.git("merge", "other")
    loop.released.set()
    listing = loop.listing("--wait")
    assert (listing["reviews"], len(listing["findings"])) == ([], 1)
    assert {file["state"] for file in listing["files"]} == {"reviewed"}
