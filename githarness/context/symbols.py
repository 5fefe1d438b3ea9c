"""Definitions and uses of a name in any language, nested ones too.

A line's wording says whether it defines a name. Indentation, and the syntax tree where there is a grammar, say
where the definition ends. Neither alone would do: macros defeat grammars, and long strings defeat indentation.
"""

import re
from collections.abc import Sequence
from typing import Literal

from githarness.context.syntax import parse
from githarness.git.change import FileVersion
from githarness.text import pattern

UseKind = Literal["calls", "writes", "reads"]

_NAME = r"[\w$]+[?!]?"
_OWNER = r"(?:[\w$]+(?:\.|::?))*"
_NOT_A_TYPE = (
    r"(?!(?:if|else|elif|for|foreach|while|switch|when|match|return|catch|new|throw|await|case|go|defer|try"
    r"|using|lock|yield)\b)"
)
_DEFINITIONS = (
    rf"\b(?:defp?|func|fun|function\*?|fn|sub|proc|macro_rules!)\s+(?:\([^)]*\)\s*|<[^>]*>\s*)?&?{_OWNER}({_NAME})",
    rf"^\s*(?:[\w()]+\s+)*(?:class|trait|interface|type|module|mod|object|record|namespace)\s+{_OWNER}({_NAME})",
    rf"\b(?:struct|enum|union)\s+({_NAME})\s*(?:[{{<(:]|$)",
    rf"^\s*(?:#\s*define\s+|typedef\b.*[\s*]|\}}\s*(?={_NAME};))({_NAME})",
    rf"\b(?:const|let|var|val|static|local)\s+(?:mut\s+)?({_NAME})\s*(?:[=:;]|$)",
    rf"^\s*{_OWNER}({_NAME})\s*(?::=|[=:])\s*(?:async\s+)?(?:function\b|lambda\b|func\b|(?:\(.*\)|\w+)\s*=>)",
    rf"^(?:var\s+|const\s+)?({_NAME})\s*(?:[:\s][^=(]+)?=(?!=)",
)
_CALL_OR_HEADER = (
    rf"^\s*{_NOT_A_TYPE}(?:[\w$:<>\[\],.*&?@]+\s+)*[*&]*(?:\w+::)*{_NOT_A_TYPE}({_NAME})\s*(?:<[^()]*>)?\("
)
_BODY_FOLLOWS = r"(?:[^(){};]|\((?:[^(){};]|\([^(){};]*\))*\)|\{\})*\)[^(){};=\n]*\s*(?:\{|=>)"
_LEADS_A_DEFINITION = r"\s*(?:@|#\[|#\s|//|/\*|\*|--)"
_CONTINUES = r"[{)\]>]|(?:\}\s*)?(?:else|elif|elseif|elsif|except|catch|finally|rescue|ensure|when|where)\b"
_CLOSES = r"\}|end\b|fi\b|done\b|esac\b"
_OUTSIDE_INDENTATION = r"\s*$|#|//|\w+:\s*$"  # blank lines, preprocessor lines, comments and labels
_HOLDS_STATEMENTS = r"block|body|_list$|statements$|^compound_statement$|^preproc_(if|el)|^ERROR$"
_LONGEST_LINE = 400
_LONGEST_DEFINITION = 3000  # lines; reading further would mask all of a large file
_LONGEST_COMMENT = 20
_SIGNATURE_LINES = 15


def defined_on(lines: Sequence[str], line: int) -> str | None:
    """The name that a line defines, if any."""
    text = lines[line - 1][:_LONGEST_LINE]
    if pattern(_LEADS_A_DEFINITION).match(text) and not text.lstrip().startswith(("@", "# define")):
        return None
    for definition in _DEFINITIONS:
        if found := pattern(definition).search(text):
            return found[1]
    if found := pattern(_CALL_OR_HEADER).match(text):
        following = (row[:_LONGEST_LINE] for row in lines[line : line + _SIGNATURE_LINES])
        if pattern(_BODY_FOLLOWS).match("\n".join([text[found.end() :], *following])):
            return found[1]
    return None


def definition_at(version: FileVersion, line: int) -> range:
    """All lines of the definition that starts on a line, with the comment and decorators above it."""
    lines = version.lines
    first = line
    if lines[line - 1].lstrip().startswith("}"):  # as in C's `typedef struct { … } name;`
        first = next((n for n in range(line - 1, 0, -1) if _is_no_deeper(lines, n, line)), line)
    last = max(_end_by_indentation(lines, line), _end_by_syntax(version, line))
    for _ in range(_LONGEST_COMMENT):
        if first > 1 and pattern(_LEADS_A_DEFINITION).match(lines[first - 2]):
            first -= 1
    return range(first, last + 1)


def definitions_around(lines: Sequence[str], line: int) -> list[int]:
    """The lines that start the definitions around a line, innermost first."""
    found, depth = [], _indentation(lines[line - 1])
    if pattern(_OUTSIDE_INDENTATION).match(lines[line - 1]):
        depth = _LONGEST_LINE
    for number in range(line - 1, max(0, line - _LONGEST_DEFINITION), -1):
        text = lines[number - 1]
        if not depth:
            break
        if _indentation(text) >= depth or pattern(_OUTSIDE_INDENTATION).match(text):
            continue
        if not pattern(_CONTINUES).match(text.lstrip()):
            depth = _indentation(text)
            if defined_on(lines, number):
                found.append(number)
    return found


def kind_of_use(text: str, name: str) -> UseKind:
    word = rf"(?<![\w$]){re.escape(name)}(?![\w$])"
    if re.search(rf"{word}\s*(?:(?:[-+*/|&^%:]|<<|>>|\|\||&&|\?\?)?=(?![=>])|\+\+|--)", text):
        return "writes"
    return "calls" if re.search(rf"{word}!?\s*\(", text) else "reads"


def _indentation(text: str) -> int:
    return len(text) - len(text.lstrip())


def _is_no_deeper(lines: Sequence[str], line: int, than: int) -> bool:
    text = lines[line - 1]
    return _indentation(text) <= _indentation(lines[than - 1]) and not pattern(_OUTSIDE_INDENTATION).match(
        text
    )


def _end_by_indentation(lines: Sequence[str], line: int) -> int:
    last = line
    if lines[line - 1].lstrip().startswith("#"):
        while last < len(lines) and lines[last - 1].endswith("\\"):
            last += 1
        return last
    for number in range(line + 1, len(lines) + 1):
        text = lines[number - 1]
        if pattern(_OUTSIDE_INDENTATION).match(text):
            continue
        if _is_no_deeper(lines, number, line) and not pattern(_CONTINUES).match(text.lstrip()):
            closes = _indentation(text) == _indentation(lines[line - 1]) and pattern(_CLOSES).match(
                text.lstrip()
            )
            return number if closes else last
        last = number
    return last


def _end_by_syntax(version: FileVersion, line: int) -> int:
    """Where the largest statement that starts on a line ends."""
    if (root := parse(version)) is None:
        return line
    start = line - 1, _indentation(version.lines[line - 1])
    node, last = root.descendant_for_point_range(start, start), line
    while node and node != root and node.start_point[0] == line - 1 and not node.has_error:
        if pattern(_HOLDS_STATEMENTS).search(node.type):
            break
        last, node = node.end_point[0] + bool(node.end_point[1]), node.parent
    return last
