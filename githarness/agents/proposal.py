"""A proposal: a git tree that agents edit instead of the user's files."""

import copy
from collections.abc import Callable, Mapping
from difflib import unified_diff

from githarness.git.change import Change, FileVersion
from githarness.git.trees import Entry, edited_tree, store_blob
from githarness.text import printable

Content = tuple[str, bytes]  # a mode and the bytes


class Proposal:
    def __init__(self, origin: Change) -> None:
        """It starts from `origin.head`, in a scratch repository."""
        self.origin, self.repository = origin, origin.repository
        self.base = self.tree = origin.head
        self.files = {each.path: each for each in origin.versions_in(origin.head, lambda _: True)}
        self.parts: list[tuple[str, str]] = []  # who worked on it, and the tree that they left

    def write(self, author: str, contents: Mapping[str, Content | None]) -> None:
        self.put(author, self._stored(contents))

    def put(self, author: str, entries: Mapping[str, Entry | None]) -> None:
        if not entries:
            return
        self.tree = edited_tree(self.repository, self.tree, entries)
        for path, entry in entries.items():
            if entry:
                self.files[path] = self.origin.version(path, entry[1], entry[0])
            else:
                self.files.pop(path, None)
        earlier = self.parts[:-1] if self.parts and self.parts[-1][0] == author else self.parts
        self.parts = [*earlier, (author, self.tree)]

    def fork(self) -> "Proposal":
        """An empty proposal on top of this one, for work that may be thrown away."""
        fork = copy.copy(self)
        fork.base, fork.files, fork.parts = self.tree, dict(self.files), []
        return fork

    def absorb(self, author: str, fork: "Proposal") -> None:
        paths = [path for file in fork.change.files for path in file.paths]
        self.put(
            author, {path: (each.mode, each.id) if (each := fork.files.get(path)) else None for path in paths}
        )

    @property
    def change(self) -> Change:
        return self.between(self.base, self.tree)

    def between(self, base: str, head: str) -> Change:
        return Change(self.repository, base, head, "push", self.origin.trusted)

    def tree_without(
        self, is_hidden: Callable[[str], bool], instead: Mapping[str, Content | None] | None = None
    ) -> str:
        entries = self._stored(instead or {}) | dict.fromkeys(filter(is_hidden, self.files))
        return edited_tree(self.repository, self.tree, entries) if entries else self.tree

    def _stored(self, contents: Mapping[str, Content | None]) -> dict[str, Entry | None]:
        return {
            path: each and (each[0], store_blob(self.repository, each[1])) for path, each in contents.items()
        }


def diff_of(change: Change, may_show: Callable[[str], bool] = lambda _: True) -> str:
    """A unified diff of the masked text."""
    lines: list[str] = []
    for file in change.files:
        old, new = (_name(prefix, each) for prefix, each in (("a", file.old), ("b", file.new)))
        notes = (
            [f"mode {file.new.mode}"]
            if file.new and file.new.mode != (file.old.mode if file.old else "100644")
            else []
        )
        hunks = []
        if all(map(may_show, file.paths)):
            before, after = (each.lines if each else [] for each in (file.old, file.new))
            hunks = list(unified_diff(before, after, lineterm=""))[2:]
        lines += [f"--- {old}", f"+++ {new}", *notes, *map(printable, hunks or ["(no lines to show)"])]
    return "\n".join(lines)


def _name(prefix: str, version: FileVersion | None) -> str:
    return printable(f"{prefix}/{version.path}") if version else "/dev/null"
