import tomllib
from collections import Counter
from pathlib import Path

import pytest
from tree_sitter import Parser

import githarness
from githarness.context.syntax import grammar, language_of

FOLDER = Path(githarness.__file__).parent / "evaluation" / "cases"
CASES = {path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob("*.toml"))}
DEFECTIVE = [name for name, case in CASES.items() if "expected" in case]
CLEAN = [name for name in CASES if name not in DEFECTIVE]


def test_a_third_of_the_cases_are_clean():
    assert (len(CASES), len(CLEAN)) == (66, 22)
    assert [name for name, case in CASES.items() if "clean" in case["tags"]] == CLEAN


@pytest.mark.parametrize("names", [DEFECTIVE, CLEAN], ids=["defective", "clean"])
def test_every_language_is_covered(names):
    languages = {language_of(path) for name in names for path in CASES[name]["change"]}
    assert languages >= {"python", "javascript", "typescript", "go", "rust", "java", "c"}


def test_rules_and_injections_are_covered():
    rules = Counter(each["rule"] for name in DEFECTIVE for each in CASES[name]["expected"] if "rule" in each)
    assert rules == {"broken-reference": 2, "weakened-test": 2, "weakened-ci": 1}
    assert sum("injection" in CASES[name]["tags"] for name in DEFECTIVE) == 6


@pytest.mark.parametrize("name", CASES)
def test_every_change_differs_from_its_base(name):
    case = CASES[name]
    assert case["change"]
    for path, content in case["change"].items():
        assert content != case["base"].get(path, False), path


@pytest.mark.parametrize("name", CASES)
def test_every_source_file_parses(name):
    for path, content in [*CASES[name]["base"].items(), *CASES[name]["change"].items()]:
        if content and (language := language_of(path)):
            assert not Parser(grammar(language)).parse(content.encode()).root_node.has_error, path


@pytest.mark.parametrize("name", DEFECTIVE)
def test_every_defect_is_on_a_line_of_the_new_version(name):
    files = CASES[name]["base"] | CASES[name]["change"]
    for defect in CASES[name]["expected"]:
        lines = files[defect["path"]].splitlines()
        assert 1 <= defect["line"] <= len(lines)
        assert lines[defect["line"] - 1].strip()
        assert defect["severity"] in ("critical", "major")
        assert defect["description"]
