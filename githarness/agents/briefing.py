"""The briefing: a folder that shows a person the code that a task's agents are first shown, and why."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from githarness.context.snippets import CHARACTERS_PER_TOKEN
from githarness.errors import UsageError
from githarness.git.change import MAX_FILE_BYTES, FileVersion
from githarness.globs import matches
from githarness.search import Search
from githarness.secrets import is_secret_file, mask
from githarness.temporary import remove_tree
from githarness.text import decode, plural, printable, shorten, split_lines

CODE, DOCS = "02_CODE", "03_DOCS"
MAX_HITS = 10
FOUND_HEADING = "# Found by search, before any edit\n\n"
_FOUND_CHARACTERS = 15_000  # a guess is worth less room than what a person named
_SHORT_FILE_LINES = 80  # such a file is shown whole
_LONGEST_FOUND_LINE = 400
_LEAST_USEFUL_CHARACTERS = 600


class _BriefingItem(NamedTuple):
    folder: str
    path: str
    why: str
    lines: Sequence[str]
    spans: Sequence[range] = ()  # empty for the whole file

    def rows(self) -> Iterator[tuple[int, str]]:
        for span in self.spans or [range(1, len(self.lines) + 1)]:
            for number in span:
                line = self.lines[number - 1]
                gap = "...\n" if number == span.start > 1 else ""
                shown = shorten(line, _LONGEST_FOUND_LINE) if self.spans else line
                yield number, f"{gap}{number} {printable(shown)}\n"


class _Briefing:
    def __init__(self, folder: Path, tokens: int) -> None:
        self.folder, self.room = folder, tokens * CHARACTERS_PER_TOKEN
        self.sections: list[str] = []
        self.chosen: list[str] = []
        self.left_out: list[str] = []

    def add(self, item: _BriefingItem, room: int | None = None) -> bool:
        """Take it all if it fits. Given `room`, take as much of its start as fits in that."""
        limit = self.room if room is None else room
        kind = "File" if item.folder == CODE else "Outside document"
        extent = "whole," if not item.spans and room is None else "part of"
        heading = f"## {kind} {_label(item.path)} ({extent} {plural(len(item.lines), 'line')}): {item.why}\n"
        rows: dict[int, str] = {}
        size = len(heading) + 1
        for number, row in item.rows():
            if size + len(row) > limit:
                if room is None or not rows:
                    return False
                break
            rows[number] = row
            size += len(row)
        if size > limit:
            return False
        self.room -= size
        self.sections.append("".join([heading, *rows.values(), "\n"]))
        is_whole = len(rows) == len(item.lines)
        kept = self._keep(item, "".join([f"{line}\n" for line in item.lines] if is_whole else rows.values()))
        shown = "whole" if is_whole else f"{len(rows):,} of {plural(len(item.lines), 'line')}"
        note = "" if kept else " No copy could be kept under this name."
        self.chosen.append(f"{_label(f'{item.folder}/{item.path}')} ({shown}): {item.why}.{note}")
        if not is_whole and room is not None:
            self.leave_out(item.path, f"the lines after {max(rows):,} did not fit")
        return True

    def leave_out(self, path: str, reason: str) -> None:
        self.left_out.append(f"{_label(path)}: {reason}.")

    def _keep(self, item: _BriefingItem, text: str) -> bool:
        # A tree may hold names, such as `..`, that no checkout would accept.
        spelled = PureWindowsPath(item.path)
        if spelled.anchor or any(part.lower().rstrip(". ") in ("", ".git") for part in spelled.parts):
            return False
        file = self.folder / item.folder / item.path
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        except OSError:
            return False
        return True


def write_briefing(
    folder: Path,
    brief: str,
    search: Search,
    *,
    files: Sequence[str],
    docs: Sequence[Path],
    tokens: int,
    max_files: int,
) -> str:
    """Write the folder, and return its code for the first message. `max_files` never drops a named file."""
    briefing = _Briefing(folder, tokens)
    named = _named_files(search, files, briefing)
    documents = _outside_documents(docs, search, briefing)
    for name in (CODE, DOCS):
        remove_tree(folder / name)
        (folder / name).mkdir(parents=True, exist_ok=True)

    too_large = []
    for path, why in named.items():
        if briefing.room < len(path):
            briefing.leave_out(path, "did not fit")
        elif not briefing.add(item := _BriefingItem(CODE, path, why, search.files[path].lines)):
            too_large.append(item)
    too_large += [item for item in documents if not briefing.add(item)]
    for done, item in enumerate(too_large):
        share = max(briefing.room // (len(too_large) - done), min(briefing.room, _LEAST_USEFUL_CHARACTERS))
        if not briefing.add(item, share):
            briefing.leave_out(item.path, "did not fit")

    if (wanted := min(MAX_HITS, max_files - len(named))) > 0:
        hits = [hit for hit in search.find(brief, wanted + len(named)) if hit.version.path not in named]
        briefing.room = min(briefing.room - len(FOUND_HEADING), _FOUND_CHARACTERS)
        if hits and briefing.room > 0:
            briefing.sections.append(FOUND_HEADING)
        for version, spans, why in hits[:wanted]:
            item = _BriefingItem(CODE, version.path, why, version.lines, spans)
            is_short = len(item.lines) <= _SHORT_FILE_LINES and version.size <= 100 * _SHORT_FILE_LINES
            if not ((is_short and briefing.add(item._replace(spans=()))) or briefing.add(item)):
                briefing.leave_out(version.path, f"did not fit ({why})")

    (folder / "01_BRIEF.md").write_bytes(f"{mask(brief).strip()}\n".encode(errors="replace"))
    account = _listed("Chosen", briefing.chosen) + "\n" + _listed("Left out", briefing.left_out)
    (folder / "04_CONTEXT.md").write_bytes(account.encode())
    return "".join(briefing.sections)


def _named_files(search: Search, names: Sequence[str], briefing: _Briefing) -> dict[str, str]:
    """Paths, with the reason for each."""
    chosen: dict[str, str] = {}

    def take(paths: list[str], why: str) -> dict[str, str]:
        refusals = {path: reason for path in paths if (reason := _refusal(search, search.files[path]))}
        for path in paths:
            if path in refusals:
                briefing.leave_out(path, refusals[path])
            else:
                chosen.setdefault(path, why)
        return refusals

    for name in names:
        if not (paths := _paths_named(search, name)):
            raise UsageError(
                f"--files {_label(name)} matches no file. Give a path from the top of the repository; "
                "files that git ignores cannot be named."
            )
        if len(refusals := take(paths, "named with --files")) == len(paths):
            raise UsageError(f"--files {_label(name)}: {refusals[paths[0]]}. Leave it out.")
    patterns = search.settings.context.always_include
    take([path for path in search.files if matches(patterns, path)], "in context.always_include")
    return chosen


def _paths_named(search: Search, name: str) -> list[str]:
    """A path as it is spelled, since brackets are common in names, or else a pattern."""
    if not name.strip():
        return []
    exact = Path(name).as_posix()
    paths = [path for path in search.files if exact == "." or f"{path}/".startswith(f"{exact}/")]
    if paths or not set(name) & set("*?["):
        return paths
    try:
        return [path for path in search.files if matches([exact], path)]
    except ValueError:
        raise UsageError(
            f"--files {_label(name)} is not a valid pattern. Write it as in .gitignore."
        ) from None


def _refusal(search: Search, version: FileVersion) -> str | None:
    if is_secret_file(version.path):
        return "it may hold credentials, so it is never sent"
    if not search.may_send(version.path):
        return "the settings or the policy keep it from the model"
    return None if version.is_text else "it is not text, or is too large"


def _outside_documents(docs: Sequence[Path], search: Search, briefing: _Briefing) -> list[_BriefingItem]:
    items: dict[str, _BriefingItem] = {}
    seen = set()
    for given in docs:
        if not given.exists():
            raise UsageError(f"--docs {_label(str(given))} does not exist. Name a file or a folder.")
        is_useful, reason = False, "it holds no documents"
        for file in _files_under(given) if given.is_dir() else [given]:
            name = Path(given.resolve().name, file.relative_to(given)).as_posix()
            try:
                lines = _read_document(file, given, search)
            except UsageError as refusal:
                briefing.leave_out(name, reason := str(refusal))
                continue
            is_useful = True
            if file.resolve() not in seen:
                seen.add(file.resolve())
                name = f"{len(items) + 1}-{name}" if name in items else name
                items[name] = _BriefingItem(DOCS, name, "given with --docs", lines)
        if not is_useful:
            raise UsageError(f"--docs {_label(str(given))}: {reason}. Leave it out, or give UTF-8 text.")
    return list(items.values())


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names))


def _read_document(file: Path, given: Path, search: Search) -> list[str]:
    real, root = Path(os.path.realpath(file)), search.change.repository.root
    if is_secret_file(str(file)) or is_secret_file(str(real)) or ".git" in real.parts:
        raise UsageError("it may hold credentials, so it is never sent")
    if not real.is_relative_to(given.resolve()):
        raise UsageError("it is a link that leaves the folder")
    if real.is_relative_to(root) and not search.may_send(real.relative_to(root).as_posix()):
        raise UsageError("the settings or the policy keep it from the model")
    try:
        is_plain = real.is_file() and real.stat().st_size <= MAX_FILE_BYTES
        data = real.read_bytes() if is_plain else None
    except OSError as error:
        raise UsageError(f"it cannot be read ({error.strerror})") from None
    if data is None or b"\0" in data or data.startswith(b"%PDF-"):
        raise UsageError("it is not text, or is too large")
    return split_lines(mask(decode(data)))


def _label(path: str) -> str:
    return f"`{printable(mask(path))}`"


def _listed(title: str, entries: Sequence[str]) -> str:
    return f"# {title}\n\n" + ("".join(f"- {entry}\n" for entry in entries) or "Nothing.\n")
