"""Who may dismiss, approve and waive, and for how long that holds."""

import re

import pytest

from tests.hosts.bot import PAY, PROTECTING, policy, shown
from tests.support.model import Http

OUTAGE = Http(402, {"error": {"message": "No balance"}})


def dismissal(pull):
    return re.search(r"/githarness dismiss [0-9a-f]{8}", pull.review_comments[0]["body"])[0]


@pytest.fixture
def protected(github):
    github.commit(policy(**PROTECTING))
    return github.open_pull({"deploy/prod.ini": "replicas = 3\n"})


def test_a_writer_dismisses_and_the_check_reruns_without_a_push(bot, buggy, github, model):
    bot.expect("FAILED", buggy)
    run = github.workflow_run(buggy, {"review": "success", "githarness": "failure"})
    for login in ("author", "reader", "stranger"):
        buggy.comment(login, dismissal(buggy))
    bot.command("FAILED", buggy, "author", dismissal(buggy))
    assert run["status"] == "completed"
    model.requests.clear()
    bot.command("SUCCEEDED", buggy, "writer", dismissal(buggy) + " Callers never pass zero.\r\n")
    assert "writer" in shown(buggy)
    assert [job["status"] for job in run["jobs"]] == ["completed", "queued"]
    bot.expect("SUCCEEDED", buggy, "--part", "verdict")
    assert model.requests == []


def test_a_sole_maintainer_decides_on_their_own_pull_request(bot, buggy, github):
    github.roles["author"] = "admin"
    bot.expect("FAILED", buggy)
    reply = buggy.reply(buggy.review_comments[0], "author", dismissal(buggy))
    bot.expect("SUCCEEDED", buggy, event="pull_request_review_comment", comment=reply)


def test_resolving_a_thread_dismisses_only_when_a_decider_did(bot, buggy):
    for number in range(101):
        buggy.review("reader", "COMMENTED", comments=[{"path": "pay.py", "line": 1, "body": str(number)}])
    bot.expect("FAILED", buggy)
    buggy.resolve(buggy.review_comments[-1], "author")
    bot.expect("FAILED", buggy)
    buggy.resolve(buggy.review_comments[-1], "writer")
    bot.expect("SUCCEEDED", buggy)
    assert "writer" in shown(buggy)
    buggy.resolved_by.clear()
    bot.expect("FAILED", buggy)


def test_edited_and_quoted_commands_decide_nothing(bot, buggy):
    bot.expect("FAILED", buggy)
    buggy.edit(buggy.comment("writer", "Hm."), "author", dismissal(buggy))
    buggy.comment("writer", f"> {dismissal(buggy)}\n\nPlease do not.")
    buggy.comment("writer", f"You could ask for:\n```\n{dismissal(buggy)}\n```")
    bot.expect("FAILED", buggy)


@pytest.mark.parametrize("how", ["review", "command"])
def test_an_approval_holds_for_the_content_that_was_seen(bot, github, protected, how):
    bot.expect("BLOCKED", protected)
    if how == "review":
        bot.expect("SUCCEEDED", protected, event="pull_request_review", review=protected.review("writer"))
    else:
        bot.command("SUCCEEDED", protected, "writer", "/githarness approve")
    assert "writer" in shown(protected)
    github.commit({"other.py": "x = 1\n"})
    protected.push({"deploy/prod.ini": "replicas = 3\n", "more.py": "y = 2\n"}, rebase=True)
    bot.expect("SUCCEEDED", protected)
    protected.push({"deploy/prod.ini": "replicas = 0\n"})
    bot.expect("BLOCKED", protected)


def test_an_approval_does_not_cover_a_push_that_came_before_its_run(bot, protected):
    bot.expect("BLOCKED", protected)
    comment = protected.comment("writer", "/githarness approve")
    protected.review("admin")
    protected.push({"deploy/prod.ini": "replicas = 0\n"})
    bot.expect("BLOCKED", protected, event="issue_comment", comment=comment)
    bot.expect("BLOCKED", protected)


def test_approvals_of_others_and_withdrawn_ones_do_not_count(bot, protected):
    bot.expect("BLOCKED", protected)
    protected.comment("author", "/githarness approve")
    protected.review("reader")
    review = protected.review("writer")
    protected.review("admin")
    protected.review("admin", "CHANGES_REQUESTED", "On second thought, no.")
    bot.expect("SUCCEEDED", protected)
    review["state"] = "DISMISSED"
    bot.expect("BLOCKED", protected)


def test_a_weakened_test_needs_approval(bot, github):
    test = "def test_pay():\n    assert pay(1) == 1\n"
    github.commit({"tests/test_pay.py": test})
    pull = github.open_pull({"tests/test_pay.py": "import pytest\n\n@pytest.mark.skip\n" + test})
    bot.expect("BLOCKED", pull, "--no-model")
    pull.review("writer")
    bot.expect("SUCCEEDED", pull, "--no-model")


def test_a_waiver_covers_one_head_and_never_looks_clean(bot, github, model):
    model.script["critique"] = OUTAGE
    pull = github.open_pull({"pay.py": PAY})
    bot.expect("BLOCKED", pull)
    pull.comment("author", "/githarness waive I am in a hurry")
    bot.command("BLOCKED", pull, "writer", "/githarness waive")
    bot.command("SUCCEEDED", pull, "writer", "/githarness waive Provider outage")
    assert all(word in shown(pull) for word in ("waived", "writer", "Provider outage"))
    assert "No findings" not in shown(pull)
    bot.expect("SUCCEEDED", pull, "--part", "verdict")
    pull.push({"tax.py": "rate = 19\n"})
    bot.expect("BLOCKED", pull)


def test_a_waiver_and_an_approval_leave_findings_open(bot, buggy):
    bot.expect("FAILED", buggy)
    buggy.review("admin")
    bot.command("FAILED", buggy, "admin", "/githarness waive Ship it")


def test_an_ordinary_comment_starts_nothing(buggy, github, model, runner):
    job = runner.job(buggy, "issue_comment", comment=buggy.comment("writer", "Nice."))
    assert job.run("pr").returncode == 0
    assert github.calls == model.requests == []


def test_only_a_writer_can_have_a_failed_review_tried_again(bot, buggy, model):
    model.script["critique"] = [OUTAGE, model.critique]
    bot.expect("BLOCKED", buggy)
    bot.command("BLOCKED", buggy, "stranger", "/githarness review")
    assert len(model.requests) == 1
    bot.command("FAILED", buggy, "author", "/githarness review")


def test_a_resolved_thread_cannot_be_edited_to_cover_another_finding(bot, buggy, model):
    buggy.push({"tax.py": "rate = 19\n"})
    model.finds("tax.py", "rate = 19", "major")
    bot.expect("FAILED", buggy)
    critical, major = buggy.review_comments
    buggy.resolve(major, "writer")
    buggy.edit(major, "author", critical["body"])
    bot.expect("FAILED", buggy)
