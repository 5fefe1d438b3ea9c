"""Links and removals that work on every platform."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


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


def remove(path: Path) -> None:
    """Delete whatever is there, read-only parts included, and follow no link."""
    if is_link(path) or path.is_file():
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for entry in path.iterdir():
            if sys.platform == "win32" and not is_link(entry):
                with suppress(OSError):
                    entry.chmod(0o700)
            remove(entry)
        path.rmdir()
