"""The files that a sparse, partial clone has chosen not to download."""

import os
from collections.abc import Mapping

from githarness.git import trees
from githarness.git.repository import Repository


def undownloaded(repository: Repository, tree: str) -> set[str]:
    """The paths outside the sparse checkout whose content git would have to fetch. This fetches none."""
    if repository.text("config", "--type=bool", "core.sparseCheckout", ok=(0, 1)) != "true":
        return set()
    objects = repository.text("rev-list", "--objects", "--missing=print", f"{tree}^{{tree}}").split("\n")
    missing = {line[1:] for line in objects if line.startswith("?")}
    return {
        path
        for path, (_, blob_id) in trees.tree_entries(repository, tree).items()
        if blob_id in missing and not os.path.lexists(repository.root / path)
    }


def mark_left_out(repository: Repository, entries: Mapping[str, trees.ModeAndId]) -> None:
    """Put entries in the index as a sparse checkout does, so that git does not take them for deleted."""
    trees.set_index_entries(repository, entries)
    paths = os.fsencode("".join(f"{path}\0" for path in entries))
    repository.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=paths)
