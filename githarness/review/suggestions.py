"""A model's suggested fix: reading it as whole lines, refusing one that would damage the file, and applying it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from githarness.context.syntax import breaks_syntax
from githarness.file_kinds import is_notebook, is_prose
from githarness.findings import RANK, Finding
from githarness.git.change import FileVersion
from githarness.review.anchor import Anchor
from githarness.secrets import MASK, mask
from githarness.text import pattern, printable, split_lines

CHANGED = "its code has changed since the review"
APPLIED = "its fix is already in the file"

_LONGEST = 4000
_BOM = "\ufeff"
_NO_ANSWER = ("", "null", "none", "n/a")
_FENCED = r"(?s)\s*(`{3,}|~{3,})[^\n`]*\n(?P<block>.*?)\n?[ \t]*\1\s*|\s*(`+)(?P<inline>[^`]+)\3\s*"
# Lines that close or divide a block, and lines that leave one. Sound code repeats both.
_CLOSER = r"\W*+(?:end|fi|done|esac|else|try|finally|(?<=</)\w+)?\W*+"
_EXIT = r"\s*(?:return|raise|throw|break|continue|goto|pass)\b.*"
# A suggestion may have no more lines of these kinds than the code that it replaces.
_MARKUP = r".*```|\s*~~~|\s*`[^`]+`\s*$|\s*(?:@@ .*@@|--- a/|\+\+\+ b/|<{7}(?!<)|>{7}(?!>))"
_ELISION = r"\s*+(?:#|//|/\*|<!--|--)?\s*(?:\.\.\.(?![\w(\[{])|…)|.*…$"
_SENTENCE = r"\s*(?:[A-Z][a-z]+|[a-z]+ (?:an?|the))(?: [a-z]+){2}\b"


@dataclass(frozen=True)
class _FileText:
    """A file's content with its byte order mark, its line ends and any bytes that are not text."""

    version: FileVersion
    content: str

    @classmethod
    def of(cls, version: FileVersion) -> "_FileText":
        return cls(version, version.utf8.decode(errors="surrogateescape"))

    @property
    def lines(self) -> list[str]:
        return split_lines(self.content.removeprefix(_BOM))

    @property
    def data(self) -> bytes:
        return self.version.from_utf8(self.content.encode(errors="surrogateescape"))

    def with_lines(self, span: range, new: Sequence[str]) -> "_FileText":
        """The new lines end as the old ones did, so a file with no final newline gains none."""
        mark = _BOM if self.content.startswith(_BOM) else ""
        rows = self.content.removeprefix(mark).split("\n")
        nearest_ended = rows[min(span.start, len(rows) - 1) - 1]
        line_end = "\r\n" if nearest_ended.endswith("\r") else "\n"
        last_end = "\r" if rows[span[-1] - 1].endswith("\r") else ""
        rows[span.start - 1 : span[-1]] = [line_end.join(new) + last_end]
        return replace(self, content=mark + "\n".join(rows))


def checked_suggestion(suggestion: str | None, quote: str, anchor: Anchor) -> str | None:
    """The suggestion as a replacement for the whole anchored lines, or None if it cannot safely be one."""
    if (
        not suggestion
        or anchor.removed
        or len(suggestion) > _LONGEST
        or suggestion.strip().lower() in _NO_ANSWER
    ):
        return None
    version, span = anchor.version, anchor.span
    code = [version.lines[number - 1] for number in span]
    readings = [mask(suggestion)]
    if fenced := pattern(_FENCED).fullmatch(readings[0]):
        # A document's own fence is a part of the fix, so the text is tried both ways.
        readings.insert(0, fenced["block"] or fenced["inline"] or "")
    for reading in readings:
        lines = split_lines(re.sub(r"\A\s*\n", "", reading).rstrip())
        new = (
            _indented_like(lines, code) if anchor.verbatim else _within_line(lines, quote.strip(), code, span)
        )
        if new == code:
            return None
        if new and not _damage(_FileText.of(version), span, new):
            return "\n".join(new)
    return None


def with_suggestions(version: FileVersion, findings: Iterable[Finding]) -> tuple[bytes, dict[str, str]]:
    """A file with its findings' suggestions put in, and by id why any was left out.

    Of two that overlap, the graver one is taken. Each is checked again, on the file as the others leave it.
    """
    text, left_out = _FileText.of(version), {}
    growth: dict[Finding, int] = {}  # how many lines each fix has added
    for finding in sorted(findings, key=lambda finding: (-RANK[finding.severity], finding.line)):
        new = (finding.suggestion or "").split("\n")
        shift = sum(lines for other, lines in growth.items() if other.line < finding.line)
        span = range(finding.line + shift, finding.end_line + shift + 1)
        if rival := next(filter(finding.overlaps, growth), None):
            left_out[finding.id] = f"the fix for {rival.id} changes the same lines"
        elif obstacle := _obstacle(text, span, finding, new):
            left_out[finding.id] = obstacle
        else:
            text, growth[finding] = text.with_lines(span, new), len(new) - len(span)
    return text.data if growth else version.data, left_out


def _obstacle(text: _FileText, span: range, finding: Finding, new: list[str]) -> str | None:
    if not (finding.suggestion and finding.excerpt):
        return "it has no suggested fix"
    lines = text.lines
    # A fix that only adds lines leaves the reported code in place.
    starts = range(max(span[-1] - len(new), 0), span.start)
    if any(lines[start : start + len(new)] == new for start in starts):
        return APPLIED
    reported = ".+".join(map(re.escape, "\n".join(finding.excerpt.code).split(MASK)))
    present = "\n".join(lines[span.start - 1 : span[-1]]).encode(errors="surrogateescape")
    if span[-1] > len(lines) or not re.fullmatch(reported, present.decode(errors="replace")):
        return CHANGED
    damage = _damage(text, span, new)
    return damage and f"its suggested fix {damage}"


def _damage(text: _FileText, span: range, new: list[str]) -> str | None:
    """What is wrong with putting `new` in place of these lines, as the end of a sentence."""
    path, lines = text.version.path, text.lines
    old = lines[span.start - 1 : span[-1]]
    above, below = _filled(lines[: span.start - 1]), _filled(lines[span[-1] :])
    if is_notebook(path) or text.version.is_link:
        return "is for a file that is not edited by lines"
    # The model sees an escape in place of a control character, and cannot give the character back.
    if any(MASK in line or "\ufffd" in line for line in new) or any(
        printable(line) != line for line in (*old, *new)
    ):
        return "would lose characters that the model could not see"
    if _has_marks(new, old, span):
        return "carries a fence, a diff mark or a line number"
    if not is_prose(path) and (_gains(_ELISION, new, old) or _gains(_SENTENCE, new[:1], old)):
        return "is not complete code"
    if not _keeps_indentation(_filled(new), _filled(old), [*above[-1:], *below[:1]]):
        return "changes the indentation"
    if _copies_neighbours(_filled(new), _filled(old), above, below):
        return "repeats the lines around it"
    edited = text.with_lines(span, new)
    try:
        _ = edited.data
    except UnicodeError:
        return f"cannot be saved as {text.version.encoding}"
    is_broken = breaks_syntax(path, *(side.content.removeprefix(_BOM) for side in (text, edited)))
    if is_broken is None:
        is_broken = not is_prose(path) and _punctuation(new) != _punctuation(old)
    return "breaks the syntax" if is_broken else None


def _has_marks(new: Sequence[str], old: Sequence[str], span: range) -> bool:
    """Whether the lines are written as Markdown, as a diff or as a numbered listing."""
    if _count(_MARKUP, new) != _count(_MARKUP, old):
        return True
    own = {line.strip() for line in _filled(old)}
    own_starts = {line[0] for line in own}
    has_own_numbers = any(map(str.isdigit, own_starts))
    for line in _filled(new):
        code = line.strip()
        if re.match(r"-(?!-)", code) and code[1:].strip() in own and code not in own:
            return True
        # A plus sign that is indented further continues an expression.
        is_outermost = len(_indent(line)) <= len(_indent(old[0]))
        if is_outermost and re.match(r"\+(?!\+\w)", code) and "+" not in own_starts:
            return True
        number = re.match(r"(\d{1,9})(?:[+:|│\s]|\.\s|$)", code)
        if number and not has_own_numbers and span.start - 3 <= int(number[1]) <= span.stop + len(new):
            return True
    return False


def _keeps_indentation(new: Sequence[str], old: Sequence[str], neighbours: Sequence[str]) -> bool:
    """It starts where the code did, never leaves the code's block, and does not mix tabs with spaces."""
    if not (new and old):
        return False
    outermost = min(map(_indent, old), key=len)
    known = set("".join(_indent(line) for line in (*old, *neighbours))) or {" ", "\t"}
    return _indent(new[0]) == _indent(old[0]) and all(
        line.startswith(outermost) and known.issuperset(_indent(line)[: len(outermost) + 1]) for line in new
    )


def _copies_neighbours(new: list[str], old: list[str], above: list[str], below: list[str]) -> bool:
    def keys(lines: Sequence[str]) -> list[str]:
        # Only its indentation tells one closing bracket from another.
        return [line.rstrip() if pattern(_CLOSER).fullmatch(line) else line.strip() for line in lines]

    new, old, above, below = keys(new), keys(old), keys(above[-len(new) - 1 :]), keys(below[: len(new) + 1])
    if _overlap(above, new) > _overlap(above, old) or _overlap(new, below) > _overlap(old, below):
        return True
    gained = Counter(new) - Counter(old)
    return any(
        line in gained and not pattern(f"{_CLOSER}|{_EXIT}").fullmatch(line)
        for line in above[-1:] + below[:2]
    )


def _punctuation(lines: Sequence[str]) -> tuple[object, ...]:
    """What the lines leave open for those that follow. It stands in for a parser where there is none."""
    text = "\n".join(lines).rstrip()
    depths = [text.count(opening) - text.count(closing) for opening, closing in ("()", "[]", "{}")]
    quotes = len(re.findall(r'(?<!\\)"', text)) % 2
    return *depths, quotes, text.endswith(","), text.endswith("\\")


def _within_line(lines: list[str], fragment: str, code: list[str], span: range) -> list[str]:
    """The whole line, where the quote was a part of it. Empty if it is unclear what the suggestion replaces."""
    if not (lines and fragment) or len(code) > 1 or code[0].count(fragment) != 1:
        return []
    before, _, after = (part.strip() for part in code[0].partition(fragment))
    new = "\n".join(lines).strip()
    if _has_marks(new.split("\n"), [fragment], span) or (
        before and len(lines) > 1 and not new.startswith(before)
    ):
        return []
    if _gains(_SENTENCE, [new], [fragment]):
        return []
    if len(after) == 1 and new.endswith(after):
        return []  # A lone bracket may be the line's or the suggestion's own.
    new = new.removeprefix(before).removesuffix(after).strip()
    left, old_words, new_words, right = (re.findall(r"\w+", part) for part in (before, fragment, new, after))
    if _overlap(left, new_words) > _overlap(left, old_words) or _overlap(new_words, right) > _overlap(
        old_words, right
    ):
        return []
    return code[0].replace(fragment, new).split("\n")


def _indented_like(lines: list[str], code: list[str]) -> list[str]:
    """Models often trim the first line's indentation, or every line's."""
    indent = _indent(code[0])
    if not lines or not indent or _indent(lines[0]):
        return lines
    rest = _filled(lines[1:])
    if rest and not all(line.startswith(indent) for line in _filled(code)):
        return [indent + lines[0], *lines[1:]]  # Code that dedents cannot have been shifted as a whole.
    opens_block = lines[0].rstrip().endswith((":", "{", "(", "["))
    only_first_trimmed = all(line.startswith(indent) for line in rest) and not (
        opens_block and rest and _indent(rest[0]) == indent
    )
    shifted = lines[1:] if only_first_trimmed else [indent + line if line else line for line in lines[1:]]
    return [indent + lines[0], *shifted]


def _overlap(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the longest end of `first` with which `second` starts."""
    sizes = range(min(len(first), len(second)), 0, -1)
    return next((size for size in sizes if first[-size:] == second[:size]), 0)


def _gains(kind: str, new: Sequence[str], old: Sequence[str]) -> bool:
    return _count(kind, new) > _count(kind, old)


def _count(kind: str, lines: Sequence[str]) -> int:
    return sum(bool(pattern(kind).match(line)) for line in lines)


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _indent(line: str) -> str:
    return line.removesuffix(line.lstrip())
