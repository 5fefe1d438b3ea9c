"""A content-addressed cache. Anything wrong with it reads as a miss, and deleting it is always safe."""

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
KEPT_DAYS = 30
_PRUNE_EVERY_SECONDS = 86_400


class Store:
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
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"{key}.{os.urandom(4).hex()}"
            draft.write_bytes(zlib.compress(json.dumps([key, data]).encode(), 1))
            draft.replace(self._folder / key)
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
