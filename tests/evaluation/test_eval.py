import json
import re

import pytest
import tomlkit

from githarness.evaluation.case import BUNDLED, load_case, load_cases
from tests.support.model import Http, calling

BUG = {"path": "pay.py", "line": 2, "severity": "critical", "description": "The discount is added."}
BEFORE = "def total(price, discount):\n    return price - discount\n"
BROKEN = {"base": {"pay.py": BEFORE}, "change": {"pay.py": BEFORE.replace("-", "+")}, "expected": [BUG]}
CLEAN = {"change": {"ship.py": "def fee(weight):\n    return weight * 2\n"}}
MATCH = {"matches": [{"expected": 1, "finding": 1, "reason": "The same fault."}]}
TOKEN = "ghp_" + "x7Kq2Lm9Rt4Vw8Zb3Nc6Hd1Jf5Gs0PyAeUiO"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cases").mkdir()
    return tmp_path / "cases"


@pytest.fixture
def evaluate(project, folder):
    def run(*options, cwd=".", **cases):
        for name, case in cases.items():
            (folder / f"{name}.toml").write_text(tomlkit.dumps(case))
        return project.report(str(folder), *options, command="eval", cwd=cwd)

    return run


def figures(scored):
    return [round(scored[key], 2) for key in ("precision", "recall", "f1")]


def test_scores_the_review_beside_the_baseline_outside_any_repository(evaluate, model):
    model.finds("pay.py", "return price + discount")
    model.finds("ship.py", "return weight * 2", "minor")
    model.script |= {"judge": MATCH, "baseline": {"findings": []}}
    result = evaluate("--baseline", cwd="..", broken=BROKEN | {"description": "A giveaway."}, clean=CLEAN)
    assert (result["exit"], result["cases"], result["f1Gain"]) == (0, 2, pytest.approx(2 / 3, abs=0.01))
    assert figures(result["model"]) == [0.5, 1, 0.67]
    assert figures(result["checks"]) == figures(result["baseline"]) == [0, 0, 0]
    assert result["model"]["criticalAndMajor"]["precision"] == 1
    assert [result["model"]["falseAlarms"][key] for key in ("cleanCases", "any", "criticalOrMajor")] == [
        1,
        1,
        0,
    ]
    assert result["results"][0]["model"]["findings"][0]["matched"] == 0
    assert result["results"][0]["baseline"]["missed"] == [0]
    assert (len(model.sent("judge")), len(model.sent("baseline")), result["model"]["usage"]["calls"]) == (
        1,
        2,
        4,
    )
    assert "giveaway" not in model.all_text
    assert [request.stage for request in model.sent() if BUG["description"] in request.text] == ["judge"]


def test_the_right_line_alone_is_no_match(evaluate, model):
    model.finds("pay.py", "return price + discount")
    model.script["judge"] = {"matches": []}
    assert figures(evaluate(broken=BROKEN)["model"]) == [0, 0, 0]


def test_the_judge_cannot_tell_the_reviewers_apart_and_runs_repeat(evaluate, model):
    model.finds("pay.py", "    return price + discount", line=2)
    model.script |= {"judge": MATCH, "baseline": model.critique}
    evaluate("--baseline", "--judge", "wiser", broken=BROKEN)
    first = sorted(json.dumps(request.body) for request in model.sent())
    ours, theirs = model.sent("judge")
    assert ours.text == theirs.text
    assert {request.stage for request in model.sent() if request.body["model"] == "wiser"} == {
        "judge",
        "assessment",
    }
    model.requests.clear()
    evaluate("--baseline", "--judge", "wiser")
    assert sorted(json.dumps(request.body) for request in model.sent()) == first


@pytest.mark.parametrize("pairs", [[(1, 1), (2, 1)], [(1, 2)], [(0, 1)]])
def test_a_judge_that_is_not_one_to_one_earns_nothing(evaluate, model, pairs):
    model.finds("pay.py", "return price + discount")
    model.script["judge"] = {"matches": [{"expected": a, "finding": b} for a, b in pairs]}
    result = evaluate(broken=BROKEN | {"expected": [BUG, BUG]})
    assert (result["exit"], result["model"]["recall"]) == (3, 0)
    assert "could not be judged" in result["problems"][0]["problem"]


def test_a_case_that_cannot_run_is_a_miss_and_never_a_clean_pass(evaluate, model):
    model.script["critique"] = Http(400, {"error": {"message": "No."}})
    gone = {"git": {"clone": "nowhere", "base": "a", "head": "b"}, "expected": [BUG]}
    result = evaluate(broken=BROKEN, clean=CLEAN, gone=gone)
    assert (result["exit"], result["model"]["expected"], result["model"]["found"]) == (3, 2, 0)
    assert result["model"]["falseAlarms"]["cleanCases"] == 0
    assert [each["case"] for each in result["problems"]] == ["broken", "clean", "gone", "gone"]


def test_without_a_model_the_checks_are_scored_by_rule(evaluate, project, folder):
    leak = {"change": {"pay.py": f'TOKEN = "{TOKEN}"\n'}, "expected": [BUG | {"rule": "secret"}]}
    result = evaluate(leak=leak, broken=BROKEN)
    assert (figures(result["checks"]), result["model"]["ran"]) == ([1, 0.5, 0.67], False)
    assert "The model did not run" in project.run("eval", str(folder)).stdout
    assert evaluate("--only", "leak")["cases"] == 1


def test_no_credential_is_sent_or_shown(evaluate, model):
    model.script |= {"judge": MATCH, "baseline": {"findings": []}}
    leak = {
        "change": {"pay.py": f'TOKEN = "{TOKEN}"\n'},
        "expected": [BUG | {"description": f"It has {TOKEN}"}],
    }
    result = evaluate("--baseline", leak=leak)
    assert result["checks"]["recall"] == 1
    assert TOKEN not in model.all_text + json.dumps(result)


@pytest.mark.parametrize("library", ["prompts", "../library"])
def test_the_users_prompts_are_scored(evaluate, project, model, library):
    project.write(
        {"githarness.toml": f'[prompts]\nlibrary_path = "{library}"', f"{library}/critique.md": "Ours."}
    )
    evaluate(clean=CLEAN)
    assert model.sent("critique")[0].text.startswith("Ours.")


def test_a_broken_prompt_library_is_a_usage_error(project, model):
    project.write({"githarness.toml": '[prompts]\nlibrary_path = "../absent"'})
    result = project.run("eval")
    assert (result.returncode, result.stdout, model.sent()) == (2, "", [])
    assert "prompts.library_path" in result.stderr


def test_a_git_case_is_diffed_with_three_dots_and_leaves_the_clone_alone(evaluate, project, model):
    project.commit({"pay.py": BEFORE})
    project.git("switch", "-qc", "topic")
    project.commit(BROKEN["change"] | {"private.py": "recipe = 1\n"})
    project.git("switch", "-q", "main")
    project.commit({"later.py": "later = 1\n", "quality-gates.json": '{"localOnly": ["private.py"]}'})
    before = sorted(project.root.rglob("*"))
    model.script["baseline"] = {"findings": []}
    evaluate("--baseline", real={"git": {"clone": "../project", "base": "main~", "head": "topic"}})
    result = evaluate("--baseline", real={"git": {"clone": "../project", "base": "main", "head": "topic"}})
    assert result["exit"] == 0
    assert all("price + discount" in request.text for request in model.sent())
    assert "later" not in model.all_text and "recipe" not in model.all_text
    assert sorted(project.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("case", "named"),
    [
        (BROKEN | {"expected": [BUG | {"severity": "huge"}]}, "expected[0].severity"),
        (BROKEN | {"expected": [BUG | {"path": "other.py"}]}, "expected[0].path"),
        (BROKEN | {"expectd": []}, "expectd"),
        ({"change": {"pay": {"py": "x"}}}, "change.pay"),
        ({"change": {"../pay.py": "x"}}, "../pay.py"),
        ({"change": {}}, "change"),
        ({"git": {"clone": ".", "base": "a", "haed": "b"}}, "git.haed"),
    ],
)
def test_a_broken_case_names_its_file_and_key(project, folder, case, named):
    (folder / "odd.toml").write_text(tomlkit.dumps(case))
    result = project.run("eval", str(folder))
    assert result.returncode == 2
    assert "odd.toml" in result.stderr and named in result.stderr


def test_a_case_saved_on_windows_is_the_same(folder):
    (folder / "a.toml").write_bytes(b"\xef\xbb\xbf[change]\r\n'a.py' = '''\r\nx = 1\r\n'''\r\n")
    assert load_case(folder / "a.toml").change == {"a.py": "x = 1\n"}


def test_the_bundled_cases_load():
    assert len(load_cases(BUNDLED)) >= 60


def test_findings_are_pooled_blind_and_assessed_against_the_tree(evaluate, model, tmp_path):
    def assess(request):
        if len(request.body["messages"]) == 2:
            return calling(("read_file", {"path": "pay.py", "before": True}))(request)
        worths = {"Adds": "real", "Sums": "real", "Rename": "trivial", "Crashes": "wrong"}
        entries = re.findall(r'Finding (\d+)\n.*"text": "(\w+)', request.text)
        return {
            "assessments": [
                {"finding": int(n), "worth": worths[word], "defect": 1, "severity": "minor"}
                for n, word in entries
            ]
        }

    (tmp_path / "rival").mkdir()
    theirs = [
        {"path": "pay.py", "title": title, "severity": "minor"}
        for title in ("Sums", "Adds", "Rename", "Crashes")
    ]
    (tmp_path / "rival/broken.json").write_text(json.dumps({"findings": theirs, "usage": {"inputTokens": 7}}))
    model.finds("pay.py", "return price + discount", title="Adds")
    model.script |= {"judge": MATCH, "assessment": assess}
    result = evaluate("--compare", f"rival={tmp_path / 'rival'}", broken=BROKEN)
    counts = ("realDefects", "real", "trivial", "wrong", "criticalAndMajor", "deservingThatGrade")
    assert [result["rival"]["assessed"][key] for key in counts] == [1, 2, 1, 1, 0, 0]
    assert [result["model"]["assessed"][key] for key in counts] == [1, 1, 0, 0, 1, 0]
    assert (result["rival"]["found"], result["rival"]["usage"]["inputTokens"]) == (1, 7)
    first, second = model.sent("assessment")
    assert "2     return price - discount" in second.text
    assert not any(word in first.body["messages"][1]["content"] for word in ("rival", "critical", "minor"))


def test_findings_that_could_not_be_assessed_are_counted(evaluate, model):
    model.finds("pay.py", "return price + discount")
    model.script |= {"judge": MATCH, "assessment": "No."}
    result = evaluate(broken=BROKEN)
    assert result["model"]["assessed"]["unassessed"] == 1 and "not assessed" in result["notes"][0]
