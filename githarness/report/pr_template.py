"""Putting a draft's sections into a repository's own pull request template, whose text all stays."""

import re
from collections.abc import Mapping

# Comments and code are matched too, so that what looks like a heading inside them is passed over.
_HEADING = re.compile(
    r"<!--(?s:.*?)(?:-->|\Z)|^(?P<fence>```|~~~)(?s:.*?)(?:^(?P=fence)|\Z)"
    r"|^(?P<heading>#{1,6} .*|\*\*[^*\n]+\*\*:? *$|\w.*\n(?:===+|---+) *$)",
    re.MULTILINE,
)
_NOT_FOR_PROSE = re.compile(r"(?i)check ?list|\b(type|kind)s?\b|breaking|changelog|release note")
_SECTIONS = {
    "gates": ("Gates", r"\btest(s|ed|ing)?\b|verif|validat|\bgates?\b|evidence|\bqa\b"),
    "findings": ("Open findings", r"finding|known (issue|problem)|\brisks?\b|limitation|for (the )?reviewer"),
    "summary": ("Summary", r"summary|descri|overview|\bwhat\b|\bchanges\b|purpose"),
}


def filled_in(template: str, sections: Mapping[str, str]) -> str:
    """Each section goes under the first heading that asks for it, or else gets a heading of its own."""
    left = dict(sections)
    headings = [match for match in _HEADING.finditer(template) if match["heading"]]
    starts = [*(match.start() for match in headings), len(template)]
    parts = [template[: starts[0]]]
    for match, end in zip(headings, starts[1:], strict=True):
        parts += [template[match.start() : end], left.pop(_asked_for(match["heading"]), "")]
    own = {name: f"## {_SECTIONS[name][0]}\n\n{text}" for name, text in left.items()}
    parts = [own.pop("summary", ""), *parts, *own.values()]
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def _asked_for(heading: str) -> str:
    if _NOT_FOR_PROSE.search(heading):
        return ""
    return next((name for name, (_, words) in _SECTIONS.items() if re.search(words, heading.lower())), "")
