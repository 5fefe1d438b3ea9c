"""A worker's clones. Each belongs to one repository, and so do its caches. Nothing is checked out in them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import get_args

from filelock import FileLock, Timeout

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher
from githarness.git.repository import GitError, Repository
from githarness.hosts.github.action import fetched_job
from githarness.pipeline.job import Job
from githarness.prompt_library import library_in_repository
from githarness.server.config import PREFIX, Config
from githarness.settings import SETTINGS_FILES, Role, Settings

_GIT_SETTINGS = {
    "fetch.unpackLimit": "1",  # a pack arrives whole or not at all, even if the worker is killed
    "gc.autoDetach": "false",
    "maintenance.auto": "false",
}


@contextmanager
def clone_of(config: Config, repository: str, pool: str = "team") -> Iterator[Repository]:
    """A clone that nobody else is using. Pools keep apart what strangers' code may have left in build caches."""
    if not config.serves(repository):
        raise UsageError(f"{repository} is not served here. Add it to {PREFIX}REPOSITORIES.")
    folder = config.data_dir / "repositories" / repository.lower()
    folder.mkdir(parents=True, exist_ok=True)
    for number in count():
        lock = FileLock(folder / f"{pool}-{number}.lock")
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    try:
        root = folder / f"{pool}-{number}" / folder.name
        if not root.exists():
            _create(root)
        clone = Repository(root, root / ".git", root / ".git")
        with suppress(GitError):
            clone.run("config", "remote.origin.url", f"{config.github_url.rstrip('/')}/{repository}.git")
            clone.run("gc", "--auto", "--quiet")
        yield clone
    finally:
        lock.release()


def job_for(clone: Repository, remote: Fetcher, base: str, head: str) -> Job:
    job = fetched_job(clone, remote, base, head)
    with suppress(GitError):  # without a ref, the next fetch would bring the whole history again
        clone.run("update-ref", "refs/githarness/base", base)
    refuse_outside_files(job.settings)
    return job


def refuse_outside_files(settings: Settings) -> None:
    """On a developer's machine a repository may point at files beside it. Here those are the server's."""
    source = settings.origin("prompts.library_path")
    if source in SETTINGS_FILES and settings.prompts.library_path and not library_in_repository(settings):
        raise UsageError(f"{source}: on a server, `prompts.library_path` must be a folder in the repository.")
    for key in ("provider", "model", "fallback", *get_args(Role)):
        source, name = settings.origin(f"models.{key}"), getattr(settings.models, key) or ""
        # The provider local takes a file or a download for a model's name.
        if source in SETTINGS_FILES and "local" in (name.partition(":")[0], settings.models.provider):
            raise UsageError(f"{source}: only the server may choose a local model. Remove `models.{key}`.")


def _create(root: Path) -> None:
    draft = root.with_name(f"{root.name} draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    clone = Repository(draft, draft / ".git", draft / ".git")
    clone.run("init", "--quiet", "--template=")
    for key, value in _GIT_SETTINGS.items():
        clone.run("config", key, value)
    draft.rename(root)
