"""Finding the values that belong to a name: assigned, wrapped, defaulted, in a sibling field or in a column."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from githarness.secrets.values import NEXT_LINE
from githarness.text import pattern


class Link(Enum):
    """How the syntax ties a value to its name, which decides how weak a value may be and still count."""

    QUOTED = auto()  # name = "value"
    SETTING = auto()  # NAME=value, ?name=value, <name>value</name>: the bare word is certainly text
    BARE = auto()  # name: value, where the word may be a variable or a type
    NEXT = auto()  # name("value"), get("name", "value"): the next literal, which may be just another name
    LOOSE = auto()  # a later literal of the name's expression


class Value(NamedTuple):
    start: int
    end: int
    link: Link


_REACH = 500
_QUOTED = (
    r"(?:[bruf@NL]|br|rb)?(?:\"\"\"([^\"\n]++)\"\"\"|\"((?:[^\"\\\n]|\\.)*+)\"|'((?:[^'\\\n]|\\.)*+)'|`([^`\n]*+)`)"
    r"|\\\"([^\"\\\n]*+)\\\"|&quot;([^&\n]*+)&quot;"
)
# Between a name and its operator stand the end of its quotes, a type, a size or accessors.
_DECLARATION = (
    r"(?:\\?[\"'`][\])]?"
    r"|\]?(?::?(?:[\w&*.?|\[\]<> ]|'[a-z]+ |\(\d+\)|\{[ a-z;]+\}){1,50}?(?==)(?<![A-Za-z0-9]{20}))??)"
)
_OPERATOR = r"[ \t]{0,40}+(?:=>|<<?-|(?:[:?!+.]{1,3}|\|\||&&)?={1,3}|:(?!:)-?)"
# The value may start on the next line, if it is quoted, or if it is one long word as in a YAML block.
_WRAP = (
    rf"(?:[ \t]*+(?:[(\\]|[|>][-+]?|<<[-~]?['\"]?\w+['\"]?)?{NEXT_LINE}"
    rf"(?=[\"'][^\n]*+(?<!:)|[^\s:]{{12,400}}+\r?(?:\n|\Z)))?"
)
_ASSIGNMENT = rf"{_DECLARATION}{_OPERATOR}(?: (?:&|!!)\w+(?= ))?{_WRAP}[ \t]{{0,40}}+"
_ELEMENT = (
    rf"[\"']?(?: [\w:]+=\"[^\"\n]*\")*+>(?:{NEXT_LINE})?(?:<[Vv]alue>)?(?:<!\[CDATA\[)?"
    rf"(?P<value>[^\s<]+?)(?:\]\]>)?(?:{NEXT_LINE})?</"
)
_VALUE_LABEL = (
    r"(?i:(?:[a-z]+:|parameter|secret|string|current)?_?val(?:ue)?|default(?:_?value)?|fallback|content)"
)
_VALUE_FIELD = rf"(?<![\w-])(?:-?{_VALUE_LABEL}(?=\\?[\"']?[ \t]*[:=>]|[ ][\"'])|(?<=<)string(?=>))"
_NAME_FIELD = r"(?i)(?:name|key|id|variable|env|param)\\?[\"']?[ \t]*[:=> ][ \t]*\\?[\"']?[\w./:-]*\Z"
_RECORD_END = (
    r"[{}]|/>|\n\d*[ \t+-]*?(?<!\d)(?<!\n)- |\n- |\n\s*\n|:\r?\n"
    r"|(?i:\b(?:name|key)[\"']?[ \t]*[:=]|<(?:name|key)>)"
)
_STEP = (
    rf"(?P<label>\w++|\"[\w-]++\"|'[\w-]++')[ \t]*+(?:=>|[:=](?![:=]))|(?P<literal>{_QUOTED})"
    rf"|(?P<default>\|\||\?[?:]|\bor\b)(?:{NEXT_LINE})?"
    rf"|(?P<open>[(\[{{])|(?P<close>[)\]}}])|{NEXT_LINE}(?=[.?|+:])|[=+|?\\] ?{NEXT_LINE}|(?P<end>[,;\n])|\w+"
)
_BEFORE_DIRECTIVE = r"(?:(?:\A|\n)[\d \t+-]*|(?:ENV|define|setx?(?: -\w+)?|SetEnv|_param|login \S+) +\$?)\Z"
# As in Swift's and Objective-C's `setValue("…", forKey: "name")`.
_VALUE_FIRST = r"\"([^\"\s]++)\",?\s++for\w+: ?@?\"\Z"
_MOST_LITERALS = 6
_CLOSERS = ",)]}"


def values_of(text: str, start: int, end: int) -> Iterator[Value]:
    """The values of the name at `start:end`, the most direct first."""
    lead = text[max(0, start - 80) : start]
    if lead.endswith(('?"', '? "', "? '")):  # a branch of a conditional
        return
    is_listed = lead.endswith(", ") or text.startswith(", ", end)
    if is_listed and (parallel := _in_parallel_assignment(text, end, lead)):
        yield parallel
        return
    if "for" in lead and (earlier := pattern(_VALUE_FIRST).search(text, max(0, start - _REACH), start)):
        yield Value(*earlier.span(1), Link.QUOTED)
    direct = _direct_value(text, start, end, lead)
    if direct:
        yield direct
    if not direct or direct.link in (Link.BARE, Link.LOOSE):
        yield from _in_expression(text, end, lead)
    if not direct:
        yield from _in_sibling_field(text, start, end, lead)
        yield from _in_sql_column(text, start, end)
    if start < _REACH:
        yield from _in_csv_column(text, start, end)


def _direct_value(text: str, start: int, end: int, lead: str) -> Value | None:
    if "<" in lead and (element := pattern(_ELEMENT).match(text, end, end + 4 * _REACH)):
        return Value(*element.span("value"), Link.SETTING)
    assignment = pattern(_ASSIGNMENT).match(text, end)
    # Directives and options have a space for an operator.
    spaced = None if assignment else pattern(r"[ \t]{1,40}+").match(text, end)
    if not (binding := assignment or spaced):
        return None
    is_directive = spaced and (text[start] == "-" or pattern(_BEFORE_DIRECTIVE).search(lead))
    if quoted := pattern(_QUOTED).match(text, binding.end()):
        return Value(*_inside(quoted), Link.QUOTED if assignment or is_directive else Link.NEXT)
    if binding[0] == ":" and lead.endswith("/"):  # an image's tag
        return None
    in_list = binding[0] == "=" and bool(pattern(r"(?:[?&;]|; |\w=[^\s,]* )\Z").search(lead))
    if in_list:  # a query or a connection string
        word = r"[^\s\"'`;\\<]*?(?=&\w+[=;]|\)?(?:[\s\"'`;\\<]|\Z))"
    elif lead.endswith("${") or pattern(r"\$\{[\w.-]+\Z").search(lead):
        word, in_list = r"[^\s}]*", True
    else:
        word = r"(?:[^\s\"'`\\;]|;(?![\s\"']|\Z|[A-Za-z ]{1,30}=))*+"
    bare = pattern(word).match(text, binding.end(), binding.end() + 20 * _REACH)
    if not bare or not bare[0]:
        return None
    value_end = bare.start() + len(bare[0].rstrip(_CLOSERS))
    if spaced:
        is_word = pattern(r"[\w+/!@#$%^&*-]{10,}=*").fullmatch(bare[0])
        if is_directive or (is_word and not pattern(r"[ \t]*[=(;]").match(text, bare.end())):
            return Value(bare.start(), value_end, Link.BARE if is_directive else Link.LOOSE)
        return None
    is_setting = in_list or (binding[0] == "=" and (text[start:end].isupper() or text[start] == "-"))
    return Value(
        bare.start(), value_end if is_setting else bare.end(), Link.SETTING if is_setting else Link.BARE
    )


def _inside(quoted: re.Match[str]) -> tuple[int, int]:
    start, end = quoted.span(quoted.lastindex or 0)
    is_quoted_again = pattern(r'\\"[^"]+\\"').fullmatch(quoted.string, start, end)
    return (start + 2, end - 2) if is_quoted_again else (start, end)


def _in_expression(text: str, end: int, lead: str) -> Iterator[Value]:
    """The literals in the rest of the statement: defaults, and the arguments of what wraps the value."""
    if comma := pattern(r"[\"']?[ \t]*,").match(text, end):
        if pattern(r"\(\s*[\"'][\w.:/]*\Z").search(lead):
            yield from literals_from(text, comma.end(), depth=1)
        elif lead.endswith(("'", '"', ":", "{")):
            yield from islice(literals_from(text, comma.end()), 1)
    elif closer := pattern(r"\\?[\"'`]?(?=[ \t]*(?:[:=(){\]|?]|-[A-Z]|or\b|[\w&. ]{1,40}=))").match(
        text, end
    ):
        yield from literals_from(text, closer.end())


def literals_from(text: str, start: int, depth: int = 0) -> Iterator[Value]:
    """The literals up to the end of the expression, except those that a label gives to another name."""
    is_labelled, is_default, count = False, False, 0
    is_past_operator = bool(pattern(r"[ \t]*=").match(text, start)) or text[start - 1] in "\"'"
    for step in pattern(_STEP).finditer(text, start, start + _REACH):
        if step["label"]:
            is_default = bool(pattern(_VALUE_LABEL).fullmatch(step["label"].strip("\"'")))
            # A word before the name's own operator is the name's type.
            is_labelled = not is_default and bool(depth or count or is_past_operator)
            is_past_operator = True
        elif step["literal"] and (quoted := pattern(_QUOTED).match(text, step.start())):
            if not is_labelled:
                yield Value(
                    *_inside(quoted), Link.QUOTED if is_default else Link.LOOSE if count else Link.NEXT
                )
            is_default, count = False, count + 1
        elif step["default"]:
            is_default = True
        elif step["open"]:
            # A block that follows parentheses is a function's body.
            if (
                step[0] == "{"
                and pattern(r"[ \t]*\r?\n").match(text, step.end())
                and text[step.start() - 2] not in '"=:'
            ):
                return
            depth, is_default = depth + 1, False
        elif step["close"]:
            depth = max(0, depth - 1)
        elif step["end"]:
            if not depth or step[0] == ";":
                return
            is_labelled = is_default = False
        elif step[0].isidentifier():
            is_default = False
        if count == _MOST_LITERALS:
            return


def _in_parallel_assignment(text: str, end: int, lead: str) -> Value | None:
    """As in `user, password = "…", "…"`."""
    earlier = pattern(r"(?:\A|\n)[\d \t+-]*+(?:var |const |local )?((?:[\w.]+, )*)[\w.]*\Z").search(lead)
    values = earlier and pattern(
        rf"(?:, [\w.]+){{0,8}} :?= (?:[^,(\n]{{1,200}}, ){{{earlier[1].count(',')}}}"
    ).match(text, end)
    quoted = values and pattern(_QUOTED).match(text, values.end())
    return Value(*_inside(quoted), Link.QUOTED) if quoted else None


def _in_sibling_field(text: str, start: int, end: int, lead: str) -> Iterator[Value]:
    """As in `name: API_KEY` beside `value: …`, or `api_key:` above `default: …`."""
    heading = pattern(r"[:\]]\r?(?=\n)").match(text, end)
    label = None if heading else pattern(_NAME_FIELD).search(lead)
    if not heading and not (label and pattern(r"[\"'<\\\r\n,]").match(text, end)):
        return
    after = heading.end() if heading else end
    field = pattern(_VALUE_FIELD).search(text, after, after + _REACH)
    if field and pattern(_RECORD_END).search(text, after, field.start()):
        field = None
    if label and not field:
        before = start - len(lead) + label.start()
        *_, field = None, *pattern(_VALUE_FIELD).finditer(text, max(0, before - _REACH), before)
        if field and pattern(_RECORD_END).search(text, field.end(), before):
            field = None
    if field and (value := _direct_value(text, *field.span(), "<\n")):
        yield value


def _in_csv_column(text: str, start: int, end: int) -> Iterator[Value]:
    """The cells under a heading on the first line."""
    heading = pattern(r"\ufeff?[\w \"-]++([,;\t])[\w \",;\t-]*+\r?\n").match(text, 0, 4 * _REACH)
    if not heading or end > heading.end():
        return
    separator = heading[1]
    cell = rf"(?:\"[^\"\n]*+\"|[^{separator}\n]*+){separator}"
    row = rf"(?m)^(?:{cell}){{{text.count(separator, 0, start)}}}\"?([^{separator}\s\"]++)\"?(?:{separator}|\r?$)"
    for cells in pattern(row).finditer(text, heading.end()):
        yield Value(*cells.span(1), Link.QUOTED)


def _in_sql_column(text: str, start: int, end: int) -> Iterator[Value]:
    """The strings that an INSERT statement gives to a column."""
    after = pattern(r"[\w\s\"`,]*+\)\s*(?i:values)").match(text, end, end + _REACH)
    if not after or (opening := text.rfind("(", max(0, start - _REACH), start)) < 0:
        return
    cell = r"\s*+(?:N?'[^'\n]*+'|[^,'()]++(?:\(\))?)\s*+"
    earlier, later = text.count(",", opening, start), after[0].count(",")
    row = pattern(rf"[\s,]*+\((?:{cell},){{{earlier}}}\s*+N?'([^'\n]*+)'(?:,{cell}){{{later}}}\s*\)")
    position = after.end()
    while cells := row.match(text, position):
        yield Value(*cells.span(1), Link.QUOTED)
        position = cells.end()
