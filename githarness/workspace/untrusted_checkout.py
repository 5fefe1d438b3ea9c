"""A checkout for commands that are not trusted.

It holds one tree and no history. Our own git works from a folder that commands cannot reach, with none of
the user's configuration or filters, and only on files that have been vetted.
"""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from githarness.git import lfs, trees
from githarness.git.repository import Repository
from githarness.workspace.checkout import SUBMODULE, SYMLINK, Checkout, repository_at, set_head_and_excludes
from githarness.workspace.files import is_folder, is_plain_file, remove, walk

MOST_CHANGES = 500
MOST_CHANGED_BYTES = 16 * 2**20
_MOST_NEW_FILES = 100_000  # before ignored ones are left out
_BUILD_OUTPUT = (
    *(".git", "__pycache__", "*.py[co]", ".*_cache", ".hypothesis", ".coverage", ".coverage.*", "htmlcov"),
    *("*.egg-info", ".tox", ".nox", ".venv", "node_modules", ".nyc_output", ".eslintcache", "*.tsbuildinfo"),
    *("target", ".gradle", ".DS_Store"),
)
_RULE_FILES = (".gitignore", ".gitattributes")

Changes = dict[str, tuple[str, bytes] | None]
SubmoduleEdits = Mapping[str, trees.ModeAndId | None]  # by path from the root; None leaves a file out


class UntrustedCheckout(Checkout):
    def __init__(
        self, source: Repository, tree: str, root: Path, slot: Path, submodule_edits: SubmoduleEdits
    ) -> None:
        super().__init__(source, tree, root, slot)
        self._edit_submodules(submodule_edits)
        self._slot, self._git_dir = slot, slot / "git"
        self._git, self._copy = self._isolated(self._git_dir, root), self._isolated(root / ".git", root)
        self.pack_folder = slot / "objects"  # the tree's objects alone, for git inside the copy
        self._entries = {
            (checkout.root / path).relative_to(root).as_posix(): entry
            for checkout in self.with_submodules()
            for path, entry in checkout.entries.items()
            if entry[0] != SUBMODULE
        }
        self._files = {path: " ".join(entry) for path, entry in self._entries.items()}
        self._written: dict[str, list[int]] = {}
        self._from_lfs: set[str] = set()  # the files that hold their content, where the tree has a pointer

    def create(self, kept: Collection[Path] = ()) -> None:
        record = self._slot / "written.json"
        last = json.loads(record.read_bytes()) if record.exists() else {}
        record.unlink(missing_ok=True)  # an interrupted layout must not be trusted
        same = last.get("files") == self._files
        intact = self._remove_leftovers(last.get("files", {}), last.get("written", {}), kept)
        remove(self._git_dir)
        self._git_dir.mkdir()
        self._fetch_missing()
        alternates = dict.fromkeys(checkout.objects for checkout in self.with_submodules())
        self._git.init(self._source.object_format, alternates)
        trees.set_index_entries(self._git, self._entries)
        trees.write_index_files(self._git, self._files.keys() - intact)
        for folder in (
            folder for checkout in self.with_submodules() for folder in checkout.absent_submodules
        ):
            folder.mkdir(parents=True, exist_ok=True)
        self._flat_tree = trees.write_tree(self._git)
        commit = last["commit"] if same else self._pack()
        self._start_inner_repository(commit)
        self._from_lfs = intact.intersection(last.get("lfs", ())) | set(self._fill_pointers())
        self.hide_edits([self.root / path for path in self._from_lfs])
        self._written = {path: _signature(self.root / path) for path in self._files}
        laid_out = {"files": self._files, "written": self._written, "lfs": list(self._from_lfs)}
        record.with_suffix(".part").write_text(json.dumps(laid_out | {"commit": commit}), encoding="utf-8")
        record.with_suffix(".part").replace(record)

    def _edit_submodules(self, edits: SubmoduleEdits) -> None:
        for checkout in islice(self.with_submodules(), 1, None):
            folder = self._name(checkout.root)
            checkout.entries = {
                path: edited
                for path, entry in checkout.entries.items()
                if (edited := edits.get(f"{folder}/{path}", entry))
            }

    def _fetch_missing(self) -> None:
        """The copy's git has no remote. A diff makes the user's download what a partial clone lacks, at one go."""
        source = self._source
        if any(source.is_missing(blob) for mode, blob in self.entries.values() if mode != SUBMODULE):
            source.run("diff-tree", "-r", "--shortstat", source.empty_tree, self._tree)

    def _fill_pointers(self) -> Iterator[str]:
        """Give Git LFS files the content that the user's clone has, without running its filter."""
        for checkout in self.with_submodules():
            if lfs.has_content(checkout._source):
                for file in filter(is_plain_file, (checkout.root / path for path in checkout.entries)):
                    with file.open("rb") as start:
                        content = lfs.content_of(checkout._source, start.read(lfs.POINTER_BYTES))
                    if content:
                        shutil.copyfile(content, file)
                        yield self._name(file)

    def _with_own_git(self) -> Iterable[Checkout]:
        return [self]

    def note_links(self) -> None:
        """Record the links again after the workspace redirected them, so that they do not count as changes."""
        for path, entry in self._files.items():
            if entry.startswith(SYMLINK):
                self._written[path] = _signature(self.root / path)

    def changes(self, borrowed: Collection[Path]) -> tuple[Changes, bool]:
        """What differs from the tree, and whether some of it was left out. The copy must be sanitized."""
        submodules = {self.root / path for path, (mode, _) in self.entries.items() if mode == SUBMODULE}

        def counts(path: Path) -> bool:
            if path in submodules or path in borrowed:
                return False
            is_output = any(fnmatchcase(path.name, pattern) for pattern in _BUILD_OUTPUT)
            return not is_output or path in self.folders or self._name(path) in self._files

        files = (path for path in walk(self.root, counts) if not is_folder(path) and counts(path))
        most = len(self._files) + _MOST_NEW_FILES
        found = {self._name(path): _signature(path) for path in islice(files, most)}
        if len(found) == most:
            return {}, True
        deleted = sorted(path for path in self._files.keys() & self.entries.keys() if path not in found)
        present = (self._files.keys() - self._from_lfs) & found.keys()
        edited = sorted(path for path in present if found[path] != self._written[path])
        new = found.keys() - self._files.keys()
        if not (deleted or edited or new):
            return {}, False
        ignored = self._ignored(new)
        candidates = [*self._really_edited(edited, found), *sorted(new - ignored)]
        changes: Changes = dict.fromkeys(deleted[:MOST_CHANGES])
        chosen: list[str] = []
        bytes_left = MOST_CHANGED_BYTES
        for path in candidates:
            if found[path][1] <= bytes_left and len(changes) + len(chosen) < MOST_CHANGES:
                chosen.append(path)
                bytes_left -= found[path][1]
        overflow = len(chosen) < len(candidates) or len(deleted) > MOST_CHANGES
        git = self._isolated(self._git_dir, self.root)  # its blob reader must end before the next run
        for path, (mode, blob_id) in trees.stage_over(git, self._flat_tree, chosen).items():
            changes[path] = mode, git.blob(blob_id)
        return changes, overflow

    def _really_edited(self, paths: list[str], found: dict[str, list[int]]) -> list[str]:
        """Leave out the files that were only touched, so that they do not count towards the limits."""
        alike = [path for path in paths if found[path][1] == self._written[path][1]]
        if not alike:
            return paths
        same = set(alike) - trees.stage_over(self._git, self._flat_tree, alike).keys()
        return [path for path in paths if path not in same]

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        """The paths that the tree's own ignore files match. A command may have rewritten the copy's."""
        folder = self._git_dir / "rules"
        folder.mkdir(exist_ok=True)
        git = self._isolated(self._git_dir, folder)
        trees.write_index_files(git, [path for path in self._files if path.rpartition("/")[2] in _RULE_FILES])
        return trees.matching_ignore_rules(git, paths)

    def _remove_leftovers(
        self, files: dict[str, str], written: dict[str, list[int]], kept: Collection[Path]
    ) -> set[str]:
        """Remove all but `kept`, cargo's output and the files that are provably the tree's. Returns the latter."""

        def attributes(entries: dict[str, str]) -> dict[str, str]:
            return {path: entry for path, entry in entries.items() if path.endswith(".gitattributes")}

        if attributes(files) != attributes(self._files):  # they can give other bytes for the same blob
            files = {}
        if not is_folder(self.root):
            remove(self.root)
            self.root.mkdir(parents=True)
        self.root.chmod(0o755)
        intact = set()
        for path in walk(self.root, self.folders.__contains__):
            name = self._name(path)
            if name in self._files:
                if files.get(name) == self._files[name] and written[name] == _signature(path):
                    intact.add(name)
                    continue
            elif is_folder(path):
                is_built = path.name == "target" and self._name(path.with_name("Cargo.toml")) in self._files
                if path in self.folders or path in kept or is_built:
                    path.chmod(0o755)
                    continue
            remove(path)
        return intact

    def _start_inner_repository(self, commit: str) -> None:
        """Give commands a `.git` that holds the tree's one commit."""
        git_dir = self.root / ".git"
        self._copy.init(self._source.object_format, [self.pack_folder])
        shutil.copy(self._git_dir / "index", git_dir)
        set_head_and_excludes(git_dir, commit, _BUILD_OUTPUT)

    def _pack(self) -> str:
        commit = trees.commit_tree(self._git, self._flat_tree, "The proposal")
        remove(self.pack_folder)
        trees.pack_commit(self._git, commit, self.pack_folder)
        return commit

    def _name(self, path: Path) -> str:
        return str(path)[len(str(self.root)) + 1 :].replace(os.sep, "/")

    def _isolated(self, git_dir: Path, work_tree: Path) -> Repository:
        """Git without the user's configuration, and with file names taken exactly as they are."""
        absent = str(self._git_dir / "absent")  # Git for Windows does not always accept the null device
        env = {
            "GIT_WORK_TREE": str(work_tree),
            "GIT_CONFIG_GLOBAL": absent,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_PARAMETERS": "",
            "GIT_CONFIG_COUNT": "0",
        }
        config = dict.fromkeys(("core.excludesFile", "core.attributesFile"), absent)
        config |= dict.fromkeys(("core.ignoreCase", "core.precomposeUnicode"), "false")
        # It starts outside the copy, in which a relative folder on PATH could find a command's own `git`.
        return repository_at(self._git_dir, git_dir).using(env, config)


def _signature(path: Path) -> list[int]:
    """Changes whenever the file is written, because no command can set its `ctime`."""
    try:
        found = path.lstat()
    except OSError:  # a name that git refuses to write
        return [0, -1]
    return [stat.S_IFMT(found.st_mode), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns]
