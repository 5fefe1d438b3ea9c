"""What the summary says that a change does."""

import pytest

from tests.hosts.bot import FIXED, PAY, shown
from tests.support.credentials import github_token

TLS = "verify = False\n"


def note(kind, path, text, line=1):
    return {"kind": kind, "path": path, "line": line, "text": text}


def test_a_note_lasts_as_long_as_its_code_and_costs_no_call(github, review, model):
    first = [
        note("does", "pay.py", "Adds an average."),
        note("look", "pay.py", f"Ask @admin about {github_token()}.", line=2),
        note("look", "invented.py", "Invented."),
        note("unmentioned", "net.py", "Turns TLS checks off."),
    ]
    model.script["critique"] = [{"findings": [], "overview": first}, {"findings": []}]
    pull = github.open_pull({"pay.py": PAY, "net.py": TLS})
    review(pull)
    summary = shown(pull)
    assert "\n\nAdds an average.\n\n**Look first** · [`pay.py:2`](" in summary and "Invented" not in summary
    assert "**Not in the description** · [`net.py:1`](" in summary
    assert "@admin" not in summary and github_token() not in summary
    for asks_model in (False, True):
        review(pull, asks_model=asks_model)
        assert shown(pull) == summary
    pull.body = "It also turns TLS checks off."
    review(pull)
    assert "**Not in an earlier description**" in shown(pull) and len(model.requests) == 1
    pull.push({"net.py": "verify = True\n"})
    review(pull)
    assert "Adds an average." in shown(pull) and "TLS" not in shown(pull)


@pytest.mark.parametrize(
    "overview", [None, "It adds.", [7, {"kind": "praise", "text": "Good"}], {"kind": "does"}]
)
def test_a_malformed_overview_costs_no_finding(buggy, review, model, overview):
    model.script["critique"] = lambda request: model.critique(request) | {"overview": overview}
    report = review(buggy).report
    assert (len(report.findings), report.overview, len(model.requests)) == (1, [], 2)


def test_the_clones_cache_keeps_the_overview_where_its_code_moves(project, model):
    notes = [note("look", "pay.py", "Rounding.", line=22), note("unmentioned", "pay.py", "Nothing was said.")]
    model.script["critique"] = {"findings": [], "overview": notes}
    above = "\n" * 20
    project.commit({"pay.py": above + PAY})
    project.stage({"pay.py": above + FIXED})
    assert [(note["text"], note["line"]) for note in project.report()["overview"]] == [("Rounding.", 22)]
    project.commit({"pay.py": f"\n{above}{PAY}"})
    project.stage({"pay.py": f"\n{above}{FIXED}"})
    assert [note["line"] for note in project.report()["overview"]] == [23] and len(model.requests) == 1
