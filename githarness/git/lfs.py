"""Git LFS, which uploads files from a pre-push hook, and cannot install that hook where another one is."""

import shutil
from collections.abc import Iterable

from githarness.git.pushing import Update
from githarness.git.repository import GitError, Repository


def has_content(repository: Repository) -> bool:
    """Whether Git LFS keeps the content of any file for this clone."""
    storage = repository.common_dir / (repository.text("config", "lfs.storage", ok=(0, 1)) or "lfs")
    return any(storage.glob("objects/??/??/*"))


def is_available(repository: Repository) -> bool:
    return bool(shutil.which("git-lfs") or shutil.which("git-lfs", path=repository.text("--exec-path")))


def upload(repository: Repository, remote: str, url: str, updates: Iterable[Update]) -> None:
    if not is_available(repository):
        raise GitError("This repository uses Git LFS, and git-lfs is not on PATH to upload its files.")
    lines = []
    for local, ref, remote_tip in updates:
        if found := repository.info(local):
            lines.append(f"{ref} {found.id} {ref} {remote_tip or '0' * len(found.id)}\n")
    repository.run("lfs", "pre-push", remote, url, stdin="".join(lines).encode(errors="surrogateescape"))


def install_hooks(repository: Repository) -> None:
    repository.run("lfs", "update", ok=(0, 2))  # 2: the user has a hook of their own in the way
