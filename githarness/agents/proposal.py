"""A proposal: a git tree that agents edit instead of the user's files."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import unified_diff
from threading import Lock
from typing import NamedTuple

from githarness import __version__
from githarness.checks.secret import secrets_in
from githarness.git.change import Change, FileVersion
from githarness.git.repository import Repository
from githarness.git.trees import ModeAndId, edited_tree, store_blob, tree_entries
from githarness.llm.budget import Budget
from githarness.report.model import ProposalView
from githarness.report.wording import some_of
from githarness.secrets import is_secret_file, mask
from githarness.state.store import Store
from githarness.text import printable
from githarness.workspace.checkout import submodule_at

Content = tuple[str, bytes]  # a mode and the bytes
_scanning = Lock()  # agents that work side by side share one scan


class Layout(NamedTuple):
    """The files that a command gets. A tree holds no submodule's files, so their edits come beside it."""

    tree: str
    submodule_edits: dict[str, ModeAndId | None]


class Proposal:
    def __init__(self, origin: Change) -> None:
        """It starts from `origin.head`, in a scratch repository."""
        self.origin, self.repository = origin, origin.repository
        self.base = self.tree = origin.head
        self.files = {version.path: version for version in origin.versions_in(origin.head, lambda _: True)}
        self.parts: list[tuple[str, str]] = []  # who worked on it, and the tree that they left

    def write(self, author: str, contents: Mapping[str, Content | None]) -> None:
        self.put(author, self._stored(contents))

    def put(self, author: str, entries: Mapping[str, ModeAndId | None]) -> None:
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
            author,
            {
                path: (version.mode, version.id) if (version := fork.files.get(path)) else None
                for path in paths
            },
        )

    @property
    def change(self) -> Change:
        return self.between(self.base, self.tree)

    @property
    def whole_change(self) -> Change:
        """The proposal together with the change that it builds on."""
        return self.between(self.origin.base, self.tree)

    def view(self, proposal_id: str) -> ProposalView:
        change = self.change
        return ProposalView(proposal_id, list(change.by_path), diff_of(change))

    def between(self, base: str, head: str) -> Change:
        return Change(self.repository, base, head, "push", self.origin.trusted)

    def with_submodules(self) -> dict[str, FileVersion]:
        """Its files, and those of the submodules that are checked out, by their path from the root."""
        files = dict(self.files)
        for link in (file for file in self.files.values() if file.is_submodule):
            files |= {file.path: file for file in _submodule_files(self.repository, link.path, link)}
        return files

    def without(
        self, is_hidden: Callable[[str], bool], instead: Mapping[str, Content | None] | None = None
    ) -> Layout:
        edits = self._stored(instead or {}) | dict.fromkeys(filter(is_hidden, self.with_submodules()))
        own = {path: edits.pop(path) for path in edits.keys() & self.files.keys()}
        return Layout(edited_tree(self.repository, self.tree, own) if own else self.tree, edits)

    def _stored(self, contents: Mapping[str, Content | None]) -> dict[str, ModeAndId | None]:
        return {
            path: content and (content[0], store_blob(self.repository, content[1]))
            for path, content in contents.items()
        }


def _submodule_files(parent: Repository, path_in_parent: str, link: FileVersion) -> Iterator[FileVersion]:
    source = submodule_at(parent, path_in_parent)
    if not (source and source.commit(link.id)):  # laying out the copy reports a missing commit
        return
    for path, (mode, object_id) in tree_entries(source, link.id).items():
        file = FileVersion(source, f"{link.path}/{path}", object_id, mode)
        if file.is_submodule:
            yield from _submodule_files(source, path, file)
        else:
            yield file


def diff_of(change: Change, may_show: Callable[[str], bool] = lambda _: True) -> str:
    """A unified diff of the masked text."""
    lines: list[str] = []
    for file in change.files:
        old, new = (_name(prefix, version) for prefix, version in (("a", file.old), ("b", file.new)))
        notes = (
            [f"mode {file.new.mode}"]
            if file.new and file.new.mode != (file.old.mode if file.old else "100644")
            else []
        )
        hunks = []
        if all(map(may_show, file.paths)):
            before, after = (version.lines if version else [] for version in (file.old, file.new))
            hunks = list(unified_diff(before, after, lineterm=""))[2:]
        lines += [f"--- {old}", f"+++ {new}", *notes, *map(printable, hunks or ["(no lines to show)"])]
    return "\n".join(lines)


def _name(prefix: str, version: FileVersion | None) -> str:
    return printable(f"{prefix}/{version.path}") if version else "/dev/null"


def masked_copies(
    proposal: Proposal, budget: Budget, is_hidden: Callable[[str], bool]
) -> dict[str, Content | None]:
    """Masked copies of the files that hold a credential. A secret file is emptied, and a binary one is None.

    Commands run on these, because a command can print a credential in a form that no mask knows.
    """
    shown = [
        file
        for path, file in proposal.with_submodules().items()
        if file.mode.startswith("100") and not is_hidden(path)
    ]
    emptied = {file.path: (file.mode, b"") for file in shown if is_secret_file(file.path)}
    # The path decides how sure a credential must be.
    files = {f"{file.id} {file.path}": file for file in shown if file.path not in emptied}
    store = Store(proposal.repository.state_dir, "credential-files")
    with _scanning:
        stored = store.get(__version__) or {}
        holds = {key: stored[key] for key in files if key in stored}
        try:
            for key in files.keys() - stored.keys():
                budget.check_time()
                # A pointer whose content is not here gets no verdict, since that content may arrive later.
                if not files[key].is_pointer or files[key].text:
                    holds[key] = any(not secret.allowed for secret in secrets_in(files[key]))
        finally:
            if holds != stored:
                store.put(__version__, holds)
    return {version.path: _masked(version) for key, version in files.items() if holds.get(key)} | emptied


def note_on_masked(paths: Iterable[str]) -> str:
    return (
        f"[This ran with the credentials taken out of {printable(some_of(sorted(paths)))}. "
        "A test that needs them fails here, but gates are judged on the real files.]"
    )


def _masked(version: FileVersion) -> Content | None:
    return (
        (version.mode, mask(version.text).encode(version.encoding, "replace"))
        if version.is_text and not version.notebook
        else None
    )
