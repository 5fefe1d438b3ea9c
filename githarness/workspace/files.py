"""Paths in the copy: redirecting to them, and links, walks and removals that work on every platform."""

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_LONGEST_PATH = 700  # bytes below a folder: with one more name, still a path that systems accept


@dataclass(frozen=True)
class Redirection:
    """Maps a path in the user's working tree to the same path in the copy."""

    origins: list[Path]  # the repository's working trees, innermost first
    copy: Path
    exempt: list[Path]  # inside an origin, but not the project's code
    projects: dict[str, Path]  # the copy's Python projects, by the name they are installed under

    def __call__(self, path: Path) -> Path | None:
        real = Path(os.path.realpath(path))
        if not any(map(real.is_relative_to, self.exempt)):
            for origin in filter(real.is_relative_to, self.origins):
                return self.copy / real.relative_to(origin)
        return None

    def text(self, value: str) -> str:
        """The same for text that may or may not be an absolute path."""
        is_path = os.path.isabs(value) and "\0" not in value
        return str(self(Path(value)) or value) if is_path else value


def short_hash(text: str) -> str:
    """A file name for any text."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def link(target: Path, path: Path) -> None:
    if sys.platform != "win32":
        path.symlink_to(target)
    elif target.is_dir():  # symlinks need a privilege there
        import _winapi

        _winapi.CreateJunction(str(target), str(path))
    elif target.exists():
        shutil.copy2(target, path)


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


def sanitize(top: Path) -> None:
    """Leave only what can be read without blocking or failing: no pipes, locked folders or endless paths."""
    if not is_folder(top):
        remove(top)
        top.mkdir()
    top.chmod(0o700)
    longest = len(os.fsencode(top)) + _LONGEST_PATH
    for path in walk(top):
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
        shutil.rmtree(path, ignore_errors=True)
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
