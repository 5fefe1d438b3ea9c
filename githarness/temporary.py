"""Temporary folders that do not outlast a killed run: whoever comes next removes those that nobody holds."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX, _HELD = "githarness-", ".held"


class TemporaryFolder(tempfile.TemporaryDirectory[str]):
    def __init__(self) -> None:
        remove_abandoned()
        super().__init__(prefix=_PREFIX, ignore_cleanup_errors=True)
        # It lies in a working tree if TMPDIR does, or if Python finds no other folder that it may write to.
        Path(self.name, ".gitignore").write_bytes(b"*\n")
        self._held = Path(self.name, _HELD).open("wb", buffering=0)  # noqa: SIM115
        with suppress(OSError):  # on a file system without locks it stays empty, and is never removed
            _lock(self._held)
            self._held.write(b"1")

    def cleanup(self) -> None:
        self._held.close()
        with _keeping_interrupt():
            super().cleanup()


def remove_tree(folder: Path) -> None:
    """Remove as much of a folder as can be removed."""
    with _keeping_interrupt():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _keeping_interrupt() -> Iterator[None]:
    """An interrupt can make `shutil.rmtree` close a folder twice, and the OSError of that would replace it."""
    try:
        yield
    except OSError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


def remove_abandoned() -> None:
    for held in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_HELD}"):
        with suppress(OSError):  # it is in use, or is another user's
            if held.stat().st_size and not held.parent.is_symlink():
                with held.open("r+b") as file:
                    _lock(file)
                os.unlink(held)  # Windows refuses this while the owner has it open
                remove_tree(held.parent)


def _lock(file: IO[bytes]) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
