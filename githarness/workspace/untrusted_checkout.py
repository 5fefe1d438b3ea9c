"""A checkout for commands that are not trusted.

It holds one tree and no history. Our own git works from a folder that commands cannot reach, with none of
the user's configuration or filters, and only on files that have been vetted.
"""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from githarness.file_kinds import is_secret_file
from githarness.git.repository import Repository
from githarness.workspace.checkout import COMMITTER, OVERRIDES, Checkout
from githarness.workspace.files import is_folder, remove, walk

MOST_CHANGES = 500
MOST_CHANGED_BYTES = 16 * 2**20
_MOST_NEW_FILES = 100_000  # before ignored ones are left out
_LITTER = (
    *(".git", "__pycache__", "*.py[co]", ".*_cache", ".hypothesis", ".coverage", ".coverage.*", "htmlcov"),
    *("*.egg-info", ".tox", ".nox", ".venv", "node_modules", ".nyc_output", ".eslintcache", "*.tsbuildinfo"),
    *("target", ".gradle", ".DS_Store"),
)
_RULE_FILES = (".gitignore", ".gitattributes")

Changes = dict[str, tuple[str, bytes] | None]


class UntrustedCheckout(Checkout):
    def __init__(self, source: Repository, tree: str, root: Path, slot: Path) -> None:
        super().__init__(source, tree, root, slot)
        self._slot, self._own = slot, slot / "git"
        self._no_file = (
            self._own / "absent"
        )  # Git for Windows does not always take the null device for a file
        self.pack_folder = slot / "objects"  # the tree's objects alone, for git inside the copy
        self._files = {
            (each.root / path).relative_to(root).as_posix(): f"{mode} {blob}"
            for each in self.with_submodules()
            for path, (mode, kind, blob) in each.entries.items()
            if kind == "blob" and (each is self or not is_secret_file(path))
        }
        self._folders = {each for path in self._files for each in (root / path).parents}
        self._written: dict[str, list[int]] = {}

    def create(self) -> None:
        record = self._slot / "written.json"
        last = json.loads(record.read_bytes()) if record.exists() else {}
        record.unlink(missing_ok=True)  # an interrupted layout must not be trusted
        self._start_own_repository()
        same = last.get("files") == self._files
        kept = self._sweep(last.get("files", {}), last.get("written", {}))
        listing = (f"{entry}\t{path}" for path, entry in self._files.items())
        self._git("update-index", "-z", "--index-info", paths=listing)
        self._git("checkout-index", "-z", "--stdin", paths=self._files.keys() - kept)
        for folder in (folder for each in self.with_submodules() for folder in each.absent_submodules):
            folder.mkdir(parents=True, exist_ok=True)
        self._flat_tree = self._git("write-tree")[0].strip()
        commit = last["commit"] if same else self._pack()
        self._start_inner_repository(commit)
        self._written = {path: _signature(self.root / path) for path in self._files}
        content = json.dumps({"files": self._files, "written": self._written, "commit": commit})
        record.with_suffix(".part").write_text(content, encoding="utf-8")
        record.with_suffix(".part").replace(record)

    def note_links(self) -> None:
        """The layout has redirected some. That is not a command's doing."""
        for path, entry in self._files.items():
            if entry.startswith("120"):
                self._written[path] = _signature(self.root / path)

    def changes(self, borrowed: Collection[Path]) -> tuple[Changes, bool]:
        """What differs from the tree, and whether some of it was left out. The copy must be defused."""
        submodules = {self.root / path for path, info in self.entries.items() if info[1] == "commit"}

        def counts(path: Path) -> bool:
            if path in submodules or path in borrowed:
                return False
            is_litter = any(fnmatchcase(path.name, pattern) for pattern in _LITTER)
            return not is_litter or path in self._folders or self._name(path) in self._files

        files = (path for path in walk(self.root, counts) if not is_folder(path) and counts(path))
        most = len(self._files) + _MOST_NEW_FILES
        found = {self._name(path): _signature(path) for path in islice(files, most)}
        if len(found) == most:
            return {}, True
        deleted = sorted(path for path in self._files.keys() & self.entries.keys() if path not in found)
        edited = sorted(path for path in self._files if path in found and found[path] != self._written[path])
        new = found.keys() - self._files.keys()
        if not (deleted or edited or new):
            return {}, False
        self._lay_out_rules()
        candidates = [*self._really_edited(edited, found), *sorted(new - self._ignored(new))]
        changes: Changes = dict.fromkeys(deleted[:MOST_CHANGES])
        chosen: list[str] = []
        room = MOST_CHANGED_BYTES
        for path in candidates:
            if found[path][1] <= room and len(changes) + len(chosen) < MOST_CHANGES:
                chosen.append(path)
                room -= found[path][1]
        overflow = len(chosen) < len(candidates) or len(deleted) > MOST_CHANGES
        return changes | self._as_stored(chosen), overflow

    def _really_edited(self, paths: list[str], found: dict[str, list[int]]) -> list[str]:
        """Without those that were only touched, so that they use up no room."""
        alike = [path for path in paths if found[path][1] == self._written[path][1]]
        if not alike:
            return paths
        same = set(alike) - self._stage(alike).keys()
        return [path for path in paths if path not in same]

    def _as_stored(self, paths: list[str]) -> Changes:
        reader = self._repository(self.root)
        return {path: (info[1], reader.blob(info[3])) for path, info in self._stage(paths).items()}

    def _stage(self, paths: list[str]) -> dict[str, list[str]]:
        """Git's record of those that differ. It reads only these, since any other file may be huge."""
        self._git("read-tree", self._flat_tree)
        self._git("update-index", "-z", "--add", "--replace", "--stdin", paths=paths)
        fields = self._git("diff-index", "--cached", "-z", "--no-abbrev", "--diff-filter=d", self._flat_tree)
        return dict(zip(fields[1::2], map(str.split, fields[::2]), strict=False))

    def _lay_out_rules(self) -> None:
        """The tree's own ignore files, since a command may have rewritten the copy's."""
        (self._own / "rules").mkdir(exist_ok=True)
        rules = [path for path in self._files if path.rpartition("/")[2] in _RULE_FILES]
        self._git("checkout-index", "-fz", "--stdin", paths=rules, work_tree=self._own / "rules")

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        command = ("check-ignore", "--no-index", "-z", "--stdin")
        named = (f"./{path}" for path in paths)  # a leading colon would be read as magic
        return {
            each[2:] for each in self._git(*command, paths=named, work_tree=self._own / "rules", ok=(0, 1))
        }

    def _sweep(self, files: dict[str, str], written: dict[str, list[int]]) -> set[str]:
        """Remove all but cargo's output and the files that are provably the tree's. Returns the latter."""

        def attributes(entries: dict[str, str]) -> dict[str, str]:
            return {path: entry for path, entry in entries.items() if path.endswith(".gitattributes")}

        if attributes(files) != attributes(self._files):  # they can give other bytes for the same blob
            files = {}
        if not is_folder(self.root):
            remove(self.root)
            self.root.mkdir(parents=True)
        self.root.chmod(0o755)
        kept = set()
        for path in walk(self.root, self._folders.__contains__):
            name = self._name(path)
            if name in self._files:
                if files.get(name) == self._files[name] and written[name] == _signature(path):
                    kept.add(name)
                    continue
            elif is_folder(path):
                is_built = path.name == "target" and self._name(path.with_name("Cargo.toml")) in self._files
                if path in self._folders or is_built:
                    path.chmod(0o755)
                    continue
            remove(path)
        return kept

    def _start_own_repository(self) -> None:
        stores = dict.fromkeys(each.objects for each in self.with_submodules())
        self._hash_name = "sha1" if len(self._source.empty_tree) == 40 else "sha256"
        remove(self._own)
        self._write_git_dir(self._own, stores, "ref: refs/heads/none")

    def _start_inner_repository(self, commit: str) -> None:
        self._write_git_dir(self.root / ".git", [self.pack_folder], commit)
        shutil.copy(self._own / "index", self.root / ".git")
        (self.root / ".git/info").mkdir()
        (self.root / ".git/info/exclude").write_bytes("\n".join(_LITTER).encode())

    def _write_git_dir(self, folder: Path, stores: Iterable[Path], head: str) -> None:
        for name in ("refs", "objects/info", "objects/pack"):
            (folder / name).mkdir(parents=True)
        (folder / "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, stores)))
        (folder / "HEAD").write_bytes(f"{head}\n".encode())
        config = "[core]\nrepositoryFormatVersion = 0\n"
        if self._hash_name != "sha1":
            config = f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {self._hash_name}\n"
        (folder / "config").write_bytes(config.encode())

    def _pack(self) -> str:
        commit = self._git("commit-tree", "-m", "The proposal", self._flat_tree)[0].strip()
        remove(self.pack_folder)
        (self.pack_folder / "pack").mkdir(parents=True)
        command = ("pack-objects", "-q", "--revs", "--window=0", "--compression=1")
        self._repository(self.root).run(
            *command, f"{self.pack_folder}/pack/pack", stdin=f"{commit}\n".encode()
        )
        return commit

    def _name(self, path: Path) -> str:
        return str(path)[len(str(self.root)) + 1 :].replace(os.sep, "/")

    def _git(
        self,
        *arguments: str,
        paths: Iterable[str] = (),
        work_tree: Path | None = None,
        ok: tuple[int, ...] = (0,),
    ) -> list[str]:
        stdin = os.fsencode("".join(f"{path}\0" for path in paths))
        own_rules = ("-c", f"core.excludesFile={self._no_file}", "-c", f"core.attributesFile={self._no_file}")
        output = self._repository(work_tree or self.root).run(
            *OVERRIDES, *own_rules, *arguments, stdin=stdin, ok=ok
        )
        return os.fsdecode(output).split("\0")

    def _repository(self, work_tree: Path) -> Repository:
        """Started outside the copy, where a relative folder on PATH would find a command's `git`."""
        env = COMMITTER | {
            "GIT_WORK_TREE": str(work_tree),
            "GIT_COMMON_DIR": str(self._own),
            "GIT_INDEX_FILE": str(self._own / "index"),
            "GIT_OBJECT_DIRECTORY": str(self._own / "objects"),
            "GIT_CONFIG_GLOBAL": str(self._no_file),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_PARAMETERS": "",
            "GIT_CONFIG_COUNT": "0",
        }
        return Repository(self._own, self._own, self._own, env)


def _signature(path: Path) -> list[int]:
    """Finer than git's own check, and no command can set the time of a change."""
    try:
        found = path.lstat()
    except OSError:  # a name that git refuses to write
        return [0, -1]
    return [stat.S_IFMT(found.st_mode), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns]
