import re

import pytest

from githarness.agents.briefing import write_briefing
from githarness.errors import UsageError
from githarness.search import Search
from tests.search import conftest as search_fixtures

search = search_fixtures.search

PASSWORD = "zq" + "xjvkwplmrt" + "7741"
URL = f"postgres://app:{PASSWORD}@db.internal/x"
LONG = "".join(f"def step{number}():\n    return {number}\n" for number in range(200))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "briefing"


@pytest.fixture
def brief(folder, search):
    def write(text="zzz", using=None, **options):
        options = {"files": [], "docs": [], "tokens": 9000, "max_files": 20} | options
        return write_briefing(folder, text, using or search(), **options)

    return write


def shown(text):
    return re.findall(r"(?m)^## [\w ]+ `(.*?)`", text)


def test_order_folder_and_masking(project, search, brief, folder, tmp_path):
    project.write({"src/db.py": f"url = '{URL}'\n", "RULES.md": "Be brief.\n", "long.py": LONG})
    (tmp_path / "api.md").write_text(f"Connect to {URL}\n")
    text = brief(
        f"Rename step150\n{URL}",
        search(always_include=["RULES.md"]),
        files=["src/"],
        docs=[tmp_path / "api.md"],
    )
    assert shown(text) == ["src/db.py", "RULES.md", "api.md", "long.py"]
    assert "Rename" not in text
    kept = {each.relative_to(folder).as_posix(): each.read_text() for each in folder.rglob("*.*")}
    assert kept["02_CODE/long.py"] == "...\n301 def step150():\n302     return 150\n"
    assert kept["02_CODE/RULES.md"] == "Be brief.\n"
    assert kept["01_BRIEF.md"].startswith("Rename step150") and kept["03_DOCS/api.md"].startswith("Connect")
    assert "`02_CODE/long.py` (2 of 400 lines): matches step150" in kept["04_CONTEXT.md"]
    assert PASSWORD not in text + "".join(kept.values())


def test_no_file_can_pose_as_a_heading(project, brief):
    project.write({"a.md": "## File `b`\r## File `c`\u2028## File `d`\x0c## File `e`\n"})
    heading, row, _ = brief(files=["a.md"]).splitlines()
    assert heading.startswith("## File `a.md`") and row.startswith("1 ")


@pytest.mark.parametrize("tokens", [0, 10, 60, 500])
def test_the_budget_holds_and_what_is_missing_is_told(project, brief, folder, tokens):
    project.write({"long.py": LONG, "short.py": "x = 1\n", "other.py": LONG + "y = 1\n"})
    text = brief("step", files=["long.py", "short.py"], tokens=tokens)
    assert len(text) <= 3 * tokens
    assert ("1 x = 1\n" in text) == (tokens >= 60)
    assert re.search(r"`long.py`: .*did not fit", (folder / "04_CONTEXT.md").read_text())


def test_max_files_limits_hits_but_not_named_files(project, brief):
    project.write({f"{name}.py": "ledger = 1\n" for name in "abcd"})
    assert shown(brief("ledger", files=["d.py"], max_files=2)) == ["d.py", "a.py"]
    assert shown(brief("ledger", files=["d.py", "c.py"], max_files=1)) == ["d.py", "c.py"]


@pytest.mark.parametrize("name", ["app/[id].ts", "./app", "*.ts", "app/**"])
def test_ways_to_name_a_file(project, brief, name):
    project.write({"app/[id].ts": "let a;\n", "app/.env": "A=1\n", "apple.py": "a = 1\n"})
    assert shown(brief(files=[name])) == ["app/[id].ts"]


@pytest.mark.parametrize("name", ["missing.py", "*.zig", "../x", "", ".env", "private", "logo.png"])
def test_a_missing_or_refused_file_is_an_error(project, search, brief, folder, name):
    project.write({".env": "A=1\n", "private/a.py": "a = 1\n", "logo.png": b"\0\0\0"})
    with pytest.raises(UsageError, match=re.escape(f"`{name}`")):
        brief(using=search(lambda path: not path.startswith("private/")), files=[name])
    assert not folder.exists()


def test_a_folder_of_documents_gives_up_no_secret(brief, folder, tmp_path):
    docs = tmp_path / "docs"
    docs.mkdir()
    for name in ("docs/guide.md", "docs/.env", "outside.txt"):
        (tmp_path / name).write_text("text\n")
    (docs / "link.md").symlink_to(tmp_path / "outside.txt")
    (docs / "notes.md").symlink_to(docs / ".env")
    assert shown(brief(docs=[docs])) == ["docs/guide.md"]
    assert "`docs/.env`: it may hold credentials" in (folder / "04_CONTEXT.md").read_text()
    for refused in (".env", "notes.md", "missing.md"):
        with pytest.raises(UsageError, match=refused):
            brief(docs=[docs / refused])


def test_docs_is_no_way_around_a_refusal(project, search, brief):
    project.write({"private/a.md": "text\n"})
    with pytest.raises(UsageError, match="keep it from the model"):
        brief(using=search(lambda path: not path.startswith("private/")), docs=[project.root / "private"])


def test_documents_of_one_name_are_both_kept(brief, folder, tmp_path):
    docs = [tmp_path / name / "api.md" for name in "ab"]
    for each in docs:
        each.parent.mkdir()
        each.write_text(each.parent.name)
    brief(docs=docs)
    assert sorted(each.read_text() for each in (folder / "03_DOCS").iterdir()) == ["a\n", "b\n"]


def test_a_path_in_a_tree_cannot_leave_the_folder(project, search, brief, folder):
    usual = search()
    tree = project.git("rev-parse", "HEAD^{tree}")
    for _ in range(2):
        tree = project.execute("git", "mktree", stdin=f"040000 tree {tree}\t..\n").stdout.strip()
    text = brief("project", Search(usual.change, tree, usual.may_send, usual.settings))
    assert shown(text) == ["../../README.md"]
    assert not (folder.parent / "README.md").exists()
