"""Which files were changed lately, and how often."""

import os
from collections import defaultdict
from math import log1p

from githarness.git.change import Change

_COMMITS = 200
_HALF_LIFE_COMMITS = 60


def recency(change: Change) -> dict[str, float]:
    """From 0 to 1 by path. Only trusted history counts, so a change cannot promote its own files."""
    if change.trusted is None:
        return {}
    repository = change.repository
    listing = repository.run("rev-list", "--no-merges", f"--max-count={_COMMITS}", change.trusted, "--")
    ages = {commit: age for age, commit in enumerate(listing.decode().split())}
    changes = repository.run("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=listing)
    touched: dict[int, list[str]] = defaultdict(list)
    age = 0
    for name in os.fsdecode(changes).split("\0")[:-1]:
        if name in ages:
            age = ages[name]
        else:
            touched[age].append(name)
    heat: dict[str, float] = defaultdict(float)
    for age, paths in touched.items():
        for path in paths:
            # A sweep over many files says little about each.
            heat[path] += 0.5 ** (age / _HALF_LIFE_COMMITS) / len(paths) ** 0.5
    return {path: min(1, log1p(value) / 2) for path, value in heat.items()}
