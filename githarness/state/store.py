"""How state is kept on disk: whole files, journals of JSON lines, and a cache."""

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
KEPT_DAYS = 30
_PRUNE_EVERY_SECONDS = 86_400

Entry = dict[str, Any]


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Write a file so that a reader sees the old content or the new, and never a part. By default its mode stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".githarness-{os.urandom(8).hex()}")
    try:
        temporary.write_bytes(content)
        with suppress(FileNotFoundError):
            temporary.chmod(mode or path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def append_entry(path: Path, entry: Entry) -> None:
    """Add a line to a journal of JSON lines. It needs no lock, and a torn line spoils no other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds")} | entry).encode() + b"\n"
    with path.open("ab+") as file:  # buffered, so that a write cut short by a full disk is an error
        if file.tell():
            file.seek(-1, 2)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)


def read_entries(path: Path) -> Iterator[Entry]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), dict) and "type" in entry:
                    yield entry


class JsonFile:
    """One JSON object that several processes edit. Readers need no lock, and damage reads as an empty object."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Entry:
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            if isinstance(data := json.loads(self._path.read_bytes()), dict):
                return data
        return {}

    @contextmanager
    def editing(self) -> Iterator[Entry]:
        from filelock import FileLock

        with FileLock(self._path.with_suffix(".lock")):
            data = self.read()
            yield data
            write_atomically(self._path, json.dumps(data | {"version": FORMAT_VERSION}).encode())


class Store:
    """A content-addressed cache. Damage reads as a miss, and deleting it is always safe."""

    def __init__(self, state_dir: Path, kind: str) -> None:
        self._folder = state_dir / "cache" / f"{kind}-{FORMAT_VERSION}"
        self._pruned = False

    def get(self, key: str) -> Any | None:
        # zlib's checksum catches damage that would still be valid JSON.
        with suppress(OSError, ValueError, zlib.error):
            stored_key, data = json.loads(zlib.decompress((self._folder / key).read_bytes()))
            return data if stored_key == key else None
        return None

    def put(self, key: str, data: object) -> None:
        """`key` must be usable as a file name."""
        with suppress(OSError):
            write_atomically(self._folder / key, zlib.compress(json.dumps([key, data]).encode(), 1))
            self._prune()

    def _prune(self) -> None:
        stamp, now = self._folder / ".pruned", time.time()
        if self._pruned or (stamp.exists() and stamp.stat().st_mtime > now - _PRUNE_EVERY_SECONDS):
            return
        self._pruned = True
        stamp.touch()
        for entry in os.scandir(self._folder):
            if entry.stat().st_mtime < now - KEPT_DAYS * 86_400:
                os.unlink(entry)
