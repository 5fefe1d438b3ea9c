import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.evaluation.case import Commits, Expected, GitCase, load_case, load_cases, save_case
from githarness.evaluation.history import cases_from, fixes_in
from githarness.settings import Settings
from tests.support.project import Project

BUGGY = '''def total(price, discount):
    """What is owed."""
    # the sum
    log(price)
    return price + discount  # owed
'''
FIXED = BUGGY.replace("+", "-")


def built(project):
    return cases_from(project.repository, fixes_in(project.repository), Settings.model_construct())


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_the_blamed_commit_is_reviewed_and_only_the_judge_sees_the_fix(tmp_path, model, object_format):
    project = Project(tmp_path / "project", f"--object-format={object_format}")
    project.commit({"README.md": "A project.\n"})
    blamed = project.commit({"pay.py": BUGGY})
    project.commit({"pay.py": None, "zahlung ü.py": BUGGY}, "Rename")
    project.commit({"zahlung ü.py": FIXED}, "Fix overcharging")
    model.finds("pay.py", "return price + discount")
    model.script["judge"] = {"matches": [{"expected": 1, "finding": 1}]}
    result = project.report("--from-history", "--out", "cases", command="eval")
    (case,) = load_cases(project.root / "cases").values()
    assert (case.git.head, case.expected[0].path, case.expected[0].line) == (blamed, "pay.py", 5)
    assert result["model"]["f1"] == 1
    for later in ("overcharging", "price - discount"):
        assert [request.stage for request in model.sent() if later in request.text] == ["judge"]


@pytest.mark.parametrize(
    "fix",
    [
        {"pay.py": BUGGY.replace("the sum", "the total")},
        {"pay.py": BUGGY.replace("# owed", "# due")},
        {"pay.py": BUGGY.replace("What is owed", "The bill")},
        {"pay.py": BUGGY.replace("    log(price)\n", ""), "other.py": "log(price)\n"},
        {"pay.py": BUGGY.replace("    ", "\t")},
        {"tests/test_pay.py": FIXED},
    ],
)
def test_comments_tests_and_moved_lines_blame_nothing(project, fix):
    project.commit({"pay.py": BUGGY, "tests/test_pay.py": BUGGY})
    project.commit(fix, "Fix the total")
    assert built(project) == {}


def test_a_large_commit_is_no_case(project):
    project.commit({"pay.py": BUGGY, "table.py": "x = 1\n" * 500})
    project.commit({"pay.py": FIXED}, "Fix the total")
    result = project.run("eval", "--from-history")
    assert result.returncode == 2
    assert "No fix" in result.stderr


def test_a_fix_to_a_local_only_file_is_not_described(project):
    project.commit({"pay.py": BUGGY})
    project.commit({"pay.py": FIXED}, "Fix the total")
    assert len(built(project)) == 1
    project.commit({"quality-gates.json": '{"localOnly": ["pay.py"]}'})
    assert built(project) == {}


def test_a_dry_run_asks_nothing_and_keeps_corrected_labels(project, model):
    for name in ("a.py", "b.py"):
        project.commit({name: BUGGY})
        project.commit({name: FIXED}, "Fix the total")
    options = ("--from-history", "--dry-run", "--out", "cases")
    assert project.report(*options, "--limit", "1", command="eval")["cases"] == 1
    (file,) = (project.root / "cases").iterdir()
    assert 'clone = ".."' in file.read_text()
    file.write_text(corrected := file.read_text().replace("major", "minor"))
    assert project.report(*options, command="eval")["cases"] == 2
    assert (file.read_text(), model.sent()) == (corrected, [])


@given(st.text("a \n\t\\\"'é\0\x1b\x7f").map(str.strip).filter(bool))
def test_a_saved_description_reads_back_the_same(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "saved.toml"
    expected = [Expected(path="a.py", severity="major", description=text)]
    save_case(GitCase(git=Commits(clone=".", base="a", head="b"), expected=expected), file)
    assert load_case(file).expected == expected


def test_a_fix_that_names_its_cause_comes_first_even_if_it_only_adds(project):
    cause = project.commit({"lock.py": "def take(lock):\n    lock.acquire()\n"})
    project.commit(
        {"lock.py": "def take(lock):\n    lock.acquire()\n    lock.release()\n"},
        f"Let go\n\nFixes: {cause[:9]}",
    )
    blamed = project.commit({"pay.py": BUGGY})
    project.commit({"pay.py": FIXED}, "Fix overcharging")
    assert [case.git.head for case in built(project).values()] == [cause, blamed]


def test_a_commit_with_a_missing_object_is_skipped(project):
    blamed = project.commit({"pay.py": BUGGY})
    project.commit({"pay.py": FIXED}, "Fix overcharging")
    project.commit({"fee.py": BUGGY + "fee = 1\n"})
    lost = project.git("rev-parse", "HEAD:fee.py")
    project.commit({"fee.py": FIXED + "fee = 1\n"}, "Fix the fee")
    (project.root / ".git/objects" / lost[:2] / lost[2:]).unlink()
    assert [case.git.head for case in built(project).values()] == [blamed]
