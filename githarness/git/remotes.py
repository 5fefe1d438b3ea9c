"""What this clone knows of a remote as last fetched, and fetching more from origin."""

import os
from base64 import b64encode
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from githarness.errors import UsageError
from githarness.git.repository import GitError, Repository

BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
_DEPTHS = (64, 1024, 2**31 - 1)


@dataclass(frozen=True)
class Remote:
    repository: Repository
    name: str | None  # None for a URL that no remote has

    @classmethod
    def named(cls, repository: Repository, name_or_url: str) -> "Remote":
        names = repository.text("remote").split()
        if name_or_url in names:
            return cls(repository, name_or_url)
        remotes = (cls(repository, name) for name in names)
        return next((remote for remote in remotes if remote.url == name_or_url), cls(repository, None))

    @classmethod
    def for_branch(cls, repository: Repository, branch: str) -> "Remote":
        """Where the branch is pushed."""
        if chosen := repository.text("for-each-ref", "--format=%(push:remotename)", BRANCHES + branch):
            return cls.named(repository, chosen)
        names = sorted(repository.text("remote").split(), key=lambda name: name != "origin")
        remotes = [cls(repository, name) for name in names]
        holding = [remote for remote in remotes if branch in remote.tips]
        return [*holding, *remotes, cls(repository, None)][0]

    @property
    def url(self) -> str:
        return self.repository.text("remote", "get-url", "--", self.name) if self.name else ""

    @property
    def push_urls(self) -> list[str]:
        command = ("remote", "get-url", "--push", "--all", "--")
        return self.repository.text(*command, self.name).splitlines() if self.name else []

    @cached_property
    def tips(self) -> dict[str, str]:
        """Each branch's commit."""
        return {name: commit for name, commit, _ in self._refs if name != "HEAD"}

    @property
    def default_branch(self) -> str | None:
        return choose_default([target for name, _, target in self._refs if name == "HEAD"], self.tips)

    @property
    def default_tip(self) -> str | None:
        return self.tips.get(self.default_branch or "")

    @cached_property
    def _refs(self) -> list[list[str]]:
        if not self.name:
            return []
        prefix = f"refs/remotes/{self.name}/"
        listing = self.repository.text("for-each-ref", "--format=%(refname):%(objectname):%(symref)", prefix)
        return [
            [field.removeprefix(prefix) for field in line.split(":")] for line in listing.split("\n") if line
        ]


def choose_default(stated: Sequence[str], branches: Container[str]) -> str | None:
    """The branch that a remote's HEAD names, else `main`, else `master`."""
    return next((name for name in (*stated, "main", "master") if name in branches), None)


def default_tips(repository: Repository) -> list[str]:
    """The commit of each remote's default branch."""
    remotes = (Remote(repository, name) for name in repository.text("remote").split())
    return [remote.default_tip for remote in remotes if remote.default_tip]


def merge_base(repository: Repository, one: str, *others: str) -> str | None:
    return repository.text("merge-base", one, *others, ok=(0, 1)) or None


def shallow_commits(repository: Repository) -> set[str]:
    """The commits at which a shallow clone's history is cut."""
    shallow = repository.common_dir / "shallow"
    return set(shallow.read_text().split()) if shallow.exists() else set()


def current_branch(repository: Repository) -> str | None:
    return repository.text("symbolic-ref", "-q", "HEAD", ok=(0, 1)).removeprefix(BRANCHES) or None


class Fetcher:
    """Reads from origin over the network."""

    def __init__(self, repository: Repository, server_url: str, token: str | None) -> None:
        self._repository = repository
        self._env = {"GIT_TERMINAL_PROMPT": "0"}
        if token:
            # Variables keep the token out of process lists. The empty value drops a header set earlier.
            header = f"Authorization: Basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"
            first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            self._env["GIT_CONFIG_COUNT"] = str(first + 2)
            for number, value in enumerate(("", header), first):
                self._env[f"GIT_CONFIG_KEY_{number}"] = f"http.{server_url.rstrip('/')}/.extraheader"
                self._env[f"GIT_CONFIG_VALUE_{number}"] = value

    def tip(self, branch: str) -> str | None:
        """None if origin has no such branch. Raises `GitError` if it cannot be asked."""
        return self._listed(BRANCHES + branch)

    def branch_tip(self, name: str) -> str:
        if commit := self.tip(name):
            return commit
        raise UsageError(f"The repository has no branch `{name}`. Push it first.")

    def default_tip(self) -> str:
        if commit := self._listed("HEAD"):
            return commit
        raise UsageError("The repository has no default branch yet. Push one first.")

    def connect(self, base: str, head: str) -> None:
        """Fetch until both commits are here, with all history since they parted."""
        for depth in _DEPTHS:
            if self._are_connected(base, head):
                return
            self._fetch(depth, base, head)

    def fetch_default(self) -> str | None:
        """The commit of the default branch, if there is one. A shallow clone gets none of its history."""
        commit = self._listed("HEAD")
        if commit and not self._repository.commit(commit):
            self._fetch(1, commit)
        return commit

    def _listed(self, ref: str) -> str | None:
        listing = self._repository.using(self._env).text("ls-remote", "origin", ref)
        return next((line.split()[0] for line in listing.splitlines() if line.endswith(f"\t{ref}")), None)

    def _fetch(self, depth: int, *commits: str) -> None:
        deepen = [f"--depth={depth}"] if shallow_commits(self._repository) else []
        quietly = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        self._repository.run("fetch", *quietly, *deepen, "--", "origin", *commits, env=self._env)

    def _are_connected(self, base: str, head: str) -> bool:
        try:
            apart = self._repository.text("rev-list", "--end-of-options", f"{base}...{head}").split()
        except GitError:
            return False
        # Beyond a cut in either side's history there could be a later merge base.
        return shallow_commits(self._repository).isdisjoint(apart)
