"""What the data set adapters share."""

from pathlib import Path

from githarness.evaluation.case import GitCase, open_clone
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.text import plural


def find_clone(clones: Path, repository: str) -> Repository | None:
    """`owner/name` is looked for under that path, and under `name`."""
    folders = (clones / repository, clones / repository.partition("/")[2])
    return next((open_clone(folder.resolve()) for folder in folders if folder.is_dir()), None)


def size_of(case: GitCase, clone: Repository) -> str:
    files = selectors.branch(clone, case.git.base, case.git.head).files
    lines = sum(len(edit.old) + len(edit.new) for file in files for edit in file.edits)
    return f"{plural(len(files), 'file')}, {plural(lines, 'line')}, {len(case.expected)} expected"
