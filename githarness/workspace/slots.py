"""Folders for copies. They outlive a run, for their build caches, and serve one run at a time.

They are outside the repository, because tools search parent folders for packages and settings.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from githarness.workspace.files import remove

_KEPT_SECONDS = 14 * 86_400


@contextmanager
def claim_slot(working_tree: Path, kind: str = "copies") -> Iterator[Path]:
    """Runs of one `kind` never get what runs of another have left."""
    home = cache_folder() / f"{kind}-1"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prune(home)
    for number in count():
        slot = home / f"{short_hash(str(working_tree))}-{number}"
        try:
            held = _lock(slot).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            slot.mkdir(exist_ok=True)
            (slot / "origin").write_bytes(os.fsencode(working_tree))
            yield slot
            return


def cache_folder() -> Path:
    return user_cache_path("githarness", appauthor=False).resolve()


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _lock(slot: Path) -> FileLock:
    return FileLock(slot.with_suffix(".lock"))


def _prune(home: Path) -> None:
    for origin in list(home.glob("*/origin")):
        with suppress(OSError):  # in use, or another run is pruning it
            is_old = time.time() - origin.stat().st_mtime > _KEPT_SECONDS
            if is_old or not os.path.exists(origin.read_bytes()):
                with _lock(origin.parent).acquire(blocking=False):
                    remove(origin.parent)
