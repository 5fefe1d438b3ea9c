"""Git LFS, which uploads files from a pre-push hook, and cannot install that hook where another one is."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from githarness.file_kinds import is_pointer
from githarness.git.pushing import Update
from githarness.git.repository import GitError, Repository
from githarness.text import decode

POINTER_BYTES = 1024  # the most that a pointer takes


def has_content(repository: Repository) -> bool:
    """Whether Git LFS keeps the content of any file for this clone."""
    storage = repository.common_dir / (repository.text("config", "lfs.storage", ok=(0, 1)) or "lfs")
    return any(storage.glob("objects/??/??/*"))


def content_of(repository: Repository, pointer: bytes) -> Path | None:
    """The file that holds what these bytes point to, if they are a pointer and the clone has it."""
    found = is_pointer(pointer) and re.search(rb"oid sha256:((\w\w)(\w\w)\w{60})", pointer)
    if not found:
        return None
    name, *folders = (part.decode() for part in found.groups())
    # Only the default store is scanned for secrets, so no other may be read.
    file = repository.common_dir.joinpath("lfs", "objects", *folders, name)
    return file if file.is_file() else None


def is_available(repository: Repository) -> bool:
    return bool(shutil.which("git-lfs") or shutil.which("git-lfs", path=repository.text("--exec-path")))


def upload(repository: Repository, remote: str, url: str, updates: Iterable[Update]) -> None:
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
