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
