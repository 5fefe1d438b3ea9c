"""What is posted, where, and how often."""

import re

import pytest

from tests.hosts.bot import BUG, FIXED, PAY, numbered, policy, shown, summary
from tests.support.credentials import github_token
from tests.support.github import BOT, WRITE


def test_twenty_findings_take_three_writes_and_a_rerun_takes_none(bot, github, model):
    pull = github.open_pull({f"part{n}.py": f"def part(x):\n    return x / {n}\n" for n in range(20)})
    for n in range(20):
        model.finds(f"part{n}.py", f"return x / {n}", "critical" if n < 2 else "major", title=f"Defect {n}")
    result = bot.expect("FAILED", pull)
    assert {key: result.outputs[key] for key in ("critical", "major", "minor")} == {
        "critical": "2",
        "major": "18",
        "minor": "0",
    }
    assert (len(pull.reviews), len(pull.review_comments)) == (1, 20)
    assert len(github.writes) <= 3
    assert "Defect 19" in shown(pull) and "Defect 19" in result.summary

    before = len(github.writes), len(model.requests)
    assert bot.expect("FAILED", pull).outputs == result.outputs
    assert (len(github.writes), len(model.requests)) == before


def test_comments_sit_on_the_heads_lines_when_the_base_has_moved(bot, github, model):
    github.commit({"pay.py": numbered(30)})
    pull = github.open_pull({"pay.py": numbered(30) + PAY})
    github.commit({"pay.py": numbered(5, "early") + numbered(30), "other.py": "merged_elsewhere = 1\n"})
    model.finds("pay.py", BUG, suggestion="    return total / max(count, 1)")
    bot.expect("FAILED", pull)
    (comment,) = pull.review_comments
    assert (comment["path"], comment["line"], comment["side"], comment["commit_id"]) == (
        "pay.py",
        32,
        "RIGHT",
        pull.head,
    )
    assert "Critical" in comment["body"]
    assert "```suggestion\n    return total / max(count, 1)\n```" in comment["body"]
    assert f"]({github.clone_url}/blob/{pull.head}/pay.py#L32)" in shown(pull)
    assert "merged_elsewhere" not in model.all_text


def test_findings_that_the_diff_cannot_hold_do_not_stop_the_rest(bot, github, model):
    github.commit({"a.py": numbered(60)})
    edited = numbered(60).replace("= 5\n", "= -5\n").replace("= 14\n", "= -14\n")
    pull = github.open_pull({"a.py": edited, "pay.py": PAY})
    across = "\n".join(edited.split("\n")[4:14])
    model.script["critique"] = lambda _: {"findings": model.defects}
    model.finds("a.py", across, title="Across hunks", suggestion="value_5 = 5")
    model.finds("a.py", "value_22 = 22", title="Outside the diff")
    model.finds("pay.py", BUG, title="Inside")
    bot.expect("FAILED", pull)
    assert all(title in shown(pull) for title in ("Across hunks", "Outside the diff", "Inside"))
    assert "pay.py" in [each["path"] for each in pull.review_comments]
    assert not any("```suggestion" in each["body"] for each in pull.review_comments)
    assert 422 not in [call.status for call in github.calls]


def test_a_removed_line_is_commented_on_the_left_without_a_suggestion(bot, github, model):
    github.commit({"pay.py": "def pay(user):\n    require_admin(user)\n    transfer()\n"})
    pull = github.open_pull({"pay.py": "def pay(user):\n    transfer()\n"})
    model.finds("pay.py", "require_admin(user)", suggestion="    require_admin(user)")
    bot.expect("FAILED", pull)
    (comment,) = pull.review_comments
    assert (comment["side"], comment["line"], "```suggestion" in comment["body"]) == ("LEFT", 2, False)


def test_minor_findings_are_few_and_folded(bot, github, model):
    pull = github.open_pull({f"part{n}.py": f"size = {n}\n" for n in range(5)})
    for n in range(5):
        model.finds(f"part{n}.py", f"size = {n}", "minor", title="Small thing")
    assert int(bot.expect("SUCCEEDED", pull).outputs["minor"]) >= len(pull.review_comments) == 3
    assert re.search("<details>.*Small thing.*</details>", shown(pull), re.DOTALL)
    assert "<details>" in pull.review_comments[0]["body"]
    bot.expect("FAILED", pull, "--fail-on", "minor")


def test_a_change_too_large_for_githubs_diff_is_read_from_git(bot, github, model):
    files = {f"notes/{n}.py": f"n = {n}\n" for n in range(310)}
    big = "\n" * 20_001 + f"token = '{github_token()}'\n"
    pull = github.open_pull(files | {"big.txt": big, "pay.py": PAY})
    model.finds("pay.py", BUG)
    assert bot.expect("FAILED", pull).outputs["critical"] == "2"
    assert [each["path"] for each in pull.review_comments] == ["pay.py"]
    assert "big.txt:20002" in shown(pull)
    assert github_token() not in str([call.body for call in github.calls]) + model.all_text


def test_a_summary_fits_however_many_findings_there_are(bot, github):
    pull = github.open_pull({f"{'long/' * 30}{n}.py": f"token = '{github_token(n)}'\n" for n in range(400)})
    assert bot.expect("FAILED", pull, "--no-model").outputs["critical"] == "400"
    assert "400 Critical" in shown(pull)
    bot.expect("FAILED", pull, "--part", "verdict", "--no-model")


def test_a_moved_or_reworded_finding_is_not_posted_again(bot, buggy, model):
    bot.expect("FAILED", buggy)
    model.defects[0]["title"] = "An empty list crashes this"
    buggy.push({"pay.py": numbered(3) + PAY})
    assert bot.expect("FAILED", buggy).outputs["critical"] == "1"
    model.defects[0]["quote"] = PAY.strip()
    buggy.push({"pay.py": numbered(4) + PAY})
    assert bot.expect("FAILED", buggy).outputs["critical"] == "1"
    assert (len(buggy.reviews), len(buggy.review_comments), len(buggy.issue_comments)) == (1, 1, 1)


def test_a_later_push_pays_only_for_new_content(bot, buggy, github, model):
    bot.expect("FAILED", buggy)
    model.requests.clear()
    model.finds("tax.py", "rate = 19")
    buggy.push({"tax.py": "rate = 19\n"})
    assert bot.expect("FAILED", buggy).outputs["critical"] == "2"
    assert "rate = 19" in model.all_text and BUG not in model.all_text
    assert [each["path"] for each in buggy.review_comments] == ["pay.py", "tax.py"]

    model.requests.clear()
    github.commit({"other.py": "x = 1\n"})
    buggy.push({"pay.py": PAY, "tax.py": "rate = 19\n"}, rebase=True)
    bot.expect("FAILED", buggy)
    assert (model.requests, len(buggy.review_comments)) == ([], 2)


def test_a_finding_stays_open_when_the_model_overlooks_it_later(bot, buggy, model):
    bot.expect("FAILED", buggy)
    model.defects.clear()
    buggy.push({"pay.py": PAY + "\n" * 30 + "unrelated = 1\n"})
    bot.expect("FAILED", buggy)
    bot.command("FAILED", buggy, "writer", "/githarness review")


def test_reflection_judges_a_finding_again_when_nearby_code_changes(bot, buggy, model):
    bot.expect("FAILED", buggy)
    model.defects.clear()
    buggy.push({"pay.py": PAY.replace("    return", "    log(count)\n    return")})
    bot.expect("FAILED", buggy)
    model.script["reflection"] = {
        "verdicts": [{"finding": 1, "keep": False, "severity": "minor", "reason": "Guarded."}]
    }
    buggy.push({"pay.py": PAY.replace("    return", "    count = count or 1\n    return")})
    bot.expect("SUCCEEDED", buggy)


@pytest.mark.parametrize("contents, login, resolvers", [("read", BOT, []), ("write", "writer", ["writer"])])
def test_a_fixed_finding_is_marked_and_reopens_if_the_fix_is_undone(bot, buggy, contents, login, resolvers):
    token = {"permissions": WRITE | {"contents": contents}, "login": login}
    bot.expect("FAILED", buggy, **token)
    buggy.push({"pay.py": FIXED})
    bot.expect("SUCCEEDED", buggy, **token)
    assert "Fixed" in buggy.review_comments[0]["body"]
    assert list(buggy.resolved_by.values()) == resolvers
    buggy.push({"pay.py": PAY})
    bot.expect("FAILED", buggy, **token)
    assert "Fixed" not in buggy.review_comments[-1]["body"]
    bot.expect("FAILED", buggy, "--part", "verdict", **token)


def test_a_summary_that_is_comment_150_is_updated(bot, buggy):
    for number in range(149):
        buggy.comment("reader", f"Remark {number}")
    bot.expect("FAILED", buggy)
    buggy.push({"pay.py": FIXED})
    bot.expect("SUCCEEDED", buggy)
    assert len(buggy.issue_comments) == 150
    assert "Failed" not in shown(buggy)


def test_a_personal_token_recognises_its_own_comments(bot, buggy):
    bot.expect("FAILED", buggy, login="robot")
    bot.expect("FAILED", buggy, login="robot")
    assert [each["user"]["login"] for each in buggy.issue_comments + buggy.review_comments] == ["robot"] * 2


def test_state_counts_only_in_the_bots_own_unedited_summary(bot, buggy, github, model):
    defect = model.defects.pop()
    twin = github.open_pull({"pay.py": PAY})
    bot.expect("SUCCEEDED", twin)
    model.defects.append(defect)
    buggy.comment("author", summary(twin)["body"])
    bot.expect("FAILED", buggy)
    buggy.edit(summary(buggy), "author", summary(twin)["body"])
    bot.expect("FAILED", buggy)
    assert len(buggy.review_comments) == 1


def test_text_from_the_model_and_the_diff_stays_text(bot, github, model):
    text = "@writer ![x](http://127.0.0.1/x.png) <img src=x> --> ##[error]no\n::error::no"
    pull = github.open_pull({"<b>@admin.py": PAY})
    model.finds("<b>@admin.py", BUG, title=text, scenario=text, suggestion="    ```\n    pass")
    result = bot.expect("FAILED", pull)
    for body in (
        summary(pull)["body"],
        pull.review_comments[0]["body"],
        pull.reviews[0]["body"],
        result.summary,
    ):
        prose = re.sub(r"(`+).*?\1", "", body, flags=re.DOTALL)
        assert not re.search(r"@writer|@admin|!\[x\]|<img|<b>@|http://127.0.0.1/x", prose)
        assert prose.count("-->") == prose.count("<!--")
    assert not re.search(r"##\[|^\s*::error::no", result.stdout + result.stderr, re.MULTILINE)


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"caf\xe9 = "])
def test_no_suggestion_is_offered_that_the_host_would_commit_in_another_encoding(
    github, review, model, start
):
    model.finds("pay.py", "total / count", suggestion="total / max(count, 1)")
    pull = github.open_pull({"pay.py": start + b"mean = total / count\n"})
    review(pull)
    assert "Suggested fix:\n\n```\n" in pull.review_comments[0]["body"]


def test_a_withdrawn_dismissal_is_taken_off_its_thread(buggy, review):
    (finding,) = review(buggy).report.findings
    (comment,) = buggy.review_comments
    as_posted = comment["body"].strip()
    command = buggy.comment("writer", f"/githarness dismiss {finding.id}")
    review(buggy)
    assert "**Dismissed.**" in comment["body"]
    buggy.issue_comments.remove(command)
    assert review(buggy).report.status == "FAILED"
    assert comment["body"] == as_posted


def test_an_edited_thread_takes_a_command_only_while_its_finding_is_open(buggy, github, review):
    (finding,), (comment,) = review(buggy).report.findings, buggy.review_comments
    github.commit(policy(dismissed=[{"id": finding.id, "severity": "critical", "reason": "It must raise."}]))
    review(buggy)
    assert "**Dismissed.**" in comment["body"]
    buggy.resolve(comment, "writer")
    review(buggy)
    assert "The policy dismissed" in shown(buggy) and "was edited" not in shown(buggy)
    github.commit(policy())
    assert review(buggy).report.status == "FAILED" and "was edited" in shown(buggy)
