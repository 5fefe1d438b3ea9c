"""Code as the model sees it.

Every row starts with a line number or a diff mark, so no text in a file can pose as a heading.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from githarness.git.change import FileChange, FileVersion
from githarness.llm.budget import estimate_tokens
from githarness.secrets import mask
from githarness.text import printable, shorten, split_lines

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

_ROW_CHARACTERS = 1000
_ENCODED_DATA = re.compile(r"(?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{2000,}")


class Row(NamedTuple):
    mark: Literal[" ", "+", "-"]
    line: int  # in the new version; for a removed row, the line that now follows it
    text: str
    old_line: int = 0  # of a removed row


def diff_rows(file: FileChange, around: Iterable[range]) -> list[Row]:
    """Every changed line, with the unchanged lines that `around` names."""
    old, new = (version.lines if version else [] for version in (file.old_if_lines_removed, file.new))
    shown = {line for edit in file.reviewed_edits for line in edit.new}.union(
        *(range(max(span.start, 1), min(span.stop, len(new) + 1)) for span in around)
    )
    rows = [
        Row("-", edit.new.start, old[line - 1], line) for edit in file.reviewed_edits for line in edit.old
    ]
    rows += [Row("+" if line in file.added_lines else " ", line, new[line - 1]) for line in shown]
    if file.new and file.new.notebook:
        rows = [row for row in rows if row.mark == "-" or row.line in file.new.notebook.source_lines]
    rows.sort(key=lambda row: (row.line, row.mark != "-"))
    return [part for row in rows for part in _wrapped(row)]


def changed_characters(file: FileChange) -> int:
    """Counted before masking, which is slow on a file that is then not sent."""
    old, new = (
        split_lines(version.text) if version else [] for version in (file.old_if_lines_removed, file.new)
    )
    changed = [old[line - 1] for edit in file.reviewed_edits for line in edit.old]
    changed += [new[line - 1] for edit in file.reviewed_edits for line in edit.new]
    return sum(len(_ENCODED_DATA.sub("", line) if len(line) > _ROW_CHARACTERS else line) for line in changed)


def plain_rows(version: FileVersion, span: range) -> list[Row]:
    lines = range(max(span.start, 1), min(span.stop, len(version.lines) + 1))
    return [next(_wrapped(Row(" ", line, version.lines[line - 1]))) for line in lines]


def cut_row(row: Row, line: str, width: int, column: int = 0) -> Row:
    """A plain row within `width`, marked where some of its `line` is left out. It includes the `column`."""
    if len(line) > width and column > width * 3 // 4:
        return row._replace(text=shorten(f"…{line[column - width // 4 :]}", width))
    is_cut = len(row.text) == _ROW_CHARACTERS < len(line)
    return row._replace(text=shorten(row.text + "…" * is_cut, width))


def follows(row: Row, previous: Row) -> bool:
    return row.line <= previous.line + (previous.mark != "-")


def render(heading: str, rows: Sequence[Row]) -> str:
    lines = [f"## {printable(heading)}"]
    for index, row in enumerate(rows):
        if index and not follows(row, rows[index - 1]):
            lines.append("...")
        lines.append(f"{'' if row.mark == '-' else row.line}{row.mark}{printable(row.text)}")
    return "\n".join(lines)


def snippet_text(snippet: "Snippet") -> str:
    rows = sorted({row for span in snippet.spans for row in plain_rows(snippet.version, span)})
    return render(f"{snippet.version.path}: {mask(snippet.why)}", rows)


def heading_of(file: FileChange) -> str:
    if not file.old or not file.new:
        return f"{file.path} ({'new' if file.new else 'deleted'} file)"
    return file.path if file.old.path == file.path else f"{file.path} (renamed from {file.old.path})"


def _wrapped(row: Row) -> Iterator[Row]:
    """A very long line continues on further rows under the same number, so that it can be split."""
    if len(row.text) <= _ROW_CHARACTERS:
        yield row
        return
    text = _ENCODED_DATA.sub(lambda run: f"[{len(run[0])} characters of encoded data]", row.text)
    for start in range(0, len(text), _ROW_CHARACTERS):
        yield row._replace(text=text[start : start + _ROW_CHARACTERS])


def unified_rows(file: FileChange) -> list[Row]:
    """A file's edits with three lines around each, as in `git diff`."""
    return diff_rows(file, (range(edit.new.start - 3, edit.new.stop + 3) for edit in file.reviewed_edits))


def file_diff(file: FileChange) -> str:
    return render(heading_of(file), unified_rows(file))


def snippets_within(snippets: Iterable["Snippet"], tokens: int) -> list["Snippet"]:
    kept = []
    for snippet in snippets:
        if (size := estimate_tokens(snippet_text(snippet))) <= tokens:
            kept.append(snippet)
            tokens -= size
    return kept
