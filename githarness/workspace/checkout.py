"""A tree as a git repository of its own, which reads the user's objects and writes to none of them."""

import glob
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname

from githarness.git import sparse, trees
from githarness.git.repository import GitError, Repository
from githarness.workspace.files import remove, short_hash

_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
    "core.trustCtime": "true",
    "core.checkStat": "default",
    "core.longPaths": "true",  # for Windows: the copy lies deeper than the working tree
    "submodule.recurse": "false",
    "gc.auto": "0",
} | ({} if os.name == "nt" else {"core.symlinks": "true", "core.fileMode": "true"})
SUBMODULE, SYMLINK = "160000", "120000"  # git's modes


class Checkout:
    """A tree's files in a folder. Unchanged files keep their times, so that build tools can skip them."""

    def __init__(
        self, source: Repository, tree: str, root: Path, indexes: Path, left_out: Collection[str] = ()
    ) -> None:
        self._source, self._tree, self.root = source, tree, root
        self._written_tree = tree
        if left_out:
            self._source = source = source.scratch()
            self._written_tree = trees.edited_tree(source, tree, dict.fromkeys(left_out))
        self.objects = source.git_path("objects")
        self.entries = self._entries = trees.tree_entries(source, tree)
        self._left_out = {path: self.entries.pop(path) for path in left_out if path in self.entries}
        # Under other attributes git may write other bytes for the same blob, so they get another index.
        attributes = [item for item in self.entries.items() if item[0].endswith(".gitattributes")]
        self._index = indexes / short_hash(str(root)) / short_hash(str(attributes))
        self._copy = repository_at(root, root / ".git")
        # The user's configuration checks the files out, since it holds filters such as git-lfs's.
        self._writer = repository_at(root, source.git_dir, source.common_dir, self._index, self.objects)
        self.absent_submodules: list[Path] = []
        self._submodules = list(self._find_submodules(indexes))

    def links(self) -> Iterator[Path]:
        for checkout in self.with_submodules():
            yield from (
                checkout.root / path for path, entry in checkout.entries.items() if entry[0] == SYMLINK
            )

    def named(self, *names: str) -> Iterator[Path]:
        for checkout in self.with_submodules():
            yield from (checkout.root / path for path in checkout.entries if basename(path) in names)

    @cached_property
    def folders(self) -> set[Path]:
        found = {self.root}
        for checkout in self.with_submodules():
            for folder in (checkout.root / name for name in set(map(dirname, checkout.entries))):
                while folder not in found:
                    found.add(folder)
                    folder = folder.parent
        return found

    def holds(self, path: Path) -> bool:
        """Whether the tree has a file or folder at this place."""
        return path in self.folders or str(path) in self._file_paths

    @cached_property
    def _file_paths(self) -> set[str]:
        checkouts = self.with_submodules()
        return {f"{inner.root}/{path}".replace("/", os.sep) for inner in checkouts for path in inner.entries}

    def files_with(self, texts: Collection[str]) -> list[Path]:
        """The text files that hold any of these. No command may have run in the copy yet."""
        search = ("grep", "-F", "-I", "-l", "-z", "--no-color", "--no-recurse-submodules", "-f", "-")
        patterns = os.fsencode("\n".join(texts))
        return [
            checkout.root / os.fsdecode(name)
            for checkout in self._with_own_git()
            for name in checkout._copy.run(*search, stdin=patterns, ok=(0, 1)).split(b"\0")[:-1]
        ]

    def hide_edits(self, files: Collection[Path]) -> None:
        """Have git in the copy take these files for unchanged."""
        for checkout in self._with_own_git():
            inside = (file for file in files if file.is_relative_to(checkout.root))
            names = (file.relative_to(checkout.root).as_posix() for file in inside)
            own = "".join(f"{name}\0" for name in names if name in checkout._entries)
            if own and (checkout.root / ".git").is_dir():
                checkout._copy.run(
                    "update-index", "-z", "--assume-unchanged", "--stdin", stdin=os.fsencode(own)
                )

    def _with_own_git(self) -> Iterable["Checkout"]:
        return self.with_submodules()

    def with_submodules(self) -> Iterator["Checkout"]:
        yield self
        for submodule in self._submodules:
            yield from submodule.with_submodules()

    def create(self, kept: Collection[Path] = ()) -> None:
        """Lay the tree out, and remove all else but cargo's output and the `kept` folders."""
        try:
            self._create(kept)
        except GitError:  # an earlier command left something that git cannot clear away
            remove(self.root)
            remove(self._index)
            self._create(kept)
        for folder in self.absent_submodules:
            remove(folder)
            folder.mkdir()
        for submodule in self._submodules:
            submodule.create(kept)

    def restore(self) -> None:
        """Put back the tree's own files. Files that commands have added stay."""
        for checkout in self.with_submodules():
            checkout._write_files()

    def _create(self, kept: Collection[Path]) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        if not self._index.exists():
            remove(self._index.parent)
            self._index.parent.mkdir(parents=True)
        self._start_repository()
        self._write_files()
        inside = (folder for folder in [*kept, *self._cargo_targets()] if folder.is_relative_to(self.root))
        names = (folder.relative_to(self.root).as_posix() for folder in inside)
        trees.remove_untracked(self._copy, map(glob.escape, names))

    def _write_files(self) -> None:
        trees.read_tree(self._writer, self._written_tree, update_files=True)
        if (self.root / ".git").is_dir():
            shutil.copy2(self._index, self.root / ".git/index")
            if self._left_out:
                sparse.mark_left_out(self._copy, self._left_out)

    def _cargo_targets(self) -> list[Path]:
        crates = {path.parent for path in self.named("Cargo.toml")}
        targets = (folder / "target" for folder in {self.root, *crates})
        return [target for target in targets if (target / ".rustc_info.json").exists()]

    def _start_repository(self) -> None:
        source, git_dir = self._source, self.root / ".git"
        remove(git_dir)
        self._copy.init(source.object_format, [self.objects])
        with (git_dir / "config").open("a", encoding="utf-8") as config:
            for name, value in _CONFIG.items():
                section, key = name.split(".")
                config.write(f"[{section}]\n\t{key} = {value}\n")
        if (source.common_dir / "shallow").exists():
            shutil.copy(source.common_dir / "shallow", git_dir)
        (git_dir / "packed-refs").write_bytes(source.packed_refs())
        set_head_and_excludes(git_dir, self._commit(), ["node_modules/"])

    def _commit(self) -> str:
        if commit := self._source.commit(self._tree):
            return commit
        head = self._source.commit("HEAD")
        head_tree = self._source.info("HEAD^{tree}")
        if head and head_tree and head_tree.id == self._tree:
            return head
        return trees.commit_tree(self._copy, self._tree, "Uncommitted change", [head] if head else [])

    def _find_submodules(self, indexes: Path) -> Iterator["Checkout"]:
        for path, (mode, commit) in self.entries.items():
            if mode != SUBMODULE:
                continue
            source = submodule_at(self._source, path)
            if not source:
                self.absent_submodules.append(self.root / path)
                continue
            if not source.commit(commit):
                raise GitError(f"The submodule {path} lacks the commit {commit[:12]}. Fetch it there.")
            yield Checkout(source, commit, self.root / path, indexes)


def submodule_at(repository: Repository, path: str) -> Repository | None:
    """The submodule's repository, if the user has checked it out."""
    folder = repository.root / path
    return repository_at(folder, repository.resolve_git_dir(folder)) if (folder / ".git").exists() else None


def repository_at(
    root: Path,
    git_dir: Path,
    common_dir: Path | None = None,
    index: Path | None = None,
    objects: Path | None = None,
) -> Repository:
    """A repository with every location stated, because a hook's variables point at the user's."""
    common_dir = common_dir or git_dir
    env = {
        "GIT_COMMON_DIR": str(common_dir),
        "GIT_INDEX_FILE": str(index or git_dir / "index"),
        "GIT_OBJECT_DIRECTORY": str(objects or common_dir / "objects"),
    }
    return Repository(root, git_dir, common_dir, env, _CONFIG)


def set_head_and_excludes(git_dir: Path, commit: str, patterns: Iterable[str]) -> None:
    (git_dir / "HEAD").write_bytes(f"{commit}\n".encode())
    (git_dir / "info").mkdir(exist_ok=True)
    (git_dir / "info/exclude").write_bytes("".join(f"{pattern}\n" for pattern in patterns).encode())
