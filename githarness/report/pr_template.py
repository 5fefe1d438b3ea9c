"""Filling in a repository's own template for pull requests."""

import re
from collections.abc import Mapping

_CODE = r"^(?P<fence>```|~~~)(?s:.*?)(?:^(?P=fence)|\Z)"  # matched so that it is passed over
_COMMENT = re.compile(rf"(?m){_CODE}|<!--(?s:.*?)(?:-->|\Z)")
_ALL_ABOVE = re.compile(
    r"(?im)\A(?s:.*)^(?!- ).{0,80}\b(delete|remove) .{0,30}(everything|instructions).{0,60}(above|\U0001f446).*"
)
# A placeholder, or an imperative with its wrapped lines. Headings and lists are never instructions.
_INSTRUCTION = re.compile(
    rf"(?m){_CODE}|^\\<.*\\> *$|^(?:> *)?[_(\[]?\*?"
    r"(?i:please|briefly|describe|explain|provide|summari[sz]e|include|list|delete|remove|replace|write)"
    r" (?!.*\n(?:===|---)).*(?:\n[a-z].*)*"
)
_HEADING = re.compile(rf"(?m){_CODE}|^(?P<heading>#{{1,6}} .*|\*\*[^*\n]+\*\*:? *$|\w.*\n(?:===+|---+) *$)")
_NOT_FOR_PROSE = re.compile(r"(?i)check ?list|\b(type|kind)s?\b|breaking|changelog|release note")
_SECTIONS = {
    "gates": ("Gates", r"\btest(s|ed|ing)?\b|verif|validat|\bgates?\b|evidence|\bqa\b"),
    "findings": (
        "Open findings",
        r"finding|known (issue|problem)|\brisks?\b|limitation|for (the |your )?reviewer",
    ),
    "summary": ("Summary", r"summary|descri|overview|\bwhat\b|\bchanges\b|purpose"),
}


def without_instructions(template: str) -> str:
    """The template without its comments, and the lines that tell an author what to write."""

    def code_only(found: re.Match[str]) -> str:
        return found[0] if found["fence"] else ""

    kept = _INSTRUCTION.sub(code_only, _ALL_ABOVE.sub("", _COMMENT.sub(code_only, template)))
    return re.sub(r"\n\s*\n", "\n\n", kept)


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
