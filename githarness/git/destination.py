"""What the repository that a push goes to holds now. It is asked, since tracking refs may be stale."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from githarness.git.remotes import BRANCHES, TAGS, Remote, choose_default, shallow_commits
from githarness.git.repository import GitError, Repository

_ASK_SECONDS = 60
_FETCH_SECONDS = 300
_OBJECTS_ONLY = (
    *("--quiet", "--refmap=", "--no-tags", "--no-prune"),
    *("--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"),
)


class Destination:
    """The remote's repository must be a scratch view, which keeps whatever is fetched out of the user's clone."""

    def __init__(self, remote: Remote, url: str | None = None) -> None:
        """Without `url`, only what all of the remote's push URLs have counts."""
        self.remote, self.repository = remote, remote.repository
        self.problem: str | None = None  # why the remote's content is not fully known
        first, *others = urls = [url] if url else remote.push_urls
        # By its name, the remote keeps its own settings, such as a proxy or the filter of a partial clone.
        self._address = remote.name if remote.name and remote.url == first else first
        # Git has already rewritten these, and the longest `insteadOf` keeps it from doing so again.
        as_given = {f"url.{address}.insteadOf": address for address in urls if "=" not in address}
        self._network = self.repository.using(config={} if self._address == remote.name else as_given)
        listing = self._list(self._address).intersection(*map(self._list, others))
        # By name, each ref's object; under `NAME^{}`, what a tag points at.
        self.refs = {name: value for value, name in listing if not value.startswith("ref: ")}
        stated = [value.removeprefix(f"ref: {BRANCHES}") for value, name in listing if name == "HEAD"]
        branches = {name.removeprefix(BRANCHES) for name in self.refs if name.startswith(BRANCHES)}
        self.default_branch = choose_default(stated, branches)

    def tip(self, ref: str) -> str | None:
        return self.refs.get(f"{ref}^{{}}") or self.refs.get(ref)

    @property
    def default_tip(self) -> str | None:
        """The default branch's commit, if it is here."""
        tips = filter(None, [self.tip(f"{BRANCHES}{self.default_branch}")])
        return next(iter(present(self.repository, tips)), None)

    def published(self, heads: Sequence[str], updated: Collection[str]) -> set[str]:
        """Commits that are here, and whose history holds all that the remote has of `heads`."""
        tips = {name: self.refs.get(f"{name}^{{}}", value) for name, value in self.refs.items()}
        known = present(self.repository, tips.values())

        def absent() -> list[str]:
            names = (name for name in tips if name.startswith((BRANCHES, TAGS)) and name[-1] != "}")
            return [name for name in names if tips[name] not in known]

        def fetch(names: list[str]) -> None:
            if names:
                command = ("fetch", *_OBJECTS_ONLY, "--stdin", "--", self._address)
                self._ask(*command, stdin=as_lines(names), seconds=_FETCH_SECONDS)
                known.update(present(self.repository, (tips[name] for name in names)))

        fetch([name for name in absent() if name in updated or name == f"{BRANCHES}{self.default_branch}"])
        oldest = self._oldest_unknown(heads, known)
        is_cut = not shallow_commits(self.repository).isdisjoint(oldest)
        if not oldest or not (is_cut or absent()):
            return known
        # The other branches may be many and large, so they are fetched only if they can hold a pushed commit.
        stored = self._stored([*oldest, *heads])
        if is_cut and stored:
            # A shallow clone lacks the history that would connect these commits to the remote's refs.
            return known | stored
        if stored is None or not stored.isdisjoint(oldest):
            fetch(absent())
        return known

    def _list(self, address: str) -> set[tuple[str, str]]:
        lines = self._ask("ls-remote", "--symref", "--", address).split("\n")
        return {line.partition("\t")[::2] for line in lines if line}

    def _oldest_unknown(self, heads: Sequence[str], known: Iterable[str]) -> list[str]:
        """The commits of `heads` that are not known, but all of whose parents are."""
        listing = self.repository.run("rev-list", "--parents", "--stdin", stdin=between(known, heads))
        parents = {commit: rest for commit, *rest in map(str.split, listing.decode().splitlines())}
        return [commit for commit, its_parents in parents.items() if parents.keys().isdisjoint(its_parents)]

    def _stored(self, commits: Iterable[str]) -> set[str] | None:
        """Those of these commits and their ancestors that the remote stores, perhaps under no ref any more."""
        tips = (f"--negotiation-tip={commit}" for commit in commits)
        with suppress(GitError):  # it takes git 2.32 at both ends
            command = ("fetch", "--negotiate-only", "--no-recurse-submodules", *tips, "--", self._address)
            return set(self._network.run(*command, seconds=_ASK_SECONDS).decode().split())
        return None

    def _ask(self, *arguments: str, stdin: bytes = b"", seconds: float = _ASK_SECONDS) -> str:
        try:
            return os.fsdecode(self._network.run(*arguments, stdin=stdin, seconds=seconds))
        except GitError as error:
            self.problem = str(error).partition("\n")[0]
            return ""


def present(repository: Repository, objects: Iterable[str]) -> set[str]:
    """The commits that these ids lead to, if they are here. A partial clone does not fetch the others."""
    options = ("--missing=allow-any", "--ignore-missing", "--no-walk=unsorted", "--stdin")
    return set(repository.run("rev-list", *options, stdin=as_lines(set(objects))).decode().split())


def between(known: Iterable[str | None], heads: Iterable[str]) -> bytes:
    """The input with which `git rev-list --stdin` lists what `heads` add to `known`."""
    return as_lines([*heads, *(f"^{commit}" for commit in known if commit)])


def as_lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))
