"""A tree as a git repository of its own, which reads the user's objects and writes to none of them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from githarness.git.repository import GitError, Repository
from githarness.workspace.files import remove
from githarness.workspace.slots import short_hash

_OWN_CONFIG = {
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
OVERRIDES = [part for key, value in _OWN_CONFIG.items() for part in ("-c", f"{key}={value}")]
COMMITTER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "githarness"), ("EMAIL", "githarness@localhost"))
}


class Checkout:
    """Only files that differ from the last run are written, so their times are right for build tools."""

    def __init__(self, source: Repository, tree: str, root: Path, indexes: Path) -> None:
        self._source, self._tree, self.root = source, tree, root
        self.objects = source.git_path("objects")
        listing = os.fsdecode(source.run("ls-tree", "-r", "-z", "--full-tree", tree)).split("\0")[:-1]
        self.entries = {path: info.split() for info, _, path in (each.partition("\t") for each in listing)}
        # Other attributes can give other bytes for the same blob.
        attributes = [each for each in self.entries.items() if each[0].endswith(".gitattributes")]
        self._index = indexes / short_hash(str(root)) / short_hash(str(attributes))
        self._copy = _repository(root, root / ".git", root / ".git")
        # The user's configuration checks the files out, since it holds filters such as git-lfs's.
        self._writer = _repository(root, source.git_dir, source.common_dir, self._index, self.objects)
        self.absent_submodules: list[Path] = []
        self._submodules = list(self._find_submodules(indexes))

    def paths(self, mode: str = "") -> Iterator[Path]:
        for each in self.with_submodules():
            yield from (each.root / path for path, info in each.entries.items() if info[0].startswith(mode))

    def with_submodules(self) -> Iterator["Checkout"]:
        yield self
        for submodule in self._submodules:
            yield from submodule.with_submodules()

    def create(self) -> None:
        try:
            self._create()
        except GitError:  # an earlier command left something that git cannot clear away
            remove(self.root)
            remove(self._index)
            self._create()
        for folder in self.absent_submodules:
            remove(folder)
            folder.mkdir()
        for submodule in self._submodules:
            submodule.create()

    def restore(self) -> None:
        """Put back the tree's own files. Files that commands have added stay."""
        for each in self.with_submodules():
            each._write_files()

    def _create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        if not self._index.exists():
            remove(self._index.parent)
            self._index.parent.mkdir(parents=True)
        self._start_repository()
        self._write_files()
        kept = [f"--exclude=/{folder.relative_to(self.root).as_posix()}/" for folder in self._cargo_targets()]
        self._copy.run(*OVERRIDES, "clean", "-ffdxq", *kept)

    def _write_files(self) -> None:
        self._writer.run(*OVERRIDES, "read-tree", "--reset", "-u", self._tree)
        if (self.root / ".git").is_dir():
            shutil.copy2(self._index, self.root / ".git/index")

    def _cargo_targets(self) -> list[Path]:
        crates = {path.parent for path in self.paths() if path.name == "Cargo.toml"}
        targets = (folder / "target" for folder in {self.root, *crates})
        return [target for target in targets if (target / ".rustc_info.json").exists()]

    def _start_repository(self) -> None:
        source, git_dir = self._source, self.root / ".git"
        remove(git_dir)
        hash_name = source.text("rev-parse", "--show-object-format")
        self._copy.run("init", "-q", "--template=", f"--object-format={hash_name}")
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(self.objects))
        with (git_dir / "config").open("a", encoding="utf-8") as config:
            for name, value in _OWN_CONFIG.items():
                section, key = name.split(".")
                config.write(f"[{section}]\n\t{key} = {value}\n")
        if (source.common_dir / "shallow").exists():
            shutil.copy(source.common_dir / "shallow", git_dir)
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        refs = source.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds)
        (git_dir / "packed-refs").write_bytes(refs)
        (git_dir / "HEAD").write_bytes(f"{self._commit()}\n".encode())
        (git_dir / "info").mkdir(exist_ok=True)
        (git_dir / "info/exclude").write_bytes(b"node_modules/\n")

    def _commit(self) -> str:
        if commit := self._source.commit(self._tree):
            return commit
        head = self._source.commit("HEAD")
        if head and self._source.text("rev-parse", f"{head}^{{tree}}") == self._tree:
            return head
        parents = ("-p", head) if head else ()
        command = ("commit-tree", "--no-gpg-sign", "-m", "Uncommitted change", *parents, self._tree)
        return self._copy.run(*command, env=COMMITTER).decode().strip()

    def _find_submodules(self, indexes: Path) -> Iterator["Checkout"]:
        for path, (_, kind, commit) in self.entries.items():
            if kind != "commit":
                continue
            folder = self._source.root / path
            if not (folder / ".git").exists():
                self.absent_submodules.append(self.root / path)
                continue
            git_dir = folder / self._source.text("rev-parse", "--resolve-git-dir", str(folder / ".git"))
            source = _repository(folder, git_dir, git_dir)
            if not source.commit(commit):
                raise GitError(f"The submodule {path} lacks the commit {commit[:12]}. Fetch it there.")
            yield Checkout(source, commit, self.root / path, indexes)


def _repository(
    root: Path, git_dir: Path, common_dir: Path, index: Path | None = None, objects: Path | None = None
) -> Repository:
    """With every location spelled out, since a hook's variables name the user's."""
    env = {
        "GIT_COMMON_DIR": str(common_dir),
        "GIT_INDEX_FILE": str(index or git_dir / "index"),
        "GIT_OBJECT_DIRECTORY": str(objects or common_dir / "objects"),
        "GIT_DEFAULT_REF_FORMAT": "files",
    }
    return Repository(root, git_dir, common_dir, env)
