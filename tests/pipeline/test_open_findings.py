import json

import pytest

from tests.pipeline.looping import BUG, BUGGY, SHOP
from tests.support.hooks import succeed
from tests.support.model import Http

REFUTED = {"verdicts": [{"finding": 1, "keep": False, "severity": "critical", "reason": "Guarded."}]}
SPLIT = BUGGY.replace(BUG, "return total / (\n        count - count\n    )")


def test_a_finding_stays_through_an_amend_a_rebase_a_squash_and_moves(loop):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    loop.model.defects.clear()
    assert "1 still open" in loop.commit({"other.py": "x = 1\n"}, "--amend")
    loop.git("switch", "-q", "main")
    assert loop.open() == []
    loop.git("mv", "shop.py", "store.py")
    loop.pusher.publish({"store.py": f"# One\n# Two\n{SHOP}"})
    loop.git("rebase", "-q", "main", "feature")
    assert loop.open() == [("store.py", 7)]
    loop.commit({"store.py": f"# One\n# Two\n# Three\n{BUGGY}"})
    loop.git("reset", "-q", "--soft", "main")
    loop.commit({})
    (now,) = loop.listing()["findings"]
    assert now == found | {"path": "store.py", "line": 8, "endLine": 8}
    assert found["id"] in loop.pusher.stops()


def test_a_finding_follows_its_function_into_another_file(loop):
    loop.commit({"shop.py": BUGGY})
    loop.model.defects.clear()
    function = f"def mean(total, count):\n    {BUG}\n"
    output = loop.commit({"shop.py": BUGGY.replace(function, ""), "sums.py": function})
    assert "fixed" not in output and loop.open() == [("sums.py", 2)]


def test_fixing_the_line_closes_it_and_undoing_the_fix_opens_it(loop):
    loop.model.finds("shop.py", "return max(prices[1:])", "major", title="Skips the first price")
    both = BUGGY.replace("max(prices)", "max(prices[1:])")
    loop.commit({"shop.py": both})
    loop.project.write({"shop.py": both.replace(BUG, "return total / count")})
    assert "Your uncommitted edits change the code of" in succeed(loop.project, "findings")
    assert "1 fixed, 1 still open (1 Major)" in loop.commit(
        {"shop.py": both.replace(BUG, "return total / count")}
    )
    assert "Skips the first price" in loop.pusher.passes()
    loop.git("revert", "--no-edit", "HEAD")
    assert loop.open() == [("shop.py", 5), ("shop.py", 9)]


def test_a_fix_beside_the_line_is_judged_by_reflection(loop):
    loop.commit({"shop.py": BUGGY})
    assert "1 still open" in loop.commit({"shop.py": BUGGY.replace("import math", "import math, sys")})
    loop.model.script["reflection"] = REFUTED
    guarded = BUGGY.replace(f"    {BUG}", f"    if count:\n        return total / count\n    {BUG}")
    output = loop.commit({"shop.py": guarded})
    assert "1 fixed" in output and "still open" not in output and loop.open() == []
    calls = len(loop.model.requests)
    loop.pusher.passes()
    assert len(loop.model.requests) == calls
    loop.git("switch", "-q", "-c", "earlier", "HEAD^")
    assert loop.open() == [("shop.py", 5)]


def test_a_finding_on_unchanged_code_belongs_to_the_branch_that_caused_it(loop):
    finding = {"path": "shop.py", "line": 9, "quote": "return max(prices)", "severity": "major"}
    loop.model.script["critique"] = {"findings": [finding | {"title": "Now empty", "scenario": "It raises."}]}
    loop.commit({"cart.py": "from shop import largest\n\nTOP = largest([])\n"})
    assert loop.open() == [("shop.py", 9)]
    loop.git("switch", "-q", "main")
    assert loop.open() == []


def test_a_finding_on_removed_code_is_open_until_the_code_is_back(loop):
    finding = {"path": "shop.py", "line": 1, "quote": "import math", "severity": "critical"}
    loop.model.script["critique"] = [
        {"findings": [finding | {"title": "Gone", "scenario": "It raises."}]},
        {"findings": []},
    ]
    loop.commit({"shop.py": SHOP.removeprefix("import math\n")})
    assert "1 still open" in loop.commit({"shop.py": SHOP.replace("import math", "import sys")})
    assert "1 fixed" in loop.commit({"shop.py": SHOP.replace("import math", "import math\nimport sys")})
    assert loop.open() == []


def test_a_deleted_test_is_open_until_it_is_back(loop):
    one, two = (f"def test_{name}():\n    assert {name}([1]) == 1\n\n\n" for name in ("largest", "smallest"))
    loop.project.commit({"test_shop.py": one + two})
    loop.commit({"test_shop.py": one})
    assert "1 still open" in loop.commit({"test_shop.py": f"import shop\n\n\n{one}"})
    assert [each["rule"] for each in loop.listing()["findings"]] == ["weakened-test"]
    assert "1 fixed" in loop.commit({"test_shop.py": f"import shop\n\n\n{one}{two}"})


def test_what_the_default_branch_already_has_is_not_another_branchs_to_fix(loop):
    loop.git("switch", "-q", "main")
    loop.commit({"shop.py": BUGGY})
    loop.pusher.publish()
    assert loop.open() == [("shop.py", 5)]
    loop.git("switch", "-q", "-c", "next")
    assert "still open" not in loop.commit({"other.py": "x = 1\n"}) and loop.open() == []
    loop.pusher.passes()


@pytest.mark.parametrize("edited", [BUGGY.replace(BUG, f"{BUG}  # on purpose"), SPLIT])
def test_the_teams_dismissal_survives_a_comment_or_a_reformat(loop, edited):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    succeed(loop.project, "dismiss", found["id"][:4], "--reason", "It must raise.", "--team")
    (entry,) = json.loads((loop.project.root / "quality-gates.json").read_text())["dismissed"]
    assert (entry["id"], entry["reason"]) == (found["id"], "It must raise.") and loop.open() == []
    loop.project.commit({"quality-gates.json": (loop.project.root / "quality-gates.json").read_text()})
    for name in ("decisions.jsonl", "findings.json"):  # as in a colleague's clone
        (loop.project.root / ".git/githarness" / name).unlink()
    loop.model.defects[0]["quote"] = "return total / ("
    loop.project.stage({"shop.py": edited})
    report = loop.project.report()
    assert (report["findings"], report["dropped"]) == ([], {"dismissed": 1})
    loop.project.stage({"shop.py": BUGGY.replace("count - count", "count * 0")})
    assert len(loop.project.report()["findings"]) == 1


def test_a_reformat_keeps_a_finding_open_under_its_id_but_not_its_suggestion(loop):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    loop.project.commit({"shop.py": SPLIT})
    (now,) = loop.listing(found["id"][:3])["findings"]
    assert (now["id"], now["line"], now["endLine"], now["suggestion"]) == (found["id"], 5, 7, None)


def test_ask_answers_about_a_finding_and_names_a_wrong_id(loop):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    loop.model.script["answer"] = "Because count - count is 0.\x1b[2J"
    answer = succeed(loop.project, "ask", found["id"][:5], "why", "is it wrong?")
    assert answer.startswith("Because count - count is 0.") and "\x1b" not in answer
    assert (
        "why is it wrong?" in loop.model.sent("answer")[0].text and BUG in loop.model.sent("answer")[0].text
    )
    result = loop.project.run("ask", "zz", "why?")
    assert result.returncode == 2 and "No open finding has an id that starts with `zz`" in result.stderr


def test_an_empty_repository_has_no_findings(tmp_path):
    from tests.support.project import Project

    assert "No open findings" in succeed(Project(tmp_path / "empty"), "findings")


@pytest.mark.parametrize("checkout", [("branch", "-M", "trunk"), ("switch", "-q", "--detach")])
def test_with_no_default_branch_to_leave_them_to_every_finding_is_listed(project, model, checkout):
    model.finds("shop.py", BUG)
    project.commit({"shop.py": BUGGY})
    project.report("HEAD")
    project.git(*checkout)
    assert len(project.report(command="findings")["findings"]) == 1


def test_a_first_commit_that_no_model_saw_does_not_look_clean(tmp_path, model):
    from tests.support.project import Project

    project = Project(tmp_path / "new")
    project.commit({"shop.py": SHOP})
    assert "1 file not reviewed" in succeed(project, "findings")


@pytest.mark.parametrize("holds", [True, False])
def test_an_unverified_finding_is_listed_until_a_review_completes(loop, holds):
    loop.model.script["reflection"] = Http(401, {"error": {"message": "Wrong key"}})
    loop.commit({"shop.py": BUGGY})
    assert [finding["evidence"] for finding in loop.listing()["findings"]] == ["unverified"]
    assert "it is fixed only by id" in succeed(loop.project, "fix")
    loop.model.script["reflection"] = loop.model.keep_all if holds else REFUTED
    assert ("Division by zero" in (loop.pusher.stops if holds else loop.pusher.passes)()) == holds
    assert [finding["evidence"] for finding in loop.listing()["findings"]] == (["confirmed"] if holds else [])


def test_a_failed_review_that_is_published_names_its_commit_and_stays_off_other_branches(loop):
    loop.git("switch", "-q", "main")
    loop.model.script["critique"] = Http(401, {"error": {"message": "Wrong key"}})
    loop.commit({"shop.py": BUGGY})
    command = f"githarness review {loop.git('rev-parse', 'HEAD')[:12]}"
    assert loop.listing()["notes"] == [f"A push will review those files. To do so now: {command}"]
    loop.pusher.publish()
    assert loop.listing()["notes"] == [f"To review those files: {command}"]
    loop.git("switch", "-q", "-c", "next")
    assert loop.listing()["exit"] == 0


def test_fixing_a_finding_twice_says_that_its_fix_is_there(loop):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    succeed(loop.project, "fix", found["id"])
    assert "Its fix is already in the file" in succeed(loop.project, "fix", found["id"])


def test_a_copy_of_a_defect_above_it_is_a_finding_of_its_own(loop):
    loop.commit({"shop.py": BUGGY})
    copied = f"def share(total, count):\n    {BUG}\n\n\n{BUGGY}"
    loop.model.defects[0] |= {"line": 2, "title": "The share divides by nothing"}
    assert "The share divides by nothing" in loop.commit({"shop.py": copied})
    assert loop.open() == [("shop.py", 2), ("shop.py", 9)]


def test_a_dismissal_that_leaves_the_policy_ends_in_the_clone_that_gave_it(loop):
    loop.commit({"shop.py": BUGGY})
    (found,) = loop.listing()["findings"]
    succeed(loop.project, "dismiss", found["id"], "--reason", "It must raise.", "--team")
    assert loop.open() == []
    assert "delete its entry from quality-gates.json" in loop.project.run("findings", found["id"]).stderr
    loop.project.write({"quality-gates.json": None})
    assert loop.open() == [("shop.py", 5)]
    loop.commit({"shop.py": SHOP})
    assert "No open finding" in loop.project.run("findings", found["id"]).stderr


def test_a_push_asks_again_once_a_dismissal_that_reflection_saw_is_withdrawn(loop):
    loop.git("switch", "-q", "main")
    loop.pusher.set_policy(dismissed=[{"id": "0123abcd", "reason": "In shop.py, division may raise."}])
    loop.git("rebase", "-q", "main", "feature")
    loop.model.script["reflection"] = [REFUTED, loop.model.keep_all]
    assert "No findings" in loop.commit({"shop.py": BUGGY})
    assert "division may raise" in loop.model.sent("reflection")[0].text
    loop.git("switch", "-q", "main")
    loop.pusher.set_policy(dismissed=[])
    loop.git("rebase", "-q", "main", "feature")
    assert "Division by zero" in loop.pusher.stops()


def test_a_change_that_withdraws_a_dismissal_is_not_guided_by_it(loop):
    loop.git("switch", "-q", "main")
    loop.pusher.set_policy(dismissed=[{"id": "0123abcd", "reason": "In shop.py, division may raise."}])
    loop.git("rebase", "-q", "main", "feature")
    loop.project.stage({"shop.py": BUGGY, "quality-gates.json": "{}"})
    loop.project.run("review")
    assert "division may raise" not in loop.model.sent("reflection")[0].text.partition("# Change")[0]


def test_failed_reviews_from_a_root_commit_on_are_all_named(loop):
    loop.git("checkout", "-q", "--orphan", "new")
    loop.model.script["critique"] = Http(401, {"error": {"message": "Wrong key"}})
    loop.commit({"shop.py": BUGGY})
    loop.commit({"other.py": "a = 1\n"})
    last, first = (commit[:12] for commit in loop.git("rev-list", "HEAD").split())
    assert f"githarness review {first}; githarness review {first}..{last}" in loop.listing()["notes"][0]
