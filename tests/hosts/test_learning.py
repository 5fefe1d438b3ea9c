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


def heeding(model):
    """A reflection that drops every finding when it is shown the reason."""

    def reflect(request):
        keep = REASON not in request.text.partition("# Change")[0]
        return {"verdicts": [verdict | {"keep": keep} for verdict in model.keep_all(request)["verdicts"]]}

    model.script["reflection"] = reflect


def test_a_finding_that_a_reason_dropped_returns_when_the_dismissal_is_withdrawn(buggy, review, model):
    heeding(model)
    (finding,) = review(buggy).report.findings
    command = buggy.comment("writer", f"/githarness dismiss {finding.id} {REASON}")
    review(buggy)
    model.defects.clear()
    model.finds("tax.py", "return tax / rate", title="Division by zero again")
    buggy.push({"tax.py": "def net(tax, rate):\n    return tax / rate\n", "pay.py": f"import tax\n{PAY}"})
    assert not review(buggy).report.findings
    model.requests.clear()
    assert not review(buggy).report.findings and not model.requests
    buggy.issue_comments.remove(command)
    assert sorted(found.path for found in review(buggy).report.findings) == ["pay.py", "tax.py"]
    model.requests.clear()
    assert len(review(buggy).report.findings) == 2 and not model.requests


def test_a_dismissal_that_leaves_the_policy_guides_no_stored_review(github, review, model):
    heeding(model)
    github.commit(policy(dismissed=[{"id": "00000001", "reason": f"{REASON} of pay.py"}]))
    model.finds("pay.py", BUG)
    pull = github.open_pull({"pay.py": PAY})
    assert not review(pull).report.findings
    github.commit(policy())
    assert len(review(pull).report.findings) == 1


def test_a_reason_dismisses_no_finding_that_it_mentions_and_belongs_to_its_own(github, review, model):
    for path in ("a.py", "b.py", "c.py", "d.py"):
        model.finds(path, BUG)
    pull = github.open_pull(dict.fromkeys(("a.py", "b.py", "c.py", "d.py"), PAY))
    a, b, c, d = (found.id for found in sorted(review(pull).report.findings, key=lambda found: found.path))
    pull.comment("writer", f"/githarness dismiss {a} Unlike {d}, harmless\n/githarness dismiss `{b}` Unused")
    thread = next(comment for comment in pull.review_comments if comment["path"] == "c.py")
    pull.reply(thread, "writer", f"/githarness dismiss The real fault is {d}")
    result = review(pull)
    assert [found.id for found in result.report.findings] == [d]
    assert {precedent.id: precedent.reason for precedent in result.summary.precedents} == {
        a: f"Unlike {d}, harmless",
        b: "Unused",
        c: f"The real fault is {d}",
    }


def test_the_clones_cache_keeps_no_review_under_a_withdrawn_dismissal(project, model):
    heeding(model)
    model.finds("pay.py", BUG)
    project.commit(policy(dismissed=[{"id": "00000001", "reason": f"{REASON} of pay.py"}]))
    project.stage({"pay.py": PAY})
    assert not project.report()["findings"] and not project.report()["findings"]
    assert len(model.requests) == 2
    project.git("reset", "-q")
    (project.root / "pay.py").unlink()
    project.commit(policy())
    project.stage({"pay.py": PAY})
    assert len(project.report()["findings"]) == 1
