"""Reading one git tree on a model's behalf. Paths are resolved in the tree, never on disk."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, join, normpath

from githarness.context.snippets import Snippet, spans_of
from githarness.git.change import Change, FileVersion
from githarness.text import printable, shorten
from githarness.tools.listing import plain_rows, render
from githarness.tools.tree_text import TreeText

_MOST_LINKS = 16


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
        return resolve(named, self.files, self.change.repository.root)

    def readable(self, named: str, *, before: bool = False) -> FileVersion:
        path = self.resolve(named)
        # A renamed file has the same content under both names, so both must be readable.
        changed = next((file for file in self.change.files if path in file.paths), None) if before else None
        for name in changed.paths if changed else [path]:
            if reason := self.why_unreadable(name):
                raise Refused(f"Refused: {printable(path)}: {reason}.")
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

    def show(self, version: FileVersion, spans: Iterable[range], heading: str, width: int = 1000) -> str:
        """These lines as numbered rows, each cut to `width`."""
        rows = sorted({row for span in spans for row in plain_rows(version, span)})
        self.log(version, spans_of(row.line for row in rows))
        return render(heading, [row._replace(text=shorten(row.text, width)) for row in rows])

    def log(self, version: FileVersion, spans: Iterable[range]) -> None:
        if version == self.files.get(version.path):
            self.served.append(Snippet(version, tuple(filter(None, spans)), "read by the first reviewer"))

    def visible(self, named: str) -> list[str]:
        return sorted(self.select(named))

    def select(self, named: str, among: Iterable[str] = ()) -> set[str]:
        """The readable files that a path or a pattern names. One that is not at the root is sought in any folder."""
        place, paths = self.resolve(named), {*self.files, *among}
        before, _, rest = place.partition("{")
        choices, _, after = rest.partition("}")
        spellings = [f"{before}{choice}{after}".replace("**/", "*") for choice in choices.split(",")]
        if {"*", "{"}.isdisjoint(place):
            at_root = {path for path in paths if f"{path}/".startswith(f"{place}/") or not place}
            chosen = set(filter(self.may_read, at_root))
            return chosen or {path for path in paths if f"/{place}/" in f"{path}/" and self.may_read(path)}
        wanted = [spelling for plain in spellings for spelling in (plain, f"*/{plain}")]
        return {
            path for path in paths if any(fnmatchcase(path, each) for each in wanted) and self.may_read(path)
        }


def resolve(named: str, files: Mapping[str, FileVersion], root: Path) -> str:
    """The real path inside the repository, with links followed. It is empty for the root."""
    path = named.strip().replace("\\", "/")
    if path != printable(path) or len(path) > 1024:
        raise Refused("That is not a usable path.")
    for _ in range(_MOST_LINKS):
        path = _inside(path, root)
        parts = path.split("/")
        above = (files.get("/".join(parts[:depth])) for depth in range(1, len(parts) + 1))
        link = next((version for version in above if version and version.mode == "120000"), None)
        if link is None:
            return path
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
