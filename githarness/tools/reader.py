"""Reading one git tree on a model's behalf. Paths are resolved in the tree, never on disk."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from posixpath import basename, dirname, join, normpath

from githarness.context.snippets import Snippet, spans_of
from githarness.git.change import Change, FileVersion
from githarness.text import printable
from githarness.tools.listing import cut_row, plain_rows, render
from githarness.tools.tree_text import TreeText

_MOST_LINKS = 16
_MOST_SPELLINGS = 64


class Refused(Exception):
    """Its message goes back to the model as the tool's result."""


class RepoReader(ABC):
    @cached_property
    def served(self) -> list[Snippet]:
        """The lines of the head that tools have shown."""
        return []

    @property
    @abstractmethod
    def change(self) -> Change:
        """The change whose head is read."""

    @property
    @abstractmethod
    def files(self) -> Mapping[str, FileVersion]:
        """Every file of that head, the withheld ones too."""

    @property
    @abstractmethod
    def seconds_left(self) -> float: ...

    @abstractmethod
    def why_unreadable(self, path: str) -> str | None: ...

    @property
    def text(self) -> TreeText:
        return TreeText(self.change.repository, list(self.files.values()))

    def may_read(self, path: str) -> bool:
        return self.why_unreadable(path) is None

    def resolve(self, named: str) -> str:
        return resolve(named, self.files, self.change.repository.root, self._require_readable)

    def locate(self, named: str, changed: Collection[str] = ()) -> str:
        """Like `resolve`, but a file's name as the tools show it is taken as it is, however odd.

        A link among the `changed` paths is not followed, since its own change is what is asked for.
        """
        names = [named]
        if "\\" in named:
            names += (path for path in (*self.files, *changed) if printable(path) == named)
        for path in names:
            if path in changed or (path in self.files and not self.files[path].is_link):
                return path
        return self.resolve(named)

    @property
    def changed_paths(self) -> set[str]:
        return {path for file in self.change.files for path in file.paths}

    def _require_readable(self, path: str, *other_names: str) -> None:
        """Only `path` is named in the refusal, since the model may not know the others."""
        if reason := next(filter(None, map(self.why_unreadable, (path, *other_names))), None):
            raise Refused(f"Refused: {printable(path)}: {reason}.")

    def readable(self, named: str, *, before: bool = False) -> FileVersion:
        path = self.locate(named, self.changed_paths if before else ())
        # A renamed file has the same content under both names, so both must be readable.
        changed = next((file for file in self.change.files if path in file.paths), None) if before else None
        self._require_readable(path, *(changed.paths if changed else ()))
        if changed and not changed.old:
            raise Refused(f"{path} is new in this change.")
        version = changed.old if changed else self.files.get(path)
        if version is None:
            namesakes = [
                other for other in self.files if basename(other) == basename(path) and self.may_read(other)
            ]
            hint = f" Did you mean {', '.join(namesakes[:5])}?" if namesakes else ""
            raise Refused(f"There is no file {path}.{hint}")
        if self.change.repository.is_missing(version.id):
            raise Refused(f"{path} is not in this partial clone.")
        if not version.is_text:
            raise Refused(f"{path} is not a text file, or is too large.")
        return version

    def show(
        self,
        version: FileVersion,
        spans: Iterable[range],
        heading: str,
        width: int = 1000,
        columns: Mapping[int, int] | None = None,
    ) -> str:
        """These lines as numbered rows, each cut to `width`. `columns` says which part of a long line matters."""
        rows = sorted({row for span in spans for row in plain_rows(version, span)})
        self.log(version, spans_of(row.line for row in rows))
        return render(
            heading,
            [
                cut_row(row, version.lines[row.line - 1], width, (columns or {}).get(row.line, 0))
                for row in rows
            ],
        )

    def log(self, version: FileVersion, spans: Iterable[range]) -> None:
        if version == self.files.get(version.path):
            self.served.append(Snippet(version, tuple(filter(None, spans)), "read by the first reviewer"))

    def visible(self, named: str) -> list[str]:
        return sorted(self.select(named))

    def select(self, named: str, changed: Collection[str] = ()) -> set[str]:
        """The readable files that a path or a pattern names. One that is not at the root is sought in any folder."""
        place, paths = self.locate(named, changed), {*self.files, *changed}

        def readable(fits: Callable[[str], bool]) -> set[str]:
            return {path for path in paths if fits(path) and self.may_read(path)}

        def matching(glob: str) -> set[str]:
            wanted = [each for plain in _spellings(glob) for each in (plain, f"*/{plain}")]
            return readable(lambda path: any(fnmatchcase(path, each) for each in wanted))

        # Names such as `{{project}}` and `[id]` are common, so the plain reading comes first.
        found = readable(lambda path: f"{path}/".startswith(f"{place}/") or not place)
        found = found or readable(lambda path: f"/{place}/" in f"{path}/")
        if found or {"*", "?", "{"}.isdisjoint(place):
            return found
        return matching(place.replace("[", "[[]")) or matching(place)


def _spellings(glob: str) -> list[str]:
    """The pattern for `fnmatch`, once for each choice among its braces."""
    parts = re.split(r"(?<!\{)\{([^{}]*)\}", glob)
    choices = (part.split(",") if index % 2 else [part] for index, part in enumerate(parts))
    spellings = ["".join(each).replace("**/", "*") for each in islice(product(*choices), _MOST_SPELLINGS + 1)]
    if len(spellings) > _MOST_SPELLINGS:
        raise Refused("That pattern has too many alternatives.")
    return spellings


def resolve(
    named: str,
    files: Mapping[str, FileVersion],
    root: Path,
    check_link: Callable[[str], None] = lambda _: None,
) -> str:
    """The real path inside the repository, with links followed. It is empty for the root.

    `check_link` may refuse a link before it is followed: where it leads is its content.
    """
    path = named.strip().replace("\\", "/")
    if path != printable(path) or len(path) > 1024:
        raise Refused("That is not a usable path.")
    for _ in range(_MOST_LINKS):
        path = _inside(path, root)
        parts = path.split("/")
        above = (files.get("/".join(parts[:depth])) for depth in range(1, len(parts) + 1))
        link = next((version for version in above if version and version.is_link), None)
        if link is None:
            return path
        check_link(link.path)
        path = join(dirname(link.path), link.text) + path[len(link.path) :]
    raise Refused("Too many symbolic links.")


def _inside(path: str, root: Path) -> str:
    if os.path.isabs(path) or path[1:2] == ":" or path.startswith(("/", "~")):
        if not Path(os.path.normpath(path)).is_relative_to(root):
            raise Refused("That path is outside the repository.")
        path = Path(os.path.normpath(path)).relative_to(root).as_posix()
    path = normpath(path or ".")
    if path.split("/")[0] == "..":
        raise Refused("That path is outside the repository.")
    return "" if path == "." else path
