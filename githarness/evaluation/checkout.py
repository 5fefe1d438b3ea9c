"""Turning a case into a review job, in a repository of its own so that no clone is written to."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from githarness.errors import UsageError
from githarness.evaluation.case import Case, GitCase, WrittenCase
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.repository import GitError, Repository
from githarness.git.trees import edited_tree, store_blob
from githarness.pipeline.job import Job
from githarness.policy.loading import LoadedPolicy, load_policy, parse_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.prompt_library import read_override
from githarness.settings import Settings, files_in


@dataclass(frozen=True, kw_only=True)
class _CaseJob(Job):
    home: Path

    def read_override(self, file_name: str) -> bytes | None:
        return read_override(file_name, self.settings, self.home, self.read_repository_file)


@contextmanager
def job_for(case: Case, settings: Settings, home: Path, scratch: Path) -> Iterator[Job]:
    """Settings and prompts are those of `home`, never the case's."""
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        repository = Repository(scratch, Path(folder), Path(folder))
        if isinstance(case, GitCase):
            clone = open_clone(Path(case.git.clone))
            change = _borrowed(case, clone, repository)
            loaded_policy = _keeping_local(load_policy(change), present_policy(clone).local_only)
        else:
            change = _written(case, repository)
            loaded_policy = load_policy(change)
        yield _CaseJob(change, loaded_policy, settings, files_in(home), uses_cache=False, home=home)


def open_clone(folder: Path) -> Repository:
    """For reading. It may be bare."""
    git_dir = folder / ".git" if (folder / ".git").exists() else folder
    try:
        common = (
            Repository(folder, git_dir, git_dir).text("rev-parse", "--git-common-dir")
            if folder.is_dir()
            else ""
        )
    except GitError:
        common = ""
    if not common:
        raise UsageError(f"{folder} is not a git clone. Clone it there, or correct `git.clone`.")
    return Repository(folder, git_dir, folder / common)


def present_policy(clone: Repository) -> Policy:
    content = clone.read_file("HEAD", POLICY_FILE)
    return parse_policy(content) if content else Policy.model_construct()


def _keeping_local(loaded_policy: LoadedPolicy, paths: list[str]) -> LoadedPolicy:
    """What must stay on this machine today must also do so in commits older than that rule."""
    policy = loaded_policy.policy.model_copy(
        update={"local_only": [*loaded_policy.policy.local_only, *paths]}
    )
    return loaded_policy._replace(policy=policy)


def _borrowed(case: GitCase, clone: Repository, repository: Repository) -> Change:
    base, head = (selectors.resolve(clone, name) for name in (case.git.base, case.git.head))
    object_format = clone.text("rev-parse", "--show-object-format")
    repository.run("init", "--quiet", "--template=", f"--object-format={object_format}")
    (repository.git_dir / "objects/info/alternates").write_bytes(os.fsencode(clone.common_dir / "objects"))
    if (shallow := clone.common_dir / "shallow").exists():
        shutil.copy(shallow, repository.git_dir)
    return selectors.branch(repository, base, head, case.stage)


def _written(case: WrittenCase, repository: Repository) -> Change:
    def tree(start: str, files: Mapping[str, str | None]) -> str:
        entries = {
            path: None if text is None else ("100644", store_blob(repository, text.encode()))
            for path, text in files.items()
        }
        return edited_tree(repository, start, entries)

    repository.run("init", "--quiet", "--template=")
    base = tree(repository.empty_tree, case.base)
    return Change(repository, base, tree(base, case.change), case.stage, base)
