"""What earlier pushes and decisions do, and do not, carry over to."""

import re

import pytest

from githarness.hosts.state import PullRequestState, read_marker
from tests.hosts.bot import BUG, FIXED, NO_MODEL, PAY, PROTECTING, policy, shown, summary
from tests.support.credentials import github_token
from tests.support.model import calling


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


def test_the_reviewer_is_told_what_the_author_says(bot, buggy, model):
    buggy.title, buggy.body = "Average the totals", f"Tried with {github_token()}."
    bot.expect("FAILED", buggy)
    told = model.sent("critique")[0].text
    assert all(words in told for words in ("Pull request: Average the totals", "Tried with", "Branch: "))
    assert github_token() not in told


def test_related_places_follow_the_head(bot, github, model):
    github.commit({"caller.txt": "average(total, 0)\n"})
    model.finds("pay.py", BUG, related=[{"path": "caller.txt", "line": 1, "quote": "average(total, 0)"}])
    pull = github.open_pull({"pay.py": PAY})
    bot.expect("FAILED", pull)
    assert "See `caller.txt:1`" in pull.review_comments[0]["body"]
    model.defects.clear()

    def related():
        (record,) = read_marker("summary", summary(pull)["body"], PullRequestState).records.values()
        return [(place.path, place.line) for place in record.related]

    pull.push({"caller.txt": "start()\naverage(total, 0)\n"})
    bot.expect("FAILED", pull)
    assert related() == [("caller.txt", 2)]
    pull.push({"caller.txt": "start()\n"})
    model.requests.clear()
    bot.expect("FAILED", pull)
    assert related() == [] and model.sent("reflection")


def test_a_review_is_reused_only_while_the_code_that_it_read_is_there(bot, github, model):
    def reviews_pay(files):
        pull.push(files)
        model.requests.clear()
        bot.expect("SUCCEEDED", pull)
        return BUG in model.all_text

    github.commit({"limits.lisp": "(setq least 1)\n"})
    model.script["critique"] = [calling(("read_file", {"path": "limits.lisp"})), {"findings": []}]
    pull = github.open_pull({"pay.py": PAY})
    bot.expect("SUCCEEDED", pull)
    assert not reviews_pay({"limits.lisp": "; The limits.\n\n(setq least 1)\n"})
    assert reviews_pay({"limits.lisp": "(setq least 0)\n"})
    assert not reviews_pay({"other.txt": "Unrelated.\n"})


JOINED = "def average(total, count):\n    return round(total / count, 2)\n"
SPLIT = "def average(total, count):\n    return round(\n        total / count,\n        2,\n    )\n"
REFORMATS = [(JOINED, "return round(total / count, 2)", SPLIT), (SPLIT, "total / count,", JOINED)]


@pytest.mark.parametrize(("before", "quote", "after"), REFORMATS)
def test_a_reformat_is_no_fix(github, review, model, before, quote, after):
    model.finds("pay.py", quote, suggestion=quote.replace("count", "max(count, 1)"))
    pull = github.open_pull({"pay.py": before})
    (finding,) = review(pull).report.findings
    model.defects.clear()
    pull.push({"pay.py": after})
    (still,) = review(pull).report.findings
    assert (still.id, still.line, still.end_line) == (finding.id, 2, after.count("\n"))
    assert finding.suggestion and not still.suggestion
    model.requests.clear()
    assert review(pull).report.findings == [still] and not model.requests
    pull.push({"pay.py": FIXED})
    assert not review(pull).report.findings


@pytest.mark.parametrize(("before", "quote", "after"), REFORMATS)
def test_a_dismissal_outlasts_a_reformat(github, review, model, before, quote, after):
    model.finds("pay.py", quote)
    pull = github.open_pull({"pay.py": before})
    (finding,) = review(pull).report.findings
    pull.comment("writer", f"/githarness dismiss {finding.id}")
    review(pull)
    model.defects.clear()
    model.finds("pay.py", "total / count", title="Other words")
    pull.push({"pay.py": after})
    report = review(pull).report
    assert (report.status, [dismissed.id for dismissed in report.dismissed]) == ("SUCCEEDED", [finding.id])
    assert len(pull.review_comments) == 1


def test_a_record_that_has_only_its_quote_outlasts_a_reformat(github, review, model):
    model.finds("pay.py", "return round(total / count, 2)")
    pull = github.open_pull({"pay.py": JOINED})
    (finding,) = review(pull).report.findings
    state = read_marker("summary", summary(pull)["body"], PullRequestState)
    state.records[finding.id].passages = []
    summary(pull)["body"] = state.marker()
    model.defects.clear()
    pull.push({"pay.py": SPLIT})
    assert [still.id for still in review(pull).report.findings] == [finding.id]


@pytest.mark.parametrize(
    ("path", "above", "wrong", "right"),
    [
        ("clean.sh", "", "rm -r build /cache", "rm -r build/cache"),
        (
            "total.py",
            "def total(rows):\n    for row in rows:\n        add(row)\n",
            "        return 1",
            "    return 1",
        ),
    ],
)
def test_reflection_judges_whether_spacing_was_the_fix(github, review, model, path, above, wrong, right):
    model.finds(path, wrong.strip())
    pull = github.open_pull({path: f"{above}{wrong}\n"})
    assert review(pull).report.findings
    model.defects.clear()
    model.script["reflection"] = {"verdicts": [{"finding": 1, "keep": False, "reason": "Fixed."}]}
    pull.push({path: f"{above}{right}\n"})
    assert not review(pull).report.findings and not review(pull).report.findings
