import re

import click
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from githarness.findings import Excerpt, Finding
from githarness.report import data, markdown, terminal
from githarness.report.model import FileResult, Report, Usage

HOSTILE = [
    "@name",
    "![x](http://x.test/y)",
    "<img src=x>",
    "`",
    "```",
    "|",
    "\n",
    "\x1b[2J",
    "::error",
    "##[group]",
]
hostile_text = st.lists(st.sampled_from([*HOSTILE, " ", "a", "\\", "# ", "www.x.test"]), min_size=1).map(
    "".join
)


def report_with(title, detail, path, code, suggestion):
    finding = Finding(
        id="3fa9c1d2",
        rule="model",
        severity="critical",
        path=path,
        line=10,
        end_line=10,
        title=title,
        detail=detail,
        suggestion=suggestion,
        evidence="confirmed",
        excerpt=Excerpt(9, ("def mean():", code), range(10, 11)),
    )
    files = [FileResult(path, "reviewed"), FileResult("uv.lock", "skipped", "lock file")]
    usage = Usage(2, 900, 80, 0.0042)
    return Report(run_id="r", status="FAILED", findings=[finding], files=files, usage=usage, seconds=2.5)


def test_the_terminal_report():
    report = report_with(
        "Divides by zero", "Every call raises.", "mean.py", "    return 1 / 0", "    return 1"
    )
    assert click.unstyle(terminal.render(report)).split("\n") == [
        "Critical  mean.py:10  3fa9c1d2",
        "  Divides by zero",
        "     9 │ def mean():",
        "  > 10 │     return 1 / 0",
        "  Every call raises.",
        "  Suggested fix:",
        "  +    │     return 1",
        "",
        "Skipped: uv.lock (lock file)",
        "githarness: Failed: 1 Critical · 1 file reviewed, 1 skipped · 2.5 s · $0.0042",
    ]


@given(hostile_text)
def test_text_stays_text_in_a_terminal_or_log(text):
    report = report_with(*[text] * 5)
    for output in (
        re.sub(r"\x1b\[\d+m", "", terminal.render(report)),
        data.render(report),
        markdown.render(report),
    ):
        assert not re.search(r"\x1b|##\[|^\s*::", output, re.MULTILINE)


@given(hostile_text)
@example("`a``b` <img src=x> `")
def test_text_stays_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown.render(report_with(*[text] * 5)))
    inline = [child for token in tokens for child in token.children or []]
    assert not {token.type for token in tokens + inline} & {"html_block", "html_inline", "image", "link_open"}
    assert [token.type for token in tokens].count("heading_open") == 1
    assert not any(re.search(r"@\w|://|www\.", token.content) for token in inline if token.type == "text")


def test_a_flood_of_findings_is_counted_not_printed():
    report = report_with(*["x"] * 5)
    report.findings *= 60
    shown = terminal.render(report)
    assert "and 10 more" in shown
    assert "60 Critical" in shown
    assert shown.count("Suggested fix") == 50
