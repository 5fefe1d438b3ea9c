"""Git LFS, which uploads files from a pre-push hook, and cannot install that hook where another one is."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from githarness.file_kinds import is_pointer
from githarness.git.repository import GitError, Repository
from githarness.text import decode

if TYPE_CHECKING:
    from githarness.git.pushing import Update

POINTER_BYTES = 1024  # the most that a pointer takes


def has_content(repository: Repository) -> bool:
    """Whether Git LFS keeps the content of any file for this clone."""
    return any(_storage(repository).glob("objects/??/??/*"))


def content_of(repository: Repository, pointer: bytes) -> Path | None:
    """The file that holds what these bytes point to, if they are a pointer and the clone has it."""
    found = is_pointer(pointer) and re.search(rb"oid sha256:((\w\w)(\w\w)\w{60})", pointer)
    if not found:
        return None
    name, *folders = (part.decode() for part in found.groups())
    file = _storage(repository).joinpath("objects", *folders, name)
    return file if file.is_file() else None


def is_available(repository: Repository) -> bool:
    return bool(shutil.which("git-lfs") or shutil.which("git-lfs", path=repository.text("--exec-path")))


def upload(repository: Repository, remote: str, url: str, updates: Iterable["Update"]) -> None:
    if not is_available(repository):
        raise GitError("This repository uses Git LFS, and git-lfs is not on PATH to upload its files.")
    lines = []
    for local, ref, remote_tip in updates:
        if found := repository.info(local):
            lines.append(f"{ref} {found.id} {ref} {remote_tip or '0' * len(found.id)}\n")
    # Given GIT_DIR, git-lfs reads a local remote's `lfs.storage` from this clone, and silently uploads nothing.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    command, refs = ["git", "lfs", "pre-push", remote, url], os.fsencode("".join(lines))
    done = subprocess.run(command, cwd=repository.root, env=env, input=refs, capture_output=True)
    if done.returncode:
        raise GitError(f"Git LFS could not upload its files. {decode(done.stderr or done.stdout).strip()}")


def install_hooks(repository: Repository) -> None:
    repository.run("lfs", "update", ok=(0, 2))  # 2: the user has a hook of their own in the way


@lru_cache(maxsize=8)
def _storage(repository: Repository) -> Path:
    return repository.common_dir / (repository.text("config", "lfs.storage", ok=(0, 1)) or "lfs")
