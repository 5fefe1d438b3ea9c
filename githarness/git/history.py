"""Reading commits: their parents, their messages, and which of them wrote a line."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from githarness.git.repository import Repository
from githarness.text import decode

_BLAMED = re.compile(rb"(?ms)^([0-9a-f]{40,64}) (\d+) \d+.*?^filename ([^\n]*)")


def parents_of(repository: Repository, commit: str) -> list[str]:
    return repository.text("rev-parse", f"{commit}^@").split()


def commits_in(repository: Repository, span: str) -> list[str]:
    return repository.text("rev-list", span).split()


def messages(repository: Repository) -> Iterator[tuple[str, str]]:
    """Each commit of HEAD that is no merge, with its message, newest first."""
    with repository.stream("rev-list", "--no-merges", "--format=%w(0,1,1)%B", "HEAD") as log:
        # Every line of a message is indented, so only a header starts with `commit`.
        commit, lines = "", list[str]()
        for line in map(decode, chain(log, [b"commit "])):
            if not line.startswith("commit "):
                lines.append(line.removeprefix(" "))
                continue
            if commit:
                yield commit, "".join(lines)
            commit, lines = line.removeprefix("commit ").strip(), []


def messages_in(repository: Repository, span: str) -> list[tuple[str, str]]:
    """Each commit of a range that is no merge, with its message, oldest first."""
    options = ("--reverse", "--topo-order", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z")
    listing = decode(repository.run("log", *options, "--format=%H%n%B", span, "--"))
    return [entry.partition("\n")[::2] for entry in listing.split("\0")[:-1]]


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
    commits = repository.text("rev-list", "--no-merges", "--reverse", f"--max-count={most}", *span).split()
    options = ("--stdin", "--root", "--always", "-r", "--no-renames", "--name-only", "-z")
    paths: dict[str, list[str]] = {commit: [] for commit in commits}
    touched: list[str] = []
    listing = repository.run(
        "diff-tree", *options, stdin="".join(f"{commit}\n" for commit in commits).encode()
    )
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        if entry in paths:
            touched = paths[entry]
        else:
            touched.append(entry)
    return [
        (decode(repository.blob(commit).partition(b"\n\n")[2]).strip(), paths[commit]) for commit in commits
    ]
