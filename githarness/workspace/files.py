"""Links, walks and removals that work on every platform."""

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from githarness.temporary import remove_tree

_LONGEST_PATH = 700  # bytes below a folder: with one more name, still a path that systems accept


def short_hash(text: str) -> str:
    """A file name for any text."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def link(target: Path, path: Path, like: Path | None = None) -> None:
    """`like` stands for a target that does not exist yet, since Windows must know its kind."""
    if sys.platform != "win32":
        path.symlink_to(target)
    elif (like or target).is_dir():  # symlinks need a privilege there
        import _winapi

        target.mkdir(parents=True, exist_ok=True)
        _winapi.CreateJunction(str(target), str(path))
    elif (like or target).exists():
        shutil.copy2(target if target.exists() else like, path)


def is_link(path: Path) -> bool:
    """A symlink, or a junction on Windows."""
    try:
        os.readlink(path)
    except (OSError, ValueError):
        return False
    return True


def is_folder(path: Path) -> bool:
    return not is_link(path) and os.path.isdir(path)


def is_direct(path: Path) -> bool:
    """Whether no part of an absolute path is a link."""
    return Path(os.path.realpath(path)) == path


def is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and is_direct(path)


def walk(top: Path, enter: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
    """Everything below `top`, through no link. The caller may remove or unlock what it is given."""
    pending = [top] if is_folder(top) and is_direct(top) else []
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                yield (path := Path(entry.path))
                if entry.is_dir(follow_symlinks=False) and is_folder(path) and enter(path):
                    pending.append(path)


def make_folder(path: str | Path) -> None:
    """Leave a real folder that its owner may use, whatever is there now."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        mode = 0
    if not stat.S_ISDIR(mode) or (os.name == "nt" and is_link(Path(path))):
        if mode:
            remove(Path(path))
        os.makedirs(path)
    elif mode & 0o700 != 0o700:
        os.chmod(path, 0o755)


def clear(top: Path, kept: Collection[Path]) -> None:
    """Empty a folder of all but these paths and the real folders that lead to them."""
    above = {folder for path in kept for folder in path.parents}
    make_folder(top)
    for path in walk(top, lambda folder: folder not in kept):
        if path in above and is_folder(path):
            make_folder(path)
        elif path not in kept:
            remove(path)


def sanitize(top: Path, skipped: Collection[Path] = ()) -> None:
    """Leave only what can be read without blocking or failing: no pipes, locked folders or endless paths."""
    make_folder(top)
    longest = len(os.fsencode(top)) + _LONGEST_PATH
    for path in walk(top, lambda folder: folder not in skipped):
        mode = path.lstat().st_mode
        needed = 0o700 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
        if len(os.fsencode(path)) > longest or not (needed or stat.S_ISLNK(mode)):
            remove(path)
        elif mode & needed != needed:
            path.chmod(mode | needed)


def remove(path: Path) -> None:
    """Delete whatever is there, however deep or read-only, and follow no link."""
    if not is_folder(path):
        if sys.platform == "win32" and not is_link(path) and path.exists():
            path.chmod(0o700)
        path.unlink(missing_ok=True)
        return
    with suppress(RecursionError):
        remove_tree(path)
    if not path.exists():
        return
    path.chmod(0o700)
    while entries := list(path.iterdir()):
        for entry in entries:
            if is_folder(entry):  # its content moves up, so that no path grows long
                entry.chmod(0o700)
                for inner in list(entry.iterdir()):
                    if is_folder(inner):
                        inner.chmod(0o700)
                    inner.rename(path / os.urandom(8).hex())
                entry.rmdir()
            else:
                remove(entry)
    path.rmdir()
