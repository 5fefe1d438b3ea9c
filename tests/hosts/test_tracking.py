"""What earlier pushes and decisions do, and do not, carry over to."""

import re

from tests.hosts.bot import BUG, FIXED, NO_MODEL, PAY, PROTECTING, policy, shown
from tests.support.credentials import github_token


def test_undoing_a_fix_reopens_the_finding_whatever_the_model_says(bot, buggy, model):
    bot.expect("FAILED", buggy)
    model.defects.clear()
    buggy.push({"pay.py": FIXED})
    bot.expect("SUCCEEDED", buggy)
    buggy.push({"pay.py": PAY})
    bot.expect("FAILED", buggy)


def test_a_remark_on_the_line_is_no_fix(bot, buggy, model):
    bot.expect("FAILED", buggy)
    model.defects.clear()
    buggy.push({"pay.py": PAY[:-1] + "  # fine\n"})
    bot.expect("FAILED", buggy)
    assert len(buggy.review_comments) == 1


def test_a_dismissal_does_not_swallow_a_new_defect_beside_it(bot, buggy, model):
    bot.expect("FAILED", buggy)
    bot.command(
        "SUCCEEDED",
        buggy,
        "writer",
        re.search(r"/githarness dismiss \w+", buggy.review_comments[0]["body"])[0],
    )
    model.defects.clear()
    model.finds("pay.py", f"total = eval(input())\n    {BUG}", title="Code injection through eval")
    buggy.push({"pay.py": f"def average(total, count):\n    total = eval(input())\n    {BUG}\n"})
    bot.expect("FAILED", buggy)


def test_a_new_base_does_not_stretch_an_approval(bot, github, model):
    github.commit(policy(**PROTECTING))
    github.commit({"deploy/prod.ini": "replicas = 0\n"}, "stack", parent=github.tip())
    pull = github.open_pull({"a.py": "x = 1\n"}, base="stack")
    pull.review("writer")
    bot.expect("SUCCEEDED", pull)
    pull.base, pull.base_sha = "main", github.tip()
    bot.expect("BLOCKED", pull, action="edited")
    pull.review("writer")
    bot.expect("SUCCEEDED", pull)


def test_the_merge_queue_honours_a_review_of_a_fork(bot, github):
    github.commit(policy(**PROTECTING))
    pull = github.open_pull({"deploy/p.ini": "a = 1\n"}, "stranger", fork=True)
    bot.expect("BLOCKED", pull, "--part", "verdict", event="merge_group", env=NO_MODEL)
    pull.review("writer")
    bot.expect("SUCCEEDED", pull, "--part", "verdict", event="merge_group", env=NO_MODEL)


def test_a_suggestion_is_posted_exactly(bot, github, model):
    model.finds("a.cpp", "::close(fd + 1);", suggestion="  ::close(fd);")
    pull = github.open_pull({"a.cpp": "void f(int fd) {\n  ::close(fd + 1);\n}\n"})
    bot.expect("FAILED", pull)
    assert "```suggestion\n  ::close(fd);\n```" in pull.review_comments[0]["body"]


def test_a_closed_pull_request_keeps_its_record(bot, github, model):
    pull = github.open_pull({"k.py": f"t = '{github_token()}'\n"})
    bot.expect("FAILED", pull)
    before, pull.state = shown(pull), "closed"
    github.remote.point("refs/heads/main", github.remote.merge(github.tip(), pull.head))
    bot.command("BLOCKED", pull, "stranger", "/githarness review")
    assert shown(pull) == before
