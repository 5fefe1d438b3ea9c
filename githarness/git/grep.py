"""Searching the lines of a tree by regular expression."""

import os
from collections.abc import Iterator

from githarness.git.repository import Repository


def matching_lines(
    repository: Repository, tree: str, pattern: str, place: str, seconds: float
) -> Iterator[tuple[str, int]]:
    """The path and number of each line that a regular expression matches, under a path or a pattern of paths."""
    options = ("-InzP", "--no-color", "--no-column", "--no-textconv", "--no-recurse-submodules")
    limit = [f":(top){place}" if "*" in place else f":(literal){place}"] if place else []
    found = repository.run("grep", *options, "-e", pattern, tree, "--", *limit, ok=(0, 1), seconds=seconds)
    for line in found.split(b"\n"):
        name, number, *_ = [*line.split(b"\0", 2), b""]
        if number.isdigit():
            yield os.fsdecode(name).partition(":")[2], int(number)
