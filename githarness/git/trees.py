"""Reading and making trees, and moving their files through an index.

Give the functions that write objects or an index a scratch repository, never the user's own.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.temporary import TemporaryFolder

ModeAndId = tuple[str, str]
# Writing the scratch index must neither leave a shared index behind nor fire the user's hooks.
SNAPSHOT = ("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
_COMMITTER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "githarness"), ("EMAIL", "githarness@localhost"))
}


def tree_entries(repository: Repository, tree: str) -> dict[str, ModeAndId]:
    """Every file and submodule, by path."""
    rows = (row.partition("\t") for row in _run(repository, "ls-tree", "-r", "-z", "--full-tree", tree))
    return {path: (info.split()[0], info.split()[2]) for info, _, path in rows}


def working_tree_files(repository: Repository) -> list[str]:
    """Tracked files, and new ones that are not ignored."""
    return _run(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")


def unstaged_files(repository: Repository, paths: Sequence[str]) -> list[str]:
    return _run(repository, "ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", *paths)


def read_tree(repository: Repository, tree: str, *, update_files: bool = False) -> None:
    options = ("--reset", "-u") if update_files else ()
    _run(repository, "-c", "core.sparseCheckout=false", "read-tree", *options, tree)


def write_tree(repository: Repository) -> str:
    return repository.text(*SNAPSHOT, "write-tree", "--missing-ok")


def set_index_entries(repository: Repository, entries: Mapping[str, ModeAndId]) -> None:
    rows = (f"{mode} {object_id}\t{path}" for path, (mode, object_id) in entries.items())
    _run(repository, "update-index", "-z", "--index-info", stdin=rows)


def stage_tracked_files(repository: Repository) -> None:
    _run(repository, "add", "--update")


def stage_over(repository: Repository, tree: str, paths: Iterable[str]) -> dict[str, ModeAndId]:
    """Stage these files on top of `tree`, and return those that differ from it. No other file is read."""
    read_tree(repository, tree)
    _run(repository, "update-index", "-z", "--add", "--replace", "--stdin", stdin=paths)
    fields = _run(repository, "diff-index", "--cached", "-z", "--no-abbrev", "--diff-filter=d", tree)
    rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    return {path: (mode, blob_id) for (_, mode, _, blob_id, _), path in rows}


def write_index_files(repository: Repository, paths: Iterable[str], folder: Path | None = None) -> None:
    """Write these files from the index into `folder`, or else into the working tree."""
    prefix = [f"--prefix={folder}/"] if folder else []
    _run(repository, "checkout-index", "--force", *prefix, "-z", "--stdin", stdin=paths)


def remove_untracked(repository: Repository, kept_folders: Iterable[str]) -> None:
    _run(repository, "clean", "-ffdxq", *(f"--exclude=/{folder}/" for folder in kept_folders))


def commit_tree(repository: Repository, tree: str, message: str, parents: Iterable[str] = ()) -> str:
    options = [part for parent in parents for part in ("-p", parent)]
    return repository.using(_COMMITTER).text("commit-tree", "--no-gpg-sign", "-m", message, *options, tree)


def pack_commit(repository: Repository, commit: str, objects: Path) -> None:
    """Copy all that a commit needs into a new object folder."""
    (objects / "pack").mkdir(parents=True)
    command = ("pack-objects", "-q", "--revs", "--window=0", "--compression=1", f"{objects}/pack/pack")
    repository.run(*command, stdin=f"{commit}\n".encode())


def store_blob(repository: Repository, content: bytes) -> str:
    return repository.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()


def edited_tree(repository: Repository, tree: str, entries: Mapping[str, ModeAndId | None]) -> str:
    """`tree` with these paths set, or removed where the entry is None.

    It reads only the folders on those paths and needs no index, so a partial clone fetches nothing.
    """
    own: dict[str, ModeAndId | None] = dict(repository.folder_entries(tree, ""))
    folders: dict[str, dict[str, ModeAndId | None]] = {}
    for path, entry in entries.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = entry
        else:
            own[name] = entry
    for name, inner in folders.items():
        known = own.get(name)
        start = known[1] if known and known[0] == "40000" else repository.empty_tree
        if (edited := edited_tree(repository, start, inner)) != repository.empty_tree:
            own[name] = ("40000", edited)
        elif start != repository.empty_tree:
            own[name] = None
    kinds = {"40000": "tree", "160000": "commit"}
    rows = (
        f"{entry[0]} {kinds.get(entry[0], 'blob')} {entry[1]}\t{name}\0"
        for name, entry in own.items()
        if entry
    )
    listing = os.fsencode("".join(rows))
    return repository.run("mktree", "-z", "--missing", stdin=listing).decode().strip()


def binary_patch(repository: Repository, base: str, tree: str) -> bytes:
    """The difference between two trees as `git apply` takes it, binary files included."""
    return repository.run("diff-tree", "-p", "--binary", "--full-index", base, tree)


def has_uncommitted_work(repository: Repository) -> bool:
    return bool(
        repository.run(
            "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain", "-unormal"
        )
    )


def is_ignored(repository: Repository, path: str) -> bool:
    return bool(_run(repository, "check-ignore", "-z", "--stdin", stdin=[f"./{path}"], ok=(0, 1, 128)))


def matching_ignore_rules(repository: Repository, paths: Iterable[str]) -> set[str]:
    """Those of these paths that an ignore rule matches, tracked or not."""
    named = (f"./{path}" for path in paths)  # git would read a leading colon as pathspec magic
    found = _run(repository, "check-ignore", "--no-index", "-z", "--stdin", stdin=named, ok=(0, 1))
    return {path.removeprefix("./") for path in found}


def differing_on_disk(repository: Repository, tree: str, paths: Sequence[str]) -> list[str]:
    """Those of these files that the working tree does not hold as `tree` does."""
    if not paths:
        return []
    with _index_of(repository, tree) as index:
        command = ("-c", "diff.autoRefreshIndex=true", "diff", "--name-only", "-z", "--")
        return _run(index, *command, *(f":(literal){path}" for path in paths))


def check_out(repository: Repository, tree: str, written: Sequence[str], deleted: Sequence[str]) -> None:
    """Write and delete these files in the working tree, all or none. No file is ever half written."""
    root = repository.root
    repository.state_dir.mkdir(exist_ok=True)
    with (
        _index_of(repository, tree) as index,
        tempfile.TemporaryDirectory(dir=repository.state_dir) as folder,
    ):
        new, old = Path(folder, "new"), Path(folder, "old")
        write_index_files(index, written, new)
        done = []
        try:
            for path in [*deleted, *written]:
                if (root / path).is_file() or (root / path).is_symlink():
                    (old / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(root / path, old / path, follow_symlinks=False)
                _put(new, root, path)
                done.append(path)
        except OSError as error:
            stuck = []
            for applied in reversed(done):
                try:
                    _put(old, root, applied)
                except OSError:
                    stuck.append(applied)
            left = f"These stay applied: {', '.join(stuck)}." if stuck else "Nothing was applied."
            raise UsageError(f"{path} could not be changed: {error.strerror}. {left}") from None


def _put(source: Path, root: Path, path: str) -> None:
    """Make the file under `root` as it is under `source`, where it may be absent."""
    ready, target = source / path, root / path
    if not (ready.is_file() or ready.is_symlink()):
        target.unlink(missing_ok=True)
        with suppress(OSError):  # as in git, the folders that this empties go too, except the current one
            for folder in takewhile(lambda parent: parent not in (root, Path.cwd()), target.parents):
                folder.rmdir()
        return
    if target.is_dir() and not target.is_symlink():
        for empty, _, _ in os.walk(target, topdown=False):
            os.rmdir(empty)
    target.parent.mkdir(parents=True, exist_ok=True)
    is_plain = target.is_file() and not ready.is_symlink()
    if is_plain and os.access(target, os.X_OK) == os.access(ready, os.X_OK):
        shutil.copymode(target, ready)  # git knows nothing of a file that only its owner may read
    try:
        ready.replace(target)  # shutil.move would copy over an existing file on Windows
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(ready, target)


@contextmanager
def _index_of(repository: Repository, tree: str) -> Iterator[Repository]:
    """The repository with a temporary index that holds `tree`."""
    with TemporaryFolder() as folder:
        index = repository.using({"GIT_INDEX_FILE": os.path.join(folder, "index")})
        read_tree(index, tree)
        yield index


def _run(
    repository: Repository, *arguments: str, stdin: Iterable[str] = (), ok: tuple[int, ...] = (0,)
) -> list[str]:
    """Run a command whose input and output are lists of NUL-terminated fields."""
    fields = os.fsencode("".join(f"{field}\0" for field in stdin))
    return os.fsdecode(repository.run(*SNAPSHOT, *arguments, stdin=fields, ok=ok)).split("\0")[:-1]
