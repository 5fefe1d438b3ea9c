"""Markdown from `templates/`. Outside text goes through a filter, so it cannot mention, link or embed."""

import re
from collections.abc import Iterable
from typing import Any

from githarness.report import wording
from githarness.report.model import Report
from githarness.resources import templates
from githarness.text import inert, printable, squeeze

_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_PUNCTUATION = re.compile(r"[\\`*_\[\]|~$]|^[-+=#]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions and links even when they are escaped.
_LINK_START = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?i:www)(?=\.)|(?i:gh-)(?=\d)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(report: Report) -> str:
    return fill("report.md.j2", report=report)


def fill(template: str, **values: Any) -> str:
    environment = templates()
    environment.filters |= {"text": text, "code": code, "fenced": fenced}
    return environment.get_template(template).render(wording=wording, **values).strip()


def text(value: object) -> str:
    """One line of prose, in which only code spans keep their meaning."""
    parts = _CODE_SPAN.split(inert(squeeze(str(value))))
    return "".join(code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def code(value: object) -> str:
    # A bar would end a table cell even here, so such text is escaped as prose instead.
    content = inert(str(value))
    return _escaped(content) if "`" in content or "|" in content else f"`{content}`"


def fenced(lines: Iterable[str], language: str = "") -> str:
    # A suggestion gets committed as it stands, and only ever goes into a comment, never a log.
    content = "\n".join(map(printable if language == "suggestion" else inert, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"


def _escaped(prose: str) -> str:
    return _LINK_START.sub("\\g<0>\u200b", _PUNCTUATION.sub(r"\\\g<0>", prose)).translate(_ENTITIES)
