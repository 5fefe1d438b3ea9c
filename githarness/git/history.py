"""Reading commits: their parents, their messages, and which of them wrote a line."""

import os
import re
from collections.abc import Iterator, Sequence

from githarness.git.destination import as_lines
from githarness.git.repository import Repository
from githarness.text import decode

_READ_AT_ONCE = 2000
_BLAMED = re.compile(rb"(?ms)^([0-9a-f]{40,64}) (\d+) \d+.*?^filename ([^\n]*)")


def parents_of(repository: Repository, commit: str) -> list[str]:
    return repository.text("rev-parse", f"{commit}^@").split()


def commits_in(repository: Repository, span: str) -> list[str]:
    return repository.text("rev-list", span).split()


def messages_of(repository: Repository, commits: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of these commits with its message. They are read in parts, since a caller may stop early."""
    options = ("--no-walk=unsorted", "--format=%B%x00", "--encoding=UTF-8", "--stdin")
    for start in range(0, len(commits), _READ_AT_ONCE):
        listing = repository.run("rev-list", *options, stdin=as_lines(commits[start : start + _READ_AT_ONCE]))
        for entry in decode(listing).split("\0")[:-1]:
            header, _, message = entry.lstrip("\n").partition("\n")
            yield header.removeprefix("commit "), message


def messages(repository: Repository, *selection: str) -> Iterator[tuple[str, str]]:
    """Each commit that `git rev-list` selects and that is no merge, with its message."""
    return messages_of(repository, repository.text("rev-list", "--no-merges", *selection, "--").split())


def blame(
    repository: Repository, commit: str, path: str, lines: Sequence[int]
) -> Iterator[tuple[str, str, int]]:
    """For each line: the commit that wrote it, and its path and number there."""
    options = ("--line-porcelain", "-w", "-M", "-C", "--no-textconv", *(f"-L{line},{line}" for line in lines))
    output = repository.run("-c", "core.quotePath=false", "blame", *options, commit, "--", path)
    for origin, line, earlier_path in _BLAMED.findall(output):
        yield origin.decode(), os.fsdecode(earlier_path), int(line)


def messages_with_paths(
    repository: Repository, head: str, since: str | None, most: int
) -> list[tuple[str, list[str]]]:
    """The message and paths of each of the newest commits after `since`, oldest first and without merges."""
    span = [head, f"^{since}"] if since else [head]
    commits = dict(messages(repository, "--reverse", f"--max-count={most}", *span))
    options = ("--stdin", "--root", "--always", "-r", "--no-renames", "--name-only", "-z")
    paths: dict[str, list[str]] = {commit: [] for commit in commits}
    touched: list[str] = []
    listing = repository.run("diff-tree", *options, stdin=as_lines(commits))
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        if entry in paths:
            touched = paths[entry]
        else:
            touched.append(entry)
    return [(message.strip(), paths[commit]) for commit, message in commits.items()]
