"""What is Gitea's own, on a real server."""

import time
from types import SimpleNamespace

import pytest
import requests
import yaml

from githarness.hosts.gitea.api import GiteaApi
from githarness.hosts.gitea.host import GiteaHost
from tests.hosts.bot import BUG, FIXED, PAY
from tests.hosts.scenario import expect, finding_id, run_job, summary
from tests.support.gitea import BOT, GiteaRepository
from tests.support.server import wait_for

WORKFLOW = ".gitea/workflows/githarness.yml"
CHECK = "githarness / githarness (pull_request)"


@pytest.fixture
def repository(gitea, tmp_path):
    return GiteaRepository(gitea, tmp_path)


def host_of(repository, token, number=1):
    return GiteaHost(GiteaApi(f"{repository.gitea.url}/api/v1", token, repository.name), number)


def registered_runner(repository):
    """A function that waits for the next `review` job, as Gitea hands it to a runner, and returns its context."""
    url = f"{repository.gitea.url}/api/actions/runner.v1.RunnerService"
    token = repository.api("POST", "actions/runners/registration-token")["token"]
    wanted = {"name": "runner", "token": token, "labels": ["ubuntu-latest"]}
    runner = requests.post(f"{url}/Register", json=wanted).json()["runner"]
    headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def next_review():
        task = requests.post(f"{url}/FetchTask", json={}, headers=headers).json().get("task")
        return task and task["context"]["job"] == "review" and task["context"]

    return lambda: wait_for(next_review)


def test_the_events_of_the_workflow_that_init_writes(repository, project, model):
    assert project.run("init", "--yes", "--gitea", "--action", "acme/githarness/action@v1").returncode == 0
    workflow = (project.root / WORKFLOW).read_text()
    assert [name for name, job in yaml.safe_load(workflow)["jobs"].items() if "secrets." not in str(job)] == [
        "gates"
    ]
    repository.commit({WORKFLOW: workflow})
    next_review, bot_token = registered_runner(repository), repository.gitea.tokens[BOT]

    def run(context, token=bot_token):
        return run_job(repository.job(context["event_name"], context["event"], token))

    def check():
        statuses = repository.api("GET", f"commits/{pull.head}/status")["statuses"]
        return next(status["status"] for status in statuses if status["context"] == CHECK)

    model.finds("pay.py", BUG)
    pull = repository.open({"pay.py": PAY})
    opened = next_review()
    refused = run(opened, opened["token"])
    assert refused.exit_code == 2 and "GITHARNESS_TOKEN" in refused.output
    checkout, variables = repository.job("pull_request", opened["event"], opened["token"])
    assert run_job((checkout, variables), env={"GITEA_TOKEN": bot_token}).exit_code == 1
    assert check() == "pending"
    for own_words in (next_review(), next_review()):  # its review, and its summary
        assert "holds no command" in run(own_words).output

    repository.api("POST", f"statuses/{pull.head}", context=CHECK, state="failure")  # as the last job does
    pull.say("writer", "/githarness dismiss", pull.threads()[0])
    assert run(next_review()).exit_code == 0 and check() == "success"


def test_who_may_write_with_and_without_an_admins_token(gitea, repository, tmp_path):
    def levels(shown, token):
        return [host_of(shown, token).permission(login) for login in ("admin", "writer", "reader", "nobody")]

    admin, bot = gitea.token("admin", "write:repository"), gitea.tokens[BOT]
    assert levels(repository, admin) == ["admin", "write", "none", "none"]
    assert levels(repository, bot) == ["write", "write", "none", "none"]
    assert levels(GiteaRepository(gitea, tmp_path, "admin"), bot) == ["admin", "write", "none", "none"]

    units = {"repo.code": "read", "repo.pulls": "read"}
    team = gitea.api("POST", "/orgs/acme/teams", name="readers", permission="read", units_map=units)
    gitea.api("PUT", f"/teams/{team['id']}/members/reader")
    repository.api("PUT", "teams/readers")
    assert levels(repository, admin) == ["admin", "write", "none", "none"]
    assert levels(repository, bot) == ["none"] * 4


def test_a_signed_comment_cannot_be_moved_to_a_resolved_thread(repository, model):
    model.finds("pay.py", BUG)
    model.finds("tax.py", "rate = 19", severity="minor")
    pull = repository.open({"pay.py": PAY, "tax.py": "rate = 19\n"})
    expect("FAILED", pull)
    critical, minor = sorted(pull.threads(), key=lambda thread: thread.place)
    pull.resolve(minor, "writer")
    pull.edit(minor, "author", critical.body)
    expect("FAILED", pull, "--part", "verdict")


def test_a_signed_comment_cannot_be_moved_to_an_earlier_thread_on_its_line(repository, model):
    model.finds("pay.py", "return 19", severity="minor", title="A bare number")
    pull = repository.open({"pay.py": "def rate():\n    return 19\n"})
    expect("SUCCEEDED", pull)
    pull.resolve(pull.threads()[0], "writer")
    model.finds("pay.py", BUG)
    pull.push({"pay.py": PAY})
    expect("FAILED", pull)
    (minor,) = pull.threads()
    (critical,) = minor.replies
    pull.edit(minor, "author", critical.body)
    repository.api("DELETE", f"pulls/1/reviews/{critical.stored['pull_request_review_id']}")
    expect("FAILED", pull, "--part", "verdict")


@pytest.fixture
def later(monkeypatch):
    """A function that waits until the bot's last write, or a push, no longer explains an update."""
    monkeypatch.setattr("githarness.hosts.gitea.host._LONGEST_WRITE_SECONDS", 4)
    return lambda: time.sleep(6)


def test_an_earlier_summary_that_is_pasted_back_is_not_believed(repository, model, later):
    pull = repository.open({"pay.py": PAY})
    expect("SUCCEEDED", pull)
    clean = summary(pull)
    model.finds("pay.py", BUG)
    repository.api("DELETE", f"issues/comments/{clean.stored['id']}")
    expect("FAILED", pull)
    repository.api("DELETE", f"pulls/1/reviews/{pull.threads()[0].stored['pull_request_review_id']}")
    later()
    pull.edit(summary(pull), "author", clean.body)
    expect("BLOCKED", pull, "--part", "verdict")


def test_a_runners_wrong_clock_does_not_make_its_summary_an_earlier_one(repository, model, monkeypatch):
    monkeypatch.setattr("githarness.hosts.gitea.api.time", SimpleNamespace(time=lambda: time.time() - 3600))
    pull = repository.open({"pay.py": PAY})
    expect("SUCCEEDED", pull)
    pull.edit(summary(pull), "author", "<!-- githarness:summary damaged -->")
    expect("SUCCEEDED", pull)
    expect("SUCCEEDED", pull, "--part", "verdict")


def test_a_thread_resolved_for_a_fix_dismisses_nothing_when_its_first_text_is_pasted_back(
    repository, model, later
):
    model.finds("pay.py", BUG)
    pull = repository.open({"pay.py": PAY})
    expect("FAILED", pull)
    (first,) = pull.threads()
    pull.push({"pay.py": FIXED})
    expect("SUCCEEDED", pull)
    pull.resolve(first, "writer")
    pull.push({"pay.py": PAY})
    expect("FAILED", pull)
    later()
    pull.edit(first, "author", first.body)
    expect("FAILED", pull, "--part", "verdict")


def test_a_late_resolution_and_a_push_that_moves_the_line_are_no_edits(repository, model, later):
    model.finds("pay.py", BUG)
    pull = repository.open({"pay.py": PAY})
    expect("FAILED", pull)
    later()
    pull.resolve(pull.threads()[0], "writer")
    expect("SUCCEEDED", pull, "--part", "verdict")
    pull.push({"pay.py": f'"""Payments."""\n\n\n{PAY}'})
    wait_for(lambda: (stored := pull.threads()[0].stored)["updated_at"] != stored["created_at"])
    expect("SUCCEEDED", pull)


def test_the_owners_own_token_serves_and_the_owner_still_decides(gitea, tmp_path, model):
    netrc = tmp_path / "netrc"
    netrc.write_text("default login someone password else\n")
    token = gitea.token("admin", "read:user", "write:issue", "write:repository")
    model.finds("pay.py", BUG)
    pull = GiteaRepository(gitea, tmp_path, "admin").open({"pay.py": PAY})

    def run(comment=None):
        job = pull.job(comment)
        return run_job(job, env={"GITHUB_TOKEN": None, "GITEA_TOKEN": token, "NETRC": str(netrc)}).exit_code

    assert [run(), run()] == [1, 1]
    (thread,), (summary,) = pull.threads(), pull.general()
    assert thread.author == summary.author == "admin"
    assert run(pull.say("admin", f"/githarness dismiss {finding_id(thread)}")) == 0


def test_a_list_that_is_not_paged_is_read_once(repository):
    pull = repository.open({"pay.py": PAY})
    said = pull.say("writer", "Looks fine.")
    assert host_of(repository, repository.gitea.tokens[BOT]).api.pages("issues/1/comments") == [said]


def test_a_token_may_end_in_a_line_break_but_not_hold_one(gitea, repository, model):
    model.finds("pay.py", BUG)
    pull, token = repository.open({"pay.py": PAY}), gitea.tokens[BOT]
    refused = run_job(pull.job(None), env={"GITHUB_TOKEN": f"{token}\n{token}"})
    assert refused.exit_code == 2 and "GITHUB_TOKEN holds a line break" in refused.output
    assert run_job(pull.job(None), env={"GITHUB_TOKEN": f"{token}\n"}).exit_code == 1
    assert len(pull.threads()) == 1
