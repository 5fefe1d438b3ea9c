"""Making trees, and putting their files into the working tree. All of it uses a scratch repository."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.git.selectors import SNAPSHOT

Entry = tuple[str, str]  # a mode and a blob id


def store_blob(repository: Repository, content: bytes) -> str:
    return repository.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()


def edited_tree(repository: Repository, tree: str, entries: Mapping[str, Entry | None]) -> str:
    """`tree` with these paths set, or removed where the entry is None."""
    removed = ("0", "0" * len(tree))
    listing = "".join(f"{' '.join(entry or removed)}\t{path}\0" for path, entry in entries.items())
    with _index_of(repository, tree) as env:
        repository.run(*SNAPSHOT, "update-index", "-z", "--index-info", stdin=os.fsencode(listing), env=env)
        return repository.run(*SNAPSHOT, "write-tree", "--missing-ok", env=env).decode().strip()


def is_ignored(repository: Repository, path: str) -> bool:
    return bool(
        repository.run("check-ignore", "-z", "--stdin", stdin=os.fsencode(f"./{path}\0"), ok=(0, 1, 128))
    )


def matching_lines(
    repository: Repository, tree: str, pattern: str, folder: str, seconds: float
) -> Iterator[tuple[str, int]]:
    """The path and number of each line that an extended regular expression matches."""
    options = ("-InzE", "--no-color", "--no-column", "--no-textconv", "--no-recurse-submodules")
    limit = [f":(literal){folder}"] if folder else []
    found = repository.run("grep", *options, "-e", pattern, tree, "--", *limit, ok=(0, 1), seconds=seconds)
    for line in found.split(b"\n"):
        name, number, *_ = [*line.split(b"\0", 2), b""]
        if number.isdigit():
            yield os.fsdecode(name).partition(":")[2], int(number)


def differing_on_disk(repository: Repository, tree: str, paths: Sequence[str]) -> list[str]:
    """Those of these files that the working tree does not hold as `tree` does."""
    if not paths:
        return []
    with _index_of(repository, tree) as env:
        command = (*SNAPSHOT, "-c", "diff.autoRefreshIndex=true", "diff", "--name-only", "-z", "--")
        listing = repository.run(*command, *(f":(literal){path}" for path in paths), env=env)
    return os.fsdecode(listing).split("\0")[:-1]


def check_out(repository: Repository, tree: str, written: Sequence[str], deleted: Sequence[str]) -> None:
    """All or nothing. Each file is made ready and then moved into place, so none is ever half written."""
    root = repository.root
    repository.state_dir.mkdir(exist_ok=True)
    with _index_of(repository, tree) as env, tempfile.TemporaryDirectory(dir=repository.state_dir) as folder:
        new, old = Path(folder, "new"), Path(folder, "old")
        names = os.fsencode("".join(f"{path}\0" for path in written))
        repository.run(*SNAPSHOT, "checkout-index", f"--prefix={new}/", "-z", "--stdin", stdin=names, env=env)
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
            for each in reversed(done):
                try:
                    _put(old, root, each)
                except OSError:
                    stuck.append(each)
            left = f"These stay applied: {', '.join(stuck)}." if stuck else "Nothing was applied."
            raise UsageError(f"{path} could not be changed: {error.strerror}. {left}") from None


def _put(source: Path, root: Path, path: str) -> None:
    """Make the file under `root` as it is under `source`, where it may be absent."""
    ready, target = source / path, root / path
    if not (ready.is_file() or ready.is_symlink()):
        target.unlink(missing_ok=True)
        with suppress(OSError):  # as in git, the folders that this empties go too, except the current one
            for folder in takewhile(lambda each: each not in (root, Path.cwd()), target.parents):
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
def _index_of(repository: Repository, tree: str) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="githarness-") as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        repository.run(*SNAPSHOT, "-c", "core.sparseCheckout=false", "read-tree", tree, env=env)
        yield env
