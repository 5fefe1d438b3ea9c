"""The read-only tools."""

from itertools import accumulate, islice

from pydantic import Field

from githarness.file_kinds import is_lock_file
from githarness.git.trees import matching_lines
from githarness.secrets import MASK
from githarness.text import printable, shorten
from githarness.tools.listing import plain_rows, render
from githarness.tools.reader import RepoReader
from githarness.tools.toolbox import Tool

_LINES_PER_READ = 400
_CHARACTERS_PER_READ = 20_000
MOST_LISTED = 300
_MOST_MATCHES = 60
_LONGEST_GREP_SECONDS = 20


class ReadFile(Tool):
    """Read a text file as it now stands. Each row starts with its line number."""

    path: str
    start_line: int = Field(default=1, ge=1)
    end_line: int | None = None

    def use(self, reader: RepoReader) -> str:
        version = reader.readable(self.path)
        stop = min(self.end_line or 2**31, self.start_line + _LINES_PER_READ - 1) + 1
        rows = list(plain_rows(version, range(self.start_line, stop)))
        sizes = accumulate(len(row.text) for row in rows)
        rows = rows[: max(1, sum(size <= _CHARACTERS_PER_READ for size in sizes))]
        return render(f"{version.path}, {len(version.lines)} lines", rows)


class ListFiles(Tool):
    """List the files under a folder; by default, the whole repository."""

    path: str = "."

    def use(self, reader: RepoReader) -> str:
        folder = reader.resolve(self.path)
        paths = reader.visible(folder)
        if len(paths) > MOST_LISTED:
            prefix = f"{folder}/" if folder else ""
            paths = sorted({prefix + "".join(each.removeprefix(prefix).partition("/")[:2]) for each in paths})
        return first_lines(list(map(printable, paths)), MOST_LISTED) or "No files there."


class Grep(Tool):
    """Find lines by POSIX extended regular expression, in a file or folder or everywhere."""

    pattern: str = Field(min_length=1, max_length=500)
    path: str = "."

    def use(self, reader: RepoReader) -> str:
        change, folder = reader.change, reader.resolve(self.path)
        seconds = min(_LONGEST_GREP_SECONDS, reader.seconds_left)
        places = matching_lines(
            change.repository, change.head, self.pattern.replace("\\d", "[0-9]"), folder, seconds
        )
        allowed = (
            place
            for place in places
            if place[0] in reader.files
            and reader.may_read(place[0])
            and (folder or not is_lock_file(place[0]))
        )
        lines = (
            (path, number, "".join(reader.files[path].lines[number - 1 : number])) for path, number in allowed
        )
        # Whether a pattern matches a masked line would tell what is under the mask.
        shown = (
            printable(f"{path}:{number} {shorten(text, 240)}")
            for path, number, text in lines
            if MASK not in text
        )
        return first_lines(list(islice(shown, _MOST_MATCHES + 1)), _MOST_MATCHES) or "No match."


def first_lines(lines: list[str], most: int) -> str:
    return "\n".join(lines if len(lines) <= most else [*lines[:most], "… and more: narrow it down."])
