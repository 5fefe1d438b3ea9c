"""Keeping a private copy of a folder up to date, at the cost of one `stat` for each unchanged file."""

import marshal
import os
import shutil
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from githarness.workspace.files import is_link, link, make_folder, remove

_FICLONE = 0x40049409  # Linux's request for a reflink


class Mirror:
    """A file is copied again if either side of it has changed. No link in the copy is followed."""

    def __init__(self, source: Path, copy: Path, record: Path, retarget: Callable[[Path], Path]) -> None:
        """`retarget` is given each link that leaves `source`, and says where its copy should lead."""
        self._source, self._copy, self._record, self._retarget = str(source), str(copy), record, retarget
        self._known: set[tuple[int, ...]] = set()  # the signatures of a file and of its faithful copy
        self._current: set[tuple[int, ...]] = set()
        self._can_clone = sys.platform in ("linux", "darwin")

    def update(self, left_out: Collection[str] = ()) -> list[str]:
        """Returns the copy's folders. `left_out` names entries of the top folder."""
        with suppress(OSError, EOFError, ValueError):
            self._known = marshal.loads(self._record.read_bytes())
        folders = [""]
        for folder in folders:
            folders += self._update_folder(folder, () if folder else left_out)
        if self._current != self._known:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            self._record.write_bytes(marshal.dumps(self._current))
        return [self._copy + folder for folder in folders]

    def _update_folder(self, folder: str, left_out: Collection[str]) -> list[str]:
        make_folder(self._copy + folder)
        present, subfolders = _entries(self._copy + folder), []
        for name, entry in _entries(self._source + folder).items():
            if name in left_out:
                continue
            own, path = present.pop(name, None), f"{self._copy}{folder}{os.sep}{name}"
            if entry.is_file(follow_symlinks=False):
                self._update_file(entry, own, path)
            elif entry.is_symlink() or (os.name == "nt" and is_link(Path(entry.path))):
                self._update_link(entry, own, path)
            elif entry.is_dir():
                subfolders.append(f"{folder}{os.sep}{name}")
        for entry in present.values():
            remove(Path(entry.path))
        return subfolders

    def _update_file(self, entry: os.DirEntry[str], own: os.DirEntry[str] | None, path: str) -> None:
        try:
            original = _signature(entry.stat())
            pair = original + _signature(own.stat(follow_symlinks=False)) if own else ()
            if pair not in self._known:
                if own:
                    remove(Path(path))
                self._can_clone = self._can_clone and _clone(entry.path, path)
                if not self._can_clone:
                    shutil.copyfile(entry.path, path)
                shutil.copystat(entry.path, path)
                pair = original + _signature(os.lstat(path))
        except (PermissionError, FileNotFoundError) as error:
            if error.filename != entry.path:
                raise
            remove(Path(path))  # the user cannot read it either
        else:
            self._current.add(pair)

    def _update_link(self, entry: os.DirEntry[str], own: os.DirEntry[str] | None, path: str) -> None:
        target = os.readlink(entry.path)
        reached = os.path.normpath(os.path.join(os.path.dirname(entry.path), target))
        if os.path.isabs(target) or os.name == "nt" or not reached.startswith(self._source + os.sep):
            target = str(self._retarget(Path(entry.path)))
        if not (own and own.is_symlink() and os.readlink(path) == target):
            remove(Path(path))
            link(Path(target), Path(path), like=Path(entry.path))


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    with suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _signature(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _clone(source: str, copy: str) -> bool:
    """Make a copy that shares the original's blocks until one is written, if the file system can."""
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(copy), 0) == 0)
    if sys.platform == "linux":
        import fcntl

        with open(source, "rb") as original, open(copy, "wb") as clone, suppress(OSError):
            fcntl.ioctl(clone, _FICLONE, original.fileno())
            return True
    return False
