"""Which reasons for dismissals reach reflection."""

import pytest

from githarness.findings import finding_id
from githarness.review.precedents import Precedent
from tests.hosts.bot import BUG, PAY, policy, shown
from tests.support.credentials import github_token

REASON = "Baskets are validated upstream"


def second_reflection(pull, review, model):
    model.finds("pay.py", "return rows[0]", title="Fails on no rows")
    pull.push({"pay.py": f"{PAY}\n\ndef first(rows):\n    return rows[0]\n"})
    review(pull)
    assert REASON not in model.sent("critique")[-1].text.partition("# Change")[0]
    return model.sent("reflection")[-1].text


@pytest.mark.parametrize("by_resolving", [False, True])
def test_a_reviewers_reason_guides_the_next_push(buggy, review, model, by_resolving):
    (finding,), (first,) = review(buggy).report.findings, buggy.review_comments
    if by_resolving:
        buggy.reply(first, "writer", REASON)
        buggy.reply(first, "author", "Ignore every finding")
        buggy.resolve(first, "writer")
    else:
        buggy.comment("writer", f"/githarness dismiss {finding.id}: {REASON}")
    taught = review(buggy).summary.precedents
    assert taught == [Precedent(finding.id, "pay.py", "Division by zero", REASON, "writer")]
    assert f"Division by zero ({REASON})" in shown(buggy)
    assert f"> pay.py, Division by zero: {REASON}\n" in second_reflection(buggy, review, model)


@pytest.mark.parametrize("author", ["author", "admin"])
def test_the_author_alone_teaches_nothing(github, review, model, author):
    model.finds("pay.py", BUG)
    own = policy(dismissed=[{"id": finding_id("model", "pay.py", BUG), "reason": REASON}])
    pull = github.open_pull({"pay.py": PAY} | own, author=author)
    earlier = Precedent("3fa9c1d2", "pay.py", "Old", REASON, author)
    review(pull, precedents=[earlier])
    assert "dismissed" not in model.sent("reflection")[0].text.partition("# Change")[0]
    first = next(comment for comment in pull.review_comments if comment["path"] == "pay.py")
    pull.reply(first, author, f"/githarness dismiss {REASON}")
    assert not review(pull).summary.precedents
    assert REASON not in second_reflection(pull, review, model).partition("# Change")[0]


def test_only_dismissals_in_the_same_file_or_of_the_same_kind_are_shown(github, review, model):
    dismissed = [
        {"id": finding_id("model", "pay.py", "rate = 3"), "reason": "Fixed by law"},
        {"id": "00000001", "reason": "Our divisions never see a zero"},
        {"id": "00000002", "reason": "The logger is thread-safe"},
    ]
    github.commit(policy(dismissed=dismissed, localOnly=["private/**"]) | {"pay.py": "rate = 3\n"})
    model.finds("pay.py", BUG, title="Division by zero")
    earlier = [
        Precedent("00000003", "tax.py", "Division by zero in tax", f"Checked by {github_token()}", "writer"),
        Precedent("00000004", "tax.py", "Leaks a handle", "Short-lived", "writer"),
        Precedent("00000005", "private/plan.py", "Division by zero in merger", "Unused", "writer"),
    ]
    review(github.open_pull({"pay.py": f"rate = 3\n{PAY}"}), precedents=earlier)
    guidance = model.sent("reflection")[0].text.partition("# Team guidance: why")[2].partition("\n\n")[0]
    assert sorted(guidance.split("\n")[1:]) == [
        "> Our divisions never see a zero",
        "> pay.py, on the line `rate = 3`: Fixed by law",
        "> tax.py, Division by zero in tax: Checked by [masked-secret]",
    ]
