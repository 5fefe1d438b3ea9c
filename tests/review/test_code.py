import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.review.code import Code


def follow(path, before, line, after):
    code = Code(path, before)
    lines = range(line, line + 1)
    found = (
        Code(path, after).find(code.passage(span), line) for span in (lines, code.statement_around(lines))
    )
    return next((span.start for span in found if span), None)


@pytest.mark.parametrize(
    ("path", "before", "line", "after", "now"),
    [
        ("a.py", "x = f(a, b)\n", 1, "# Why.\nx = f(\n    a,\n    b,  # note\n)\n", 2),
        ("a.py", "x = f(\n    a,\n    b,\n)\n", 2, "y = 1\nx = f(a, b)\n", 2),
        ("a.py", "def f():\n    return a / b\n", 2, "def f():\n    return (\n        a / b\n    )\n", 2),
        ("a.js", "const s = 'a b'\n", 1, 'const s = "a b"; // note\n', 1),
        ("a.go", "x := a+b\n", 1, "\tx := a + b /* sum */\r\n", 1),
        ("a.py", "x = a // b\n", 1, "x = a // c\n", None),
        ("a.py", "x = a\n", 1, "x = a + 1\n", None),
        ("a.py", "x = 'a b'\n", 1, "x = 'ab'\n", None),
        ("a.py", "x = '#1'\n", 1, "x = '#2'\n", None),
        ("a.c", "x = a + b * c;\n", 1, "x = (a + b) * c;\n", None),
    ],
)
def test_layout_and_comments_do_not_count_but_all_else_does(path, before, line, after, now):
    assert follow(path, before, line, after) == now


def test_a_line_is_told_from_its_twin():
    one, two = "def one():\n    return None\n", "def two():\n    return None\n"
    assert follow("a.py", one + two, 4, two + one) == 2
    assert follow("a.py", one + two, 4, one + two.replace("None", "2")) is None
    assert follow("a.py", one + two, 4, one.replace("None", "1") + two) == 4
    assert Code("a.py", one + two).identity(2) != Code("a.py", one + two).identity(4)


@given(
    st.lists(st.text("ab()[]{},;#'\"/* \\", max_size=8), max_size=12),
    st.integers(1, 12),
    st.sampled_from(["a.py", "a.c"]),
)
def test_any_line_is_found_again_below_new_lines(lines, line, path):
    text = "".join(f"{each}\n" for each in lines)
    code = Code(path, text)
    code.identity(line)
    if passage := code.passage(range(line, line + 1)):
        assert code.find(passage, line) == range(line, line + 1)
        assert Code(path, f"new\nlines\n{text}").find(passage, line + 2)
