import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.credentials import github_token


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("grep", {"pattern": "absent"}, "No match."),
        ("grep", {"pattern": "("}, "Error"),
        ("find_symbol", {"name": "absent"}, "nowhere in this repository"),
        ("list_files", {"path": "absent"}, "No files there."),
        ("git_diff", {"path": "README.md"}, "No changes there."),
        ("read_file", {"path": "docs/README.md"}, "Did you mean README.md?"),
        ("read_file", {"path": "README.md", "start_line": 9}, "has only 1 line"),
    ],
)
def test_a_call_that_finds_nothing_says_so(tools, tool, arguments, said):
    assert said in tools()(tool, **arguments)


def test_the_reviewed_tree_is_read_and_not_the_disk(project, tools):
    project.commit({"a.py": "state = 'old'\n"})
    project.stage({"a.py": "state = 'staged'\n"})
    project.write({"a.py": "state = 'on disk'\n", "untracked.py": "state = 1\n"})
    call = tools()
    assert call("grep", pattern=r"state\s=") == "## a.py:1\n1 state = 'staged'"
    assert "1 state = 'old'" in call("read_file", path="a.py", before=True)
    assert call("git_diff", path="a.py") == "## a.py\n-state = 'old'\n1+state = 'staged'"


def test_a_long_result_says_what_is_left(project, tools):
    project.commit({"a.py": "hit = 1\n" * 50, "b.go": "hit := 1\n", "long.txt": "line\n" * 450})
    call = tools()
    assert call("grep", pattern="hit").endswith("11 more left out, in a.py, b.go.")
    assert call("grep", pattern="hit", path="*.go") == "## b.go:1\n1 hit := 1"
    assert call("read_file", path="long.txt").endswith("read lines 401 to 450.")


def test_a_search_tells_nothing_of_a_masked_value(project, tools):
    token = github_token()
    project.commit({"a.py": "hit = 1\n" * 50 + f"key = '{token}'\n"})
    call = tools()
    assert call("grep", pattern=f"hit|{token[:8]}") == call("grep", pattern="hit|ghp_nope")
    assert token not in call("read_file", path="a.py")


def test_no_call_reveals_a_withheld_file(project, tools):
    hidden = "def hidden_name():\n    return 'CONFINED'\n" + "# filler\n" * 9
    project.commit({"quality-gates.json": '{"localOnly": ["vault/**"]}', ".env": "A=CONFINED\n"})
    project.commit(
        {"vault/kept.py": hidden, "vault/out.py": hidden + "a = 1\n", "in.py": "CONFINED = 2\n" * 9}
    )
    (project.root / "link").symlink_to("vault")
    project.git("add", "link")
    project.git("mv", "vault/out.py", "out.py")
    project.git("mv", "in.py", "vault/in.py")
    call = tools()
    parts = ["vault", "link", "kept.py", "out.py", "in.py", ".env", "..", ".", "*", "*.py", ""]

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(parts), max_size=3).map("/".join), st.booleans())
    def check(path, before):
        assert "CONFINED" not in call("read_file", path=path, before=before) + call("git_diff", path=path)
        assert call("grep", pattern="CONFINED", path=path) == call("grep", pattern="absent", path=path)
        assert "kept.py" not in call("list_files", path=path)

    check()
    assert "nowhere" in call("find_symbol", name="hidden_name")


@pytest.mark.parametrize(
    "name", ["", ".", "../x", "/etc/passwd", ".git/config", "a\nb", "\0", "\ud800", "x" * 9999]
)
def test_an_odd_argument_opens_nothing(tools, name):
    call = tools()
    assert call("read_file", path=name).startswith("Error")
    assert "##" not in call("find_symbol", name=name)


def test_a_tree_larger_than_the_memory_kept_is_searched_whole(project, tools, monkeypatch):
    monkeypatch.setattr("githarness.tools.tree_text._SEGMENT_BYTES", 10)
    project.commit({f"f{n:02}.txt": f"first\r\nneedle {n}\r\n" for n in range(30)})
    assert tools()("grep", pattern=r"^needle \d+$").count("2 needle") == 30


@pytest.mark.parametrize("path", ["app.py", "shop/", "src/shop", "**/*.{py,rst}", "src/**/*.py", "shop/*.py"])
def test_a_path_may_be_a_name_or_a_pattern(project, tools, path):
    project.commit({"other.txt": "needle\n"})
    project.stage({"src/shop/app.py": "needle = 1\n"})
    call = tools()
    assert call("grep", pattern="needle", path=path) == "## src/shop/app.py:1\n1 needle = 1"
    assert call("list_files", path=path) == "src/shop/app.py"
    assert call("git_diff", path=path).endswith("1+needle = 1")


def test_a_long_diff_is_paged(project, tools):
    project.stage({"a.py": "".join(f"value_{n} = compute_something({n})\n" for n in range(1, 901))})
    call = tools()
    start = int(call("git_diff", path="a.py").removesuffix(".").rpartition("It goes on from line ")[2])
    rows = call("git_diff", path="a.py", start_line=start).split("\n")
    assert (rows[1].partition("+")[0], rows[-1].partition("+")[0]) == (str(start), "900")
    assert call("read_file", path="a.py", start_line=899, end_line=-1).count("value_") == 2


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *((name, name) for name in ("~a.py", "a:b.py", "a.py ", "a\\b.py", "{{name}}/a.py", "{a,b}.py")),
        ("a\nb.py", "a\\nb.py"),
        ("\udcff.py", "\\udcff.py"),
    ],
)
def test_a_file_is_found_by_the_name_that_is_listed(project, tools, name, shown):
    project.stage({name: "needle = 1\n"})
    call = tools()
    assert shown in call("list_files").split("\n")
    assert call("read_file", path=shown).endswith("1 needle = 1")
    assert call("grep", pattern="needle", path=shown).endswith("1 needle = 1")
    assert call("git_diff", path=shown).endswith("1+needle = 1")


@pytest.mark.parametrize("path", ["app/[id]/*.tsx", "{app,lib}/**/*.{ts,tsx}", "pag?.tsx", "*/[o-q]age.tsx"])
def test_patterns_of_paths(project, tools, path):
    project.stage({"app/[id]/page.tsx": "a\n", "app/d/other.css": "a\n"})
    assert tools()("list_files", path=path) == "app/[id]/page.tsx"


def test_null_stands_for_an_argument_left_out(project, tools):
    project.stage({"a.py": "needle = 1\n"})
    call = tools()
    assert call("read_file", path="a.py", start_line=None, before=None) == call("read_file", path="a.py")
    assert call("grep", pattern="needle", path=None) == call("grep", pattern="needle")


def test_an_error_that_repeats_a_broken_character_can_be_sent(tools):
    assert b"no tool `a\\ud83d`" in tools()("a\ud83d").encode()


def test_a_file_that_became_a_link_shows_its_own_change(project, tools):
    project.commit({"a.py": "old = 1\n", "b.py": "other = 1\n"})
    (project.root / "a.py").unlink()
    (project.root / "a.py").symlink_to("b.py")
    project.git("add", "-A")
    call = tools()
    assert call("git_diff", path="a.py") == "## a.py\n-old = 1\n1+b.py"
    assert call("read_file", path="a.py", before=True).endswith("1 old = 1")
    assert call("read_file", path="a.py").endswith("1 other = 1")


def test_a_withheld_link_does_not_tell_where_it_leads(project, tools):
    (project.root / "private").symlink_to("customer-name")
    project.git("add", "-A")
    project.commit({"quality-gates.json": '{"version": 1, "localOnly": ["private"]}'})
    assert tools()("read_file", path="private").startswith("Error: Refused: private: localOnly")


def test_a_costly_search_is_ended(project, tools, monkeypatch):
    monkeypatch.setattr("githarness.tools.read_tools._SEARCH_SECONDS", 0.1)
    project.commit({"a.txt": "".join(random.Random(0).choices("ab ", k=4_000_000))})
    assert "takes too long" in tools()("grep", pattern="a.{200}b.{200}QQ")


@pytest.mark.parametrize("filler", ["a\n", "a "])
def test_a_match_is_found_wherever_a_step_of_the_search_ends(project, tools, filler):
    steps = (1 << 16, 1 << 17, 3 << 16)
    project.commit({f"{size}.txt": filler * (size // 2 - 1) + "needle" + filler * 9 for size in steps})
    call = tools()
    assert call("grep", pattern="needle").count("## ") == len(steps)
    assert call("grep", pattern="^edle|ne$") == "No match."


@pytest.mark.parametrize("padding", [0, 200_000], ids=["small", "large"])
def test_a_masked_line_is_found_by_its_visible_part_alone(project, tools, padding):
    project.commit({"a.py": 'DB_PASSWORD = "Tq7vLx9Zr2Kp"\n' + "x = 1\n" * padding})
    call = tools()
    assert "1 DB_PASSWORD = " in call("grep", pattern="DB_PASS")
    assert "a.py: defines `DB_PASSWORD`" in call("find_symbol", name="DB_PASSWORD")
    for guess in ('= "§', '= "(§|.masked)', '= "($|§)', '= "§|secret', 'DB_PASS|= "§'):
        right, wrong = (call("grep", pattern=guess.replace("§", start)) for start in ("Tq", "Zz"))
        assert right == wrong


@pytest.mark.parametrize("path", ["private", "private/a.py", "private/unchanged.py"])
def test_the_diff_of_a_withheld_file_is_refused(project, tools, path):
    policy = '{"version": 1, "localOnly": ["private/**"]}'
    project.commit({"quality-gates.json": policy, "private/unchanged.py": "a = 1\n"})
    project.stage({"private/a.py": "a = 1\n"})
    assert tools()("git_diff", path=path).startswith(f"Error: Refused: {path}: localOnly")


def test_a_long_line_is_marked_as_cut_and_shows_its_match(project, tools):
    project.commit({"a.py": "x = [" + "é, " * 900 + "needle, " + "2, " * 900 + "]\n"})
    call = tools()
    assert call("read_file", path="a.py").endswith("…")
    row = call("grep", pattern="needle").split("\n")[1]
    assert (row[:3], "é, needle, 2" in row, row[-1]) == ("1 …", True, "…")


def test_a_renamed_file_does_not_tell_its_withheld_name(project, tools):
    project.commit(
        {
            "quality-gates.json": '{"version": 1, "localOnly": ["private/**"]}',
            "private/customer.py": "a = 1\n",
        }
    )
    project.git("mv", "private/customer.py", "open.py")
    refusal = tools()("read_file", path="open.py", before=True)
    assert refusal.startswith("Error: Refused: open.py:") and "customer" not in refusal
