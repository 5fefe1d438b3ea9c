"""Markdown from `templates/`. Outside text goes through a filter, so it cannot mention, link or embed."""

import re
from collections.abc import Callable, Iterable
from textwrap import dedent
from typing import Any

from githarness.report import wording
from githarness.report.model import Report
from githarness.resources import templates
from githarness.text import collapse_whitespace, escape_for_log, printable, split_lines

_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_FENCED = re.compile(
    r"(?ms)^ *(?P<fence>`{3,}+)(?P<language>[a-z]*)[^`\n]*\n(?P<code>.*?)(?:^ *(?P=fence)`* *$|\Z)"
)
_DRAWN_OR_APPLIED = ("suggestion", "mermaid", "plantuml", "math", "geojson", "topojson", "stl", "glql")
_LIST_ITEM = re.compile(r" *([-*]|\d{1,2}\.) +")
_PUNCTUATION = re.compile(r"[\\`*_\[\]|~$]|^[-+=#]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions and links even when they are escaped.
_LINK_START = re.compile(r"@(?=\w)|[#!](?=\d)|:(?=//)|(?i:www)(?=\.)|(?i:gh-)(?=\d)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(report: Report) -> str:
    return fill("report.md.j2", report=report)


def fill(template: str, **values: Any) -> str:
    environment = templates()
    environment.filters |= {"text": text, "prose": prose, "code": code, "fenced": fenced}
    return environment.get_template(template).render(wording=wording, **values).strip()


def text(value: object, link_to: Callable[[str], str | None] = lambda _: None) -> str:
    """One line of prose, in which only code spans keep their meaning. `link_to` gives a span's address."""
    written = ""
    for index, part in enumerate(_CODE_SPAN.split(escape_for_log(collapse_whitespace(str(value))))):
        if not index % 2:
            written += _escaped(part)
        elif not written.endswith("!") and (url := link_to(part)):  # after `!`, a link would be an image
            written += f"[{code(part)}]({url})"
        else:
            written += code(part)
    return re.sub("^/", "\u200b/", written)  # hosts and other bots obey a line that starts with a slash


def prose(value: str, link_to: Callable[[str], str | None] = lambda _: None) -> str:
    """Several lines, in which paragraphs, lists and fenced code keep their meaning too."""
    blocks, start = [], 0
    for block in [*_FENCED.finditer(value), None]:
        lines = []
        for line in split_lines(value[start : block.start() if block else None]):
            item = _LIST_ITEM.match(line)
            lines.append(f"{item[1]} {text(line[item.end() :], link_to)}" if item else text(line, link_to))
        blocks.append("\n".join(lines).strip())
        if block:
            language = "" if block["language"].startswith(_DRAWN_OR_APPLIED) else block["language"]
            blocks.append(fenced(split_lines(dedent(block["code"])), language))
            start = block.end()
    return "\n\n".join(filter(None, blocks))


def code(value: object) -> str:
    # A bar would end a table cell even here, so such text is escaped as prose instead.
    content = escape_for_log(str(value))
    return _escaped(content) if "`" in content or "|" in content else f"`{content}`"


def fenced(lines: Iterable[str], language: str = "") -> str:
    # A suggestion gets committed as it stands, and only ever goes into a comment, never a log.
    content = "\n".join(map(printable if language.startswith("suggestion") else escape_for_log, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"


def _escaped(prose: str) -> str:
    return _LINK_START.sub("\\g<0>\u200b", _PUNCTUATION.sub(r"\\\g<0>", prose)).translate(_ENTITIES)
