"""What this clone knows of a remote, as last fetched. Nothing here uses the network."""

from dataclasses import dataclass
from functools import cached_property

from githarness.git.repository import Repository

BRANCHES = "refs/heads/"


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
        return next((each for each in remotes if each.url == name_or_url), cls(repository, None))

    @classmethod
    def for_branch(cls, repository: Repository, branch: str) -> "Remote":
        """Where the branch is pushed."""
        if chosen := repository.text("for-each-ref", "--format=%(push:remotename)", BRANCHES + branch):
            return cls.named(repository, chosen)
        names = sorted(repository.text("remote").split(), key=lambda name: name != "origin")
        remotes = [cls(repository, name) for name in names]
        holding = [each for each in remotes if branch in each.tips]
        return [*holding, *remotes, cls(repository, None)][0]

    @property
    def url(self) -> str:
        return self.repository.text("remote", "get-url", "--", self.name) if self.name else ""

    @cached_property
    def tips(self) -> dict[str, str]:
        """Each branch's commit."""
        return {name: commit for name, commit, _ in self._refs if name != "HEAD"}

    @property
    def default_branch(self) -> str | None:
        stated = [target for name, _, target in self._refs if name == "HEAD"]
        return next((name for name in (*stated, "main", "master") if name in self.tips), None)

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


def current_branch(repository: Repository) -> str | None:
    return repository.text("symbolic-ref", "-q", "HEAD", ok=(0, 1)).removeprefix(BRANCHES) or None
