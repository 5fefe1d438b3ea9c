"""Finding the literals that a name is compared with, on either side of an operator or a call."""

from collections.abc import Iterator

from githarness.secrets.names import KEYWORDS
from githarness.secrets.pairs import Link, Value, literals_from
from githarness.text import pattern

_HINT = r"==|!=|~=|<>|\"\$|eq|cmp|compare|\.tobe| -?c?ne | is | in [(\[{]"
# At a line break: formatters wrap after these characters, or before an operator or a method.
_WRAP = r"(?<=[(,=])\n|(?<=[(,=]\r)\n|\n[ \t]*+(?:[=!]=|\.\w)"
_METHOD = r"\.(?:eq(?:ual\w*+|l\??)?|contentequals|compareto\w*+|to(?:be|equal))\("
_OPERATOR = (
    rf"\s{{0,200}}+(?:[=!]==?|~=|<>)\s*+|\s{{0,200}}+{_METHOD}\s*+| -?c?(?:eq|ne) | is (?:not )?(?=[\"'])"
    r"|(?P<among> (?:not )?in [(\[{])| = (?=\"\$[^\n\"]*+\" \])"
)
_FUNCTION = r"(?:equals?|_eq!?|cmp|compare(?:_digest)?)\("
_STRING = r"\"[^\"\n]{0,200}+\"|'[^'\n]{0,200}+'|`[^`\n]{0,200}+`"
_PART = rf"{_STRING}|[\w$@]++|->|::|\[\]|(?!{_METHOD})\??\."
_OPERAND = rf"(?:{_PART})(?:{_PART}|[(\[]:?(?:{_PART}|\(\)){{0,12}}+[)\]]){{0,20}}+"
_BY_OPERATOR = rf"(?<![\w$.])(?<!typeof )(?P<left>{_OPERAND})(?:{_OPERATOR})(?P<right>{_OPERAND})"
_BY_FUNCTION = rf"{_FUNCTION}\s*+(?P<left>{_OPERAND}),\s*+(?P<right>{_OPERAND})"
# A string, perhaps turned into bytes, that is not a shell's variable.
_LITERAL = rf"(?:\[\]byte\(|[bu@])?(?!\"\$(?:\{{|\w+\"))({_STRING})(?:\)|\.\w+\([^()]*\))?"
# These give the same value in another form, so the name before them says what it is.
_CONVERSIONS = (
    r"(?:\.(?:strip|trim|chomp|(?:en|de)code|(?:to)?(?:lower|upper|string)\w*|to_s|as_\w+|c_str|getbytes|value|text)"
    r"(?:\([^()]*\))?|\W)*+\Z"
)


def comparisons(text: str, lowered: str) -> Iterator[tuple[int, int, Value]]:
    """Where each name starts and ends, and a literal that it is compared with."""
    for span in _likely_spans(lowered):
        for source in (_BY_OPERATOR, _BY_FUNCTION):
            for found in pattern(source).finditer(lowered, *span):
                sides = found.span("left"), found.span("right")
                left, right = (pattern(_LITERAL).fullmatch(lowered, *side) for side in sides)
                literal = left or right
                if not literal or (left and right) or not (name := _name_in(lowered, *sides[bool(left)])):
                    continue
                if not found.groupdict().get("among"):
                    yield *name, Value(literal.start(1) + 1, literal.end(1) - 1, Link.QUOTED)
                elif right:
                    listed = literals_from(text, found.end("among") - 1)
                    yield from ((*name, value._replace(link=Link.QUOTED)) for value in listed)


def _likely_spans(lowered: str) -> Iterator[tuple[int, int]]:
    """The lines that name a credential and may compare it, with the lines that a formatter wraps them over."""
    spans = set()
    for keyword in KEYWORDS:
        end = 0
        while (position := lowered.find(keyword, end)) >= 0:
            start = position
            for _ in range(3):
                start = max(0, lowered.rfind("\n", 0, start))
                if not pattern(_WRAP).match(lowered, start):
                    break
            end = lowered.find("\n", position) + 1 or len(lowered)
            goes_on = pattern(_WRAP).match(lowered, end - 1)
            spans.add((start, (lowered.find("\n", end) + 1 or len(lowered)) if goes_on else end))
    quoting = (span for span in sorted(spans) if pattern("[\"'`]").search(lowered, *span))
    return (span for span in quoting if pattern(_HINT).search(lowered, *span))


def _name_in(lowered: str, start: int, end: int) -> tuple[int, int] | None:
    """The name that says what an operand holds, such as `password` in `form["password"].strip()`."""
    if pattern(r"(?:get)?type\w*\(").match(lowered, start):
        return None
    names = pattern(r"\w++(?:-\w++)*+").finditer(lowered, start, end)
    return next(
        (name.span() for name in names if pattern(_CONVERSIONS).match(lowered, name.end(), end)), None
    )
