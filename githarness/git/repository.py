"""Running git, through GitPython's command layer: its object layer fails on SHA-256 and reftable."""

import os
import re
import shutil
import subprocess
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import IO, Any, NamedTuple

from githarness.errors import UsageError
from githarness.temporary import TemporaryFolder
from githarness.text import decode
from githarness.threads import in_background

_FETCH_SECONDS = 10


class GitError(UsageError):
    pass


class ObjectInfo(NamedTuple):
    id: str
    type: str
    size: int


class TreeEntry(NamedTuple):
    mode: str
    id: str


class Repository:
    def __init__(
        self,
        root: Path,
        git_dir: Path,
        common_dir: Path,
        env: Mapping[str, str] | None = None,
        config: Mapping[str, str] | None = None,
    ) -> None:
        self.root, self.git_dir, self.common_dir = root, git_dir, common_dir
        # Hooks export these locations as relative paths. GIT_DIFF_OPTS would override -U.
        self._env = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(root), "GIT_DIFF_OPTS": "", **(env or {})}
        self._config = dict(config or {})
        self._readers: dict[str, Any] = {}
        self._reading = Lock()
        self.blob = lru_cache(maxsize=64)(self._read_blob)
        self._tree = lru_cache(maxsize=1024)(self._read_tree)

    @classmethod
    def find(cls, folder: Path | None = None) -> "Repository":
        folder = folder or Path.cwd()
        try:
            output = _run(folder, {}, ("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"))
        except GitError as error:
            raise UsageError(f"Run githarness inside a git working tree. {error}") from None
        root, git_dir, common_dir = ((folder / line).resolve() for line in os.fsdecode(output).splitlines())
        return cls(root, git_dir, common_dir)

    def using(
        self, env: Mapping[str, str] | None = None, config: Mapping[str, str] | None = None
    ) -> "Repository":
        """The same repository, with more variables and configuration for `run` and `text`."""
        env, config = {**self._env, **(env or {})}, {**self._config, **(config or {})}
        return Repository(self.root, self.git_dir, self.common_dir, env, config)

    def init(self, object_format: str = "sha1", alternates: Iterable[Path] = ()) -> None:
        """Create the git folder, which also reads the objects in the `alternates` folders."""
        command = ("init", "--quiet", "--template=", f"--object-format={object_format}")
        self.run(*command, env={"GIT_DEFAULT_REF_FORMAT": "files"})
        _write_alternates(self.git_dir / "objects", alternates)

    @classmethod
    def at(cls, folder: Path) -> "Repository | None":
        """The repository whose root, or whose git folder if it is bare, is exactly this folder."""
        git_dir = folder / ".git" if (folder / ".git").exists() else folder
        with suppress(GitError):
            if folder.is_dir():
                return cls(
                    folder,
                    git_dir,
                    folder / cls(folder, git_dir, git_dir).text("rev-parse", "--git-common-dir"),
                )
        return None

    def configure(self, key: str, value: str) -> None:
        self.run("config", key, value)

    def set_ref(self, name: str, commit: str) -> None:
        self.run("update-ref", name, commit)

    def collect_garbage(self) -> None:
        self.run("gc", "--auto", "--quiet")

    @property
    def state_dir(self) -> Path:
        return self.common_dir / "githarness"

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        ok: tuple[int, ...] = (0,),
        seconds: float | None = None,
    ) -> bytes:
        options = [part for key, value in self._config.items() for part in ("-c", f"{key}={value}")]
        return _run(self.root, {**self._env, **(env or {})}, (*options, *arguments), stdin, ok, seconds)

    def text(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, ok=ok)).strip()

    @contextmanager
    def stream(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> Iterator[IO[bytes]]:
        """Output too large to hold. Leaving early ends the command; reading it all checks its status."""
        process = _start(self.root, self._env, arguments)
        with process.proc as child:
            errors = in_background(child.stderr.read)  # git would wait for ever on a full pipe
            yield child.stdout
            if child.stdout.read(1):
                child.kill()
            elif child.wait() not in ok:
                raise GitError(f"git failed: {decode(errors.result()).strip()}")

    def git_path(self, name: str) -> Path:
        """A path such as `hooks`, wherever configuration has moved it."""
        return self.root / self.text("rev-parse", "--git-path", name)

    def info(self, name: str) -> ObjectInfo | None:
        """Look up an object id, a revision or `revision:path`."""
        with self._reading:
            return self._ask("--batch-check", name)

    def commit(self, revision: str) -> str | None:
        named = self.info(revision)  # in two steps, since a suffix would become part of `:/text`
        found = named and self.info(f"{named.id}^{{commit}}")
        return found.id if found else None

    def tree(self, revision: str) -> str | None:
        """The id of a commit's tree, or of a tree itself."""
        found = self.info(f"{revision}^{{tree}}")
        return found.id if found else None

    def read_file(self, revision: str | None, path: str) -> bytes | None:
        if entry := self.file_entry(revision, path):
            self.fetch_if_missing(entry.id)
            return self.blob(entry.id)
        return None

    def folder_entries(self, revision: str, folder: str) -> Mapping[str, TreeEntry]:
        """What one folder holds, by name. It starts no process and needs no file's content."""
        root = self.info(f"{revision}:")
        entries = self._tree(root.id) if root else {}
        for name in filter(None, folder.split("/")):
            inner = entries.get(name)
            entries = self._tree(inner.id) if inner and inner.mode == "40000" else {}
        return entries

    def file_entry(self, revision: str | None, path: str) -> TreeEntry | None:
        """The file or symbolic link at this path."""
        folder, _, name = path.rpartition("/")
        entry = self.folder_entries(revision, folder).get(name) if revision and path[:1] != "/" else None
        return entry if entry and entry.mode.startswith(("100", "120")) else None

    @cached_property
    def is_partial(self) -> bool:
        """Whether the clone left objects on its remote, which git downloads when they are read."""
        return bool(self.downloads())

    def downloads(self) -> list[str]:
        """The names of the packs that a partial clone has fetched. They change whenever it gains objects."""
        return sorted(file.name for file in (self.common_dir / "objects/pack").glob("*.promisor"))

    @cached_property
    def offline(self) -> "Repository":
        """A view that downloads nothing: what a partial clone lacks is absent. Name its objects by id."""
        if not self.is_partial:
            return self
        # No option makes every supported git pass over a missing object, but a repository with no remote does.
        temporary = TemporaryFolder()
        folder = Path(temporary.name)
        view = Repository(folder, folder / ".git", folder / ".git", {"GIT_COMMON_DIR": str(folder / ".git")})
        view.init(self.object_format, [self._objects])
        weakref.finalize(view, temporary.cleanup)
        return view

    def is_missing(self, object_id: str) -> bool:
        """Whether reading this object would download it."""
        return self.is_partial and self.offline.info(object_id) is None

    def fetch_if_missing(self, object_id: str) -> None:
        """Try to download an object into the clone itself. A scratch view would download it on every run."""
        if self.is_missing(object_id):
            env = {"GIT_OBJECT_DIRECTORY": str(self.common_dir / "objects"), "GIT_TERMINAL_PROMPT": "0"}
            with suppress(GitError):
                self.run("cat-file", "-e", object_id, env=env, seconds=_FETCH_SECONDS)

    @property
    def _objects(self) -> Path:
        return Path(self._env.get("GIT_OBJECT_DIRECTORY", self.common_dir / "objects"))

    @cached_property
    def empty_tree(self) -> str:
        return self.text("hash-object", "-t", "tree", "--stdin")

    @property
    def object_format(self) -> str:
        return "sha1" if len(self.empty_tree) == 40 else "sha256"

    def git_version(self) -> str:
        return self.text("version").removeprefix("git version ")

    def working_trees(self) -> list[Path]:
        lines = self.text("worktree", "list", "--porcelain").split("\n")
        return [Path(line.partition(" ")[2]).resolve() for line in lines if line.startswith("worktree ")]

    def resolve_git_dir(self, folder: Path) -> Path:
        """The git folder of another working tree, such as a submodule's."""
        return folder / self.text("rev-parse", "--resolve-git-dir", str(folder / ".git"))

    def packed_refs(self) -> bytes:
        """Branches, remote branches and tags, in the format of a `packed-refs` file."""
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        return self.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds)

    def scratch(self) -> "Repository":
        """A view with its own index and object store, so that snapshots leave the user's untouched."""
        # Unlike rmtree, its cleanup removes git's read-only objects on Windows too.
        temporary = TemporaryFolder()
        folder = Path(temporary.name)
        _write_alternates(folder / "objects", [self._objects])
        # `git commit -a` and `git commit PATH` name a temporary index.
        index = self.root / (os.environ.get("GIT_INDEX_FILE") or self.git_dir / "index")
        if index.exists():
            shutil.copy2(index, folder / "index")
        env = {"GIT_INDEX_FILE": str(folder / "index"), "GIT_OBJECT_DIRECTORY": str(folder / "objects")}
        view = self.using(env)
        weakref.finalize(view, temporary.cleanup)
        return view

    def copy_own_objects(self, folder: Path) -> None:
        """Make `folder` an object store that has all that this view has, and outlasts a scratch view."""
        if self._objects == self.common_dir / "objects":
            _write_alternates(folder, [self._objects])
        else:
            shutil.copytree(self._objects, folder)

    def commit_with_tree(self, tree: str) -> str | None:
        """The newest of HEAD's last commits that has this tree, or else of those that HEAD was lately at."""
        options = ("--max-count=100", "--format=%T %H", "--ignore-missing")
        listings = (
            self.text("rev-list", *options, *walk, "HEAD", "--") for walk in ((), ("--walk-reflogs",))
        )
        lines = (line for listing in listings for line in listing.split("\n"))
        return next((line.split()[1] for line in lines if line.startswith(f"{tree} ")), None)

    def _read_blob(self, blob_id: str) -> bytes:
        with self._reading:
            found = self._ask("--batch", blob_id)
            if found is None:
                raise GitError(f"git has no object {blob_id}. Run `git fetch` or `git fsck`.")
            output = self._readers["--batch"].stdout
            content: bytes = output.read(found.size)
            output.read(1)
            return content

    def _read_tree(self, tree_id: str) -> dict[str, TreeEntry]:
        # Some tools wrote a folder's mode with a leading zero.
        rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree_id) // 2), self._read_blob(tree_id))
        return {os.fsdecode(name): TreeEntry(mode.decode(), raw_id.hex()) for mode, name, raw_id in rows}

    def _ask(self, mode: str, name: str) -> ObjectInfo | None:
        if "\n" in name or "\0" in name or name.partition(":")[2].startswith(("./", "../")):
            return None  # `git cat-file` would misread such a name, or exit
        if mode not in self._readers:
            self._readers[mode] = _start(self.root, self._env, ("cat-file", mode))
        reader = self._readers[mode]
        reader.stdin.write(os.fsencode(name) + b"\n")
        reader.stdin.flush()
        fields = reader.stdout.readline().split()
        if not fields:
            raise GitError(f"git failed: {decode(self._readers.pop(mode).stderr.read()).strip()}")
        if not fields[-1].isdigit():
            return None
        return ObjectInfo(fields[0].decode(), fields[1].decode(), int(fields[2]))


def _write_alternates(objects: Path, alternates: Iterable[Path]) -> None:
    (objects / "info").mkdir(parents=True, exist_ok=True)
    (objects / "info/alternates").write_bytes(b"\n".join(map(os.fsencode, alternates)))


def _start(folder: Path, env: Mapping[str, str], arguments: tuple[str, ...]) -> Any:
    try:
        from git.cmd import Git
    except ImportError:
        raise UsageError("git was not found. Install it and put it on PATH.") from None
    command = ["git", *arguments]
    return Git(folder).execute(command, istream=subprocess.PIPE, as_process=True, env=dict(env))


def _run(
    folder: Path,
    env: Mapping[str, str],
    arguments: tuple[str, ...],
    stdin: bytes = b"",
    ok: tuple[int, ...] = (0,),
    seconds: float | None = None,
) -> bytes:
    process = _start(folder, env, arguments)
    try:
        output, errors = process.proc.communicate(stdin, seconds)
    except subprocess.TimeoutExpired:
        process.proc.kill()
        process.proc.wait()
        raise GitError(f"git {arguments[0]} took too long, and was stopped.") from None
    if process.proc.returncode not in ok:
        raise GitError(f"git failed: {decode(errors).strip() or ' '.join(arguments)}")
    return bytes(output)
