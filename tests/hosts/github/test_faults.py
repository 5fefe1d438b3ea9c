"""When GitHub, the model or the set-up lets a run down."""

import pytest

from tests.hosts.bot import FIXED, NO_MODEL, PAY, shown, summary
from tests.support.model import Http


@pytest.mark.parametrize("stored", [True, False])
def test_a_502_on_a_write_leaves_one_copy(bot, buggy, github, stored):
    github.fail("pulls/create-review", stored=stored)
    github.fail("issues/create-comment", stored=stored)
    bot.expect("FAILED", buggy)
    bot.expect("FAILED", buggy)
    assert (len(buggy.reviews), len(buggy.review_comments), len(buggy.issue_comments)) == (1, 1, 1)


def test_short_rate_limits_and_a_502_on_a_read_are_waited_out(bot, buggy, github):
    github.fail("pulls/get")
    github.rate_limit("issues/list-comments", reset_in=0)
    github.rate_limit("pulls/create-review", retry_after=0)
    github.rate_limit("issues/create-comment", status=429, retry_after=1)
    bot.expect("FAILED", buggy)
    assert (len(buggy.review_comments), len(buggy.issue_comments)) == (1, 1)


@pytest.mark.parametrize("limit", [{"reset_in": 3000}, {"status": 429, "retry_after": 3000}])
def test_a_long_rate_limit_blocks(bot, buggy, github, limit):
    github.rate_limit("issues/list-comments", times=100, **limit)
    result = bot.expect("BLOCKED", buggy)
    assert "rate limit" in result.stdout + result.stderr


def test_a_summary_is_not_believed_while_github_cannot_say_who_edited_it(bot, github):
    pull = github.open_pull({"pay.py": PAY})
    bot.expect("SUCCEEDED", pull)
    pull.edit(summary(pull), "author", summary(pull)["body"])
    github.fail("graphql/editor", times=100)
    bot.expect("BLOCKED", pull, "--part", "verdict")


def test_a_head_that_moved_during_the_run_gets_no_comments(bot, buggy, github, model):
    def push_meanwhile(request):
        buggy.push({"pay.py": FIXED})
        return model.critique(request)

    model.script["critique"] = push_meanwhile
    bot.expect("BLOCKED", buggy)
    assert github.writes == []


def test_a_late_run_for_an_old_head_does_not_pass_on_the_new_heads_merits(buggy, github, model, runner):
    job = runner.job(buggy)
    buggy.push({"pay.py": FIXED})
    assert job.run("pr").outputs["status"] == "BLOCKED"
    assert github.writes == model.requests == []


def test_a_failed_model_blocks_and_a_rerun_reviews(bot, buggy, model):
    model.script["critique"] = Http(401, {"error": {"message": "No such key"}})
    bot.expect("BLOCKED", buggy)
    assert "/githarness waive" in shown(buggy)
    assert "pay.py" in shown(buggy) and "No findings" not in shown(buggy)
    bot.expect("BLOCKED", buggy, "--part", "verdict")
    model.script["critique"] = model.critique
    bot.expect("FAILED", buggy)


def test_a_missing_key_blocks_unless_the_workflow_opted_out(bot, github):
    pull = github.open_pull({"pay.py": PAY})
    bot.expect("BLOCKED", pull, env=NO_MODEL)
    bot.expect("BLOCKED", pull, "--part", "verdict", env=NO_MODEL)
    bot.expect("SUCCEEDED", pull, "--no-model", env=NO_MODEL)
    assert "not reviewed by a model" in shown(pull)


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GITHUB_EVENT_PATH"])
def test_a_wrong_environment_is_a_usage_error(buggy, runner, variable):
    result = runner.job(buggy).run("pr", env={variable: ""})
    assert (result.returncode, variable in result.stderr, "Traceback" in result.stderr) == (2, True, False)
