"""Making a patch for a remote repository: finding the commit to start from, and writing the patch."""

import re

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository


class BranchFetcher(Fetcher):
    def default_tip(self) -> str:
        listing = self._repository.run("ls-remote", "origin", "HEAD", env=self._env)
        if found := re.search(rb"^(\w+)\tHEAD$", listing, re.MULTILINE):
            return found[1].decode()
        raise UsageError("The repository has no default branch yet. Push one first.")

    def branch_tip(self, name: str) -> str:
        if commit := self.tip(name):
            return commit
        raise UsageError(f"The repository has no branch `{name}`. Push it first.")


def binary_patch(repository: Repository, base: str, tree: str) -> bytes:
    """The difference between two trees as `git apply` takes it, binary files included."""
    return repository.run("diff-tree", "-p", "--binary", "--full-index", base, tree)
