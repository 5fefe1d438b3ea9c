import ast
import json
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from githarness.findings import Excerpt, Finding
from githarness.git.change import FileVersion
from githarness.review.anchor import QuotedFile
from githarness.review.suggestions import APPLIED, CHANGED, checked_suggestion, with_suggestions

BUG = "return total / count"
FIX = "return total / max(count, 1)"
PYTHON = f"def mean(values, count):\n    total = sum(values)\n    {BUG}\n\n\nprint(mean([], 0))\n"
GO = "package a\n\nfunc f(n int) int {\n\tif n > 9 {\n\t\tlog(n)\n\t\treturn -1\n\t}\n\treturn 1 / n\n}\n"
SHELL = "if true; then\n  cd $dir\n  rm -rf $dir/*\n  echo cleaned\nfi\n"
FENCED = "```sh\nrm -rf /tmp/ x\n```"


def version_of(path, content, mode="100644"):
    data = content if isinstance(content, bytes) else content.encode()
    return FileVersion(None, path, "id", mode, preloaded={"id": data})


def checked(path, content, quote, suggestion, mode="100644"):
    anchor = QuotedFile(version_of(path, content, mode)).locate(quote, None)
    return checked_suggestion(suggestion, quote, anchor)


def finding(version, line, suggestion, end_line=None, severity="major"):
    return Finding(
        id=f"{severity}-{line}",
        rule="model",
        severity=severity,
        path=version.path,
        line=line,
        end_line=end_line or line,
        title="Wrong",
        detail="",
        suggestion=suggestion,
        excerpt=Excerpt.of(version.lines, line, end_line or line),
    )


@pytest.mark.parametrize(
    ("path", "content", "quote", "suggestion", "expected"),
    [
        ("a.py", PYTHON, BUG, f"\n```python\n{FIX}\n```\n", f"    {FIX}"),
        ("a.py", PYTHON, BUG, f"`{FIX}`", f"    {FIX}"),
        ("a.py", PYTHON, BUG, "return (total\n        + 1)", "    return (total\n        + 1)"),
        ("a.py", "x = (1\ny = 2\n", "x = (1", "x = (1)", "x = (1)"),
        ("a.py", "type N = int\nx = 1 / 0\n", "x = 1 / 0", "x = 1", "x = 1"),
        (
            "a.go",
            GO,
            "return 1 / n",
            "if n == 0 {\n\treturn -1\n}\nreturn 1 / n",
            "\tif n == 0 {\n\t\treturn -1\n\t}\n\treturn 1 / n",
        ),
        (
            "a.js",
            "function f() {\n  go();\n}\n",
            "go();",
            "if (a) {\n  go();\n}",
            "  if (a) {\n    go();\n  }",
        ),
        ("a.c", "void f() {\n  i--;\n}\n", "i--;", "++i;", "  ++i;"),
        ("a.sh", SHELL, "$dir/*", '"${dir:?}"/*', '  rm -rf "${dir:?}"/*'),
        ("a.yml", "on:\n  - push\n", "- push", "- push\n- !tag pull", "  - push\n  - !tag pull"),
        ("a.json", '{\n  // a\n  "a": 1,\n  "b": 2\n}', '"a": 1,', '"a": 3,', '  "a": 3,'),
        ("a.md", f"Run:\n\n{FENCED}\n", FENCED, "```sh\nrm -rf /tmp/x\n```", "```sh\nrm -rf /tmp/x\n```"),
        ("a.md", f"Run:\n\n{FENCED}\n", "rm -rf /tmp/ x", "```sh\nrm -rf /tmp/x\n```", "rm -rf /tmp/x"),
        ("a.php", '<?php\necho "Größe" . $a / $n;\n'.encode("cp1252"), "$a / $n", "$a", 'echo "Größe" . $a;'),
    ],
)
def test_a_sound_suggestion_is_kept(path, content, quote, suggestion, expected):
    assert checked(path, content, quote, suggestion) == expected
    anchor = QuotedFile(version_of(path, content)).locate(quote, None)
    whole = "\n".join(anchor.version.lines[number - 1] for number in anchor.span)
    assert checked(path, content, whole, expected) == expected  # as when it comes from the cache


@pytest.mark.parametrize(
    "suggestion",
    [
        "+  rm -rf x",
        "+ rm -rf x",
        "-  rm -rf $dir/*\n  rm -rf x",
        "@@ -3 +3 @@\nrm -rf x",
        "3+  rm -rf x",
        "3 | rm -rf x",
        "```sh\nrm -rf x\n```\nThis is safer.",
        "cd $dir\nrm -rf x",
        "rm -rf x\necho cleaned",
        "rm -rf x\n# ... the rest as before",
        "Quote the variable here",
        "add a check for an empty name",
        "null",
        "    rm -rf x",
        "\trm -rf x",
        "  rm -rf x\nexit",
        "rm -rf $(ls",
        'rm -rf "x',
        "rm -rf x \\",
        "rm -rf [masked-secret]",
        "rm -rf \x1b[0m",
    ],
)
def test_damage_is_seen_without_a_parser(suggestion):
    assert checked("a.sh", SHELL, "rm -rf $dir/*", suggestion) is None


@pytest.mark.parametrize(
    ("path", "content", "quote", "suggestion"),
    [
        ("a.py", PYTHON, BUG, f"if count:\n{FIX}"),
        ("a.py", PYTHON, BUG, "break"),
        ("a.py", PYTHON, BUG, f"def mean(values, count):\n    total = sum(values)\n    {FIX}"),
        ("a.py", "x = int(total / n) + 1\n", "total / n", "int(total / 2)"),
        ("a.py", "x = total / n\n", "total / n", "+ total / 2"),
        ("a.sh", SHELL, "$dir/*", "add a check for an empty name"),
        ("a.go", GO, "return 1 / n", "return 1 /"),
        ("a.go", GO, "log(n)", "\t\tif n > 0 {\n        log(n)\n\t\t}"),
        ("a.json", '{\n  "a": 1,\n  "b": 2\n}', '"b": 2', "'b': 3"),
        ("a.json", '{\n  "a": 1,\n  "b": 2\n}', '"b": 2', '"b": NaN'),
        ("a.json", '{\n  // a\n  "a": 1,\n  "b": 2\n}', '"a": 1,', '"a": 3'),
        ("a.toml", "a = 1\n\n\nb = 2\n", "b = 2", "a = 2"),
        ("a.yaml", "a: 1\nb: 2\n", "a: 1", "a: b: c"),
        ("pom.xml", "<a>\n  <b>1</b>\n</a>\n", "<b>1</b>", "<b>1 & 2</b>"),
        ("Makefile", "all: a\n\tcc a\n", "all: a", "all: a\n    mkdir out"),
        ("a.md", f"Run:\n\n{FENCED}\n", FENCED, "rm -rf /tmp/x"),
        ("a.php", '<?php\necho "Größe" . $a / $n;\n'.encode("cp1252"), "$a / $n", '"余额"'),
        ("a.py", "é = 'é é'\n".encode() + b"x = '\xff' * count\n", "* count", "* 2"),
    ],
)
def test_a_damaging_suggestion_is_withheld(path, content, quote, suggestion):
    assert checked(path, content, quote, suggestion) is None


def test_the_target_of_a_link_gets_no_suggestion():
    assert checked("link", "../target", "../target", "../other", mode="120000") is None


STATEMENTS = st.sampled_from([FIX, "check(count)", f"if count:\n    {FIX}", "with lock:\n    total += 1"])
SLIPS = st.sampled_from(
    [
        lambda code: indent(code, "    "),
        lambda code: indent(code, "  "),
        lambda code: indent(code, "\t"),
        lambda code: indent(code, "+"),
        lambda code: indent(code, "3 "),
        lambda code: f"```python\n{code}\n```",
        lambda code: f"-    {BUG}\n{code}",
        lambda code: f"total = sum(values)\n{code}",
        lambda code: f"{code}\n\n\nprint(mean([], 0))",
        lambda code: code.replace("\n", "\r\n"),
        lambda code: code[:-1],
    ]
)


@settings(max_examples=150)
@given(STATEMENTS, st.lists(SLIPS, max_size=3, unique=True), st.sampled_from([BUG, "total / count"]))
def test_whatever_a_model_does_to_a_fix_the_file_stays_sound(code, slips, quote):
    for slip in slips:
        code = slip(code)
    kept = checked("a.py", PYTHON, quote, code)
    assert kept or slips or quote != BUG
    if kept:
        edited = PYTHON.replace(f"    {BUG}", kept)
        assert [type(node) for node in ast.parse(edited).body] == [ast.FunctionDef, ast.Expr]
        assert edited.count("sum(values)") == edited.count("print(") == 1
        assert not any(line.lstrip().startswith(("+", "-", "3", "`")) for line in kept.split("\n"))


@given(st.text(' \n"ab:,1{}[]`+-\\', max_size=12))
def test_json_stays_json(suggestion):
    content = '{\n  "first": 1,\n  "last": 2\n}\n'
    kept = checked("a.json", content, '"first": 1,', f'"first": {suggestion}')
    assert json.loads(content.replace('  "first": 1,', kept or '"first": 1,'))["last"] == 2


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    has_final_newline=st.booleans(),
    fixed=st.dictionaries(
        st.integers(1, 4), st.tuples(st.integers(1, 3), st.sampled_from(["major", "minor"]))
    ),
)
def test_only_the_fixed_lines_change(encoding, line_end, has_final_newline, fixed):
    def saved(lines):
        return ("\n".join(lines) + "\n" * has_final_newline).replace("\n", line_end).encode(encoding)

    lines = [f'size_{number} = "Größe für {number}"' for number in range(1, 5)]
    version, findings = version_of("a.py", saved(lines)), []
    for line, (count, severity) in fixed.items():
        lines[line - 1] = "\n".join(f'new_{line}_{part} = "größer"' for part in range(count))
        findings.append(finding(version, line, lines[line - 1], severity=severity))
    assert with_suggestions(version, findings) == (saved(lines), {})


def test_of_two_fixes_for_the_same_lines_the_graver_is_taken():
    version = version_of("a.py", "a = 1\nb = 2\n")
    findings = [finding(version, 1, "a, b = 3, 4", 2, "minor"), finding(version, 2, "b = 5")]
    left_out = {"minor-1": "the fix for major-2 changes the same lines"}
    assert with_suggestions(version, findings) == (b"a = 1\nb = 5\n", left_out)


@pytest.mark.parametrize(
    ("now", "why"),
    [
        (b"a = 1\nb = 1 / a  # mine\n", CHANGED),
        (b"a = 1\n", CHANGED),
        (b"assert a\nb = 1 / a\n", APPLIED),
    ],
)
def test_a_file_that_has_moved_on_is_left_alone(now, why):
    found = finding(version_of("a.py", "a = 1\nb = 1 / a\n"), 2, "assert a\nb = 1 / a")
    assert with_suggestions(version_of("a.py", now), [found]) == (now, {found.id: why})
