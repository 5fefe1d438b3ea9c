"""The read-only tools, which the reviewer and the agents share."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import accumulate, islice
from posixpath import commonpath
from time import thread_time
from typing import NamedTuple

from pydantic import Field

from githarness.context.sources import outline_of
from githarness.context.symbols import defined_on, definition_at, definitions_around, kind_of_use
from githarness.file_kinds import (
    is_lock_file,
    is_prose,
    is_source_code,
    is_test_or_example,
    is_vendored_or_built,
)
from githarness.git.change import FileVersion
from githarness.secrets import MASK
from githarness.text import plural, printable, split_lines
from githarness.tools.listing import heading_of, render, unified_rows
from githarness.tools.reader import Refused, RepoReader
from githarness.tools.toolbox import Tool
from githarness.tools.tree_text import LinePattern

MOST_LISTED = 300
_LINES_PER_READ = 400
_CHARACTERS_PER_READ = 20_000
_MOST_MATCHES = 40
_MATCH_WIDTH = 200
_MOST_COUNTED = 120
_MOST_DEFINITIONS = 4
_MOST_PARSED = 6
_SEARCH_SECONDS = 10  # of processor time, so that a busy machine gives the same results
_KEYWORDS = "class|def|define|enum|fn|fun|func|function|interface|struct|type"
_SYMBOL = re.compile(r"(?:([\w$]+)(?:\.|::?|#|->))?([\w$]+)[?!]?(?:\(.*\))?$")


class LineMatch(NamedTuple):
    version: FileVersion
    line: int

    @property
    def text(self) -> str:
        return self.version.lines[self.line - 1]


class ReadFile(Tool):
    """Read numbered lines of a file. With `before`, read it as it was before the change."""

    path: str
    start_line: int = Field(default=1, ge=0)
    end_line: int | None = None
    before: bool = False

    def use(self, reader: RepoReader) -> str:
        version = reader.readable(self.path, before=self.before)
        start, total = max(self.start_line, 1), len(version.lines)
        if start > total:
            return f"{printable(version.path)} has only {plural(total, 'line')}."
        end = self.end_line if self.end_line and self.end_line >= start else total
        wanted = range(start, min(end, total) + 1)
        heading = f"{version.path}{' before the change' if self.before else ''}, {total} lines"
        return _shown_whole(reader, version, wanted, heading, _CHARACTERS_PER_READ)


class ListFiles(Tool):
    """List the files under a folder; by default, the whole repository."""

    path: str = "."

    def use(self, reader: RepoReader) -> str:
        paths = reader.visible(self.path)
        if len(paths) > MOST_LISTED:
            prefix = f"{commonpath(paths)}/".lstrip("/")
            paths = sorted({prefix + "".join(path.removeprefix(prefix).partition("/")[:2]) for path in paths})
        return first_lines(list(map(printable, paths)), MOST_LISTED) or "No files there."


class Grep(Tool):
    """Find lines by regular expression (RE2), in a file, a folder, a pattern like `*.go`, or everywhere."""

    pattern: str = Field(min_length=1, max_length=500)
    path: str = "."

    def use(self, reader: RepoReader) -> str:
        among = reader.select(self.path) if reader.locate(self.path) else None
        if among is not None and not among:
            return f"No match: no file is at `{printable(self.path)}`."
        matches = list(islice(_matches(reader, self.pattern, among), _MOST_COUNTED))
        if not matches:
            return f"No match.{_gap(reader)}"
        return _shown_matches(
            reader, self.pattern, matches, lambda found: ",".join(str(match.line) for match in found)
        )


class FindSymbol(Tool):
    """Show the whole definitions of a function, type, macro or variable, and who reads, writes or calls it."""

    name: str = Field(min_length=1, max_length=300)

    def use(self, reader: RepoReader) -> str:
        if not (symbol := _SYMBOL.search(self.name.strip("`'\" \n"))):
            raise Refused("Give one name, such as `total` or `Cart.total`.")
        owner, name = symbol.groups()
        word = r"(?:^|[^\w$])" + re.escape(name) + r"(?:$|[^\w$])"
        matches = list(islice(_matches(reader, word, holding=name), _MOST_COUNTED))
        if not matches:
            return f"`{name}` is nowhere in this repository.{_gap(reader)}"
        defining = _defining(matches, name)
        if owner and len(matches) == _MOST_COUNTED:
            near_owner = set(reader.text.paths_matching(_timed(reader, re.escape(owner))))
            found = list(islice(_matches(reader, word, near_owner, name), _MOST_COUNTED))
            defining = list(
                dict.fromkeys(
                    [*(match for match in _defining(found, name) if _belongs_to(match, owner)), *defining]
                )
            )
        if not defining and len(matches) == _MOST_COUNTED:
            likely = rf"(?:^\w.*|(?:{_KEYWORDS}) .*)\b{re.escape(name)}\b"
            defining = _defining(list(islice(_matches(reader, likely, holding=name), _MOST_COUNTED)), name)
        best = sorted(defining, key=lambda match: not _belongs_to(match, owner))[:_MOST_DEFINITIONS]
        parts, room = [], _CHARACTERS_PER_READ * 3 // 4
        for version, line in best:
            heading = f"{version.path}: defines `{name}`"
            if room > 0:
                parts.append(_shown_whole(reader, version, definition_at(version, line), heading, room))
                room -= len(parts[-1])
        uses = [match for match in matches if match not in best[: len(parts)]][:_MOST_COUNTED]

        def kinds(found: Sequence[LineMatch]) -> str:
            by_kind = defaultdict(list)
            for match in found:
                by_kind["defines" if match in defining else kind_of_use(match.text, name)].append(
                    str(match.line)
                )
            return " " + "; ".join(f"{kind} it at {','.join(lines)}" for kind, lines in by_kind.items())

        listing = _shown_matches(reader, word, uses, kinds) if uses else "Nothing else uses it."
        return "\n\n".join([*(parts or [f"No definition of `{name}` was recognised."]), listing])


class GitDiff(Tool):
    """Show what the change does to a file or folder; by default, to every file. `start_line` pages a long one."""

    path: str = "."
    start_line: int = 1

    def use(self, reader: RepoReader) -> str:
        changed = reader.changed_paths
        wanted, place = reader.select(self.path, changed), reader.locate(self.path, changed)
        is_all = not place
        if place and not wanted:
            # The answer is the same whether or not a withheld file changed.
            there = (path for path in (*reader.files, *changed) if f"{path}/".startswith(f"{place}/"))
            if reason := next(filter(None, map(reader.why_unreadable, there)), None):
                raise Refused(f"Refused: {printable(place)}: {reason}.")
        files = [
            file
            for file in reader.change.files
            if all(map(reader.may_read, file.paths))
            and not wanted.isdisjoint(file.paths)
            and not (is_all and is_lock_file(file.path))
        ]
        diffs, room = list[str](), _CHARACTERS_PER_READ
        for index, file in enumerate(files):
            rows = [
                row
                for row in unified_rows(file)
                if (row.line if file.new else row.old_line) >= self.start_line
            ]
            fitting = sum(size <= room for size in accumulate(len(row.text) + 8 for row in rows))
            if fitting < len(rows) and diffs:
                rest = [printable(other.path) for other in files[index:]]
                return "\n\n".join([*diffs, f"Ask for these by name:\n{first_lines(rest, 60)}"])
            diffs.append(render(heading_of(file), rows[:fitting]))
            room -= len(diffs[-1])
            if rows[fitting:]:
                diffs[-1] += (
                    f"\nIt goes on from line {rows[fitting].line if file.new else rows[fitting].old_line}."
                )
            if file.new:
                reader.log(file.new, [edit.new for edit in file.reviewed_edits])
        return "\n\n".join(diffs) or "No changes there."


READ_TOOLS: dict[str, type[Tool]] = {
    "read_file": ReadFile,
    "grep": Grep,
    "list_files": ListFiles,
    "find_symbol": FindSymbol,
    "git_diff": GitDiff,
}


def first_lines(lines: list[str], most: int) -> str:
    return "\n".join(lines if len(lines) <= most else [*lines[:most], "… and more: narrow it down."])


def _timed(reader: RepoReader, pattern: str) -> LinePattern:
    limit = thread_time() + _SEARCH_SECONDS

    def check_time() -> None:
        if not reader.seconds_left:
            raise Refused("Time has run out.")
        if thread_time() > limit:
            raise Refused("That search takes too long. Use a simpler or more exact pattern.")

    return LinePattern(pattern, check_time)


def _matches(
    reader: RepoReader, pattern: str, among: Set[str] | None = None, holding: str = ""
) -> Iterator[LineMatch]:
    """The lines that the model may know to match: the project's own code first, and that near the change.

    `holding` is a text that every match holds, by which files are found several times sooner.
    """
    compiled, files, changed = _timed(reader, pattern), reader.files, reader.change.by_path

    def is_wanted(path: str) -> bool:
        return not is_lock_file(path) if among is None else path in among

    def rank(path: str) -> tuple[bool, ...]:
        return (
            is_vendored_or_built(path),
            not is_source_code(path),
            is_test_or_example(path),
            path not in changed,
        )

    filter_pattern = _timed(reader, re.escape(holding)) if holding else compiled
    paths = reader.text.paths_matching(filter_pattern)
    for path in sorted(filter(is_wanted, paths), key=rank):
        if reader.may_read(path):
            version = files[path]
            # A large file is masked only where it is read, so its matches are found first and checked after.
            lines = split_lines(version.text) if version.is_large else version.lines
            text, position, line = "\n".join(lines).encode(errors="replace"), 0, 1
            while (start := compiled.find(text, position)) is not None:
                line += text.count(b"\n", position, start)
                shown = version.lines[line - 1]
                if MASK not in shown or compiled.column_in(shown) is not None:
                    yield LineMatch(version, line)
                position, line = text.find(b"\n", start) + 1 or len(text), line + 1


def _shown_matches(
    reader: RepoReader,
    pattern: str,
    matches: Sequence[LineMatch],
    describe: Callable[[Sequence[LineMatch]], str],
) -> str:
    """Each match under the first line of its definition. The fewer they are, the more context they get."""
    margin = 3 if len(matches) <= 6 else 1 if len(matches) <= 16 else 0
    by_file: dict[str, list[LineMatch]] = defaultdict(list)
    for match in matches[:_MOST_MATCHES]:
        by_file[match.version.path].append(match)
    parts, compiled = [], _timed(reader, pattern)
    for path, found in by_file.items():
        version = found[0].version
        spans = [range(match.line - margin, match.line + margin + 1) for match in found]
        spans += [
            range(line, line + 1)
            for match in found
            for line in definitions_around(version.lines, match.line)[:1]
        ]
        long = (match for match in found if len(match.text) > _MATCH_WIDTH)
        columns = {match.line: compiled.column_in(match.text) or 0 for match in long}
        parts.append(reader.show(version, spans, f"{path}:{describe(found)}", _MATCH_WIDTH, columns))
    if rest := matches[_MOST_MATCHES:]:
        paths = list(dict.fromkeys(printable(match.version.path) for match in rest))
        amount = f"{'At least ' if len(matches) >= _MOST_COUNTED else ''}{len(rest)} more"
        parts.append(f"{amount} left out, in {', '.join(paths[:12])}{' and others' if paths[12:] else ''}.")
    return "\n".join(parts) + _gap(reader)


def _gap(reader: RepoReader) -> str:
    is_partial = reader.change.repository.is_partial
    return "\nThis is a partial clone: any files that it lacks were not searched." if is_partial else ""


def _shown_whole(
    reader: RepoReader, version: FileVersion, wanted: range, heading: str, characters: int
) -> str:
    """As many of these lines as fit in one result, and where to read on."""
    stop = wanted.start
    lines = sorted(version.notebook.source_lines.intersection(wanted)) if version.notebook else wanted
    for line in lines[:_LINES_PER_READ]:
        stop, characters = line + 1, characters - min(len(version.lines[line - 1]), 1000) - 6
        if characters < 0:
            break
    shown = reader.show(
        version, (range(line, line + 1) for line in lines[:_LINES_PER_READ] if line < stop), heading
    )
    is_whole = not lines or stop > lines[-1]
    return shown if is_whole else f"{shown}\nIt goes on: read lines {stop} to {wanted.stop - 1}."


def _defining(matches: Sequence[LineMatch], name: str) -> list[LineMatch]:
    """The matches that define the name. Files are parsed only if no line reads as its definition."""
    in_code = [match for match in matches if not is_prose(match.version.path)]
    if found := [
        match for match in in_code if (defined_on(match.version.lines, match.line) or "").rstrip("?!") == name
    ]:
        return found
    versions = list(dict.fromkeys(match.version for match in in_code))[:_MOST_PARSED]
    return [
        LineMatch(version, definition.line)
        for version in versions
        for definition in outline_of(version).named(name)
    ]


def _belongs_to(match: LineMatch, owner: str | None) -> bool:
    lines = match.version.lines
    headers = [lines[line - 1] for line in (match.line, *definitions_around(lines, match.line))]
    return owner is not None and any(owner in text for text in (match.version.path, *headers))
