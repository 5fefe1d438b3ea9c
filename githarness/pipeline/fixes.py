"""Putting findings' suggested fixes into the working tree."""

import os
from collections.abc import Sequence
from pathlib import Path

from githarness.findings import Finding
from githarness.git.change import FileVersion
from githarness.git.repository import Repository
from githarness.review.suggestions import with_suggestions
from githarness.state.store import write_atomically


def apply_suggestions(
    repository: Repository, findings: Sequence[Finding], *, dry_run: bool = False
) -> dict[str, str]:
    """Edit the files on disk, and return by id why a finding was left. The index is not touched."""
    left: dict[str, str] = {}
    for path in {finding.path for finding in findings}:
        in_file = [finding for finding in findings if finding.path == path]
        try:
            left |= _fix_file(repository, path, in_file, dry_run)
        except OSError as error:
            left |= {finding.id: f"its file could not be changed ({error.strerror})" for finding in in_file}
    return left


def _fix_file(repository: Repository, path: str, findings: list[Finding], dry_run: bool) -> dict[str, str]:
    file = repository.root.resolve() / path
    if Path(os.path.realpath(file)) != file or not file.is_relative_to(repository.root.resolve()):
        return {finding.id: "its path is a link, or leads out of the repository" for finding in findings}
    # The bytes on disk are edited rather than git's copy, whose line ends and encoding may be converted.
    saved = file.read_bytes()
    fixed, left = with_suggestions(FileVersion(repository, path, "", preloaded={"": saved}), findings)
    if fixed != saved and not dry_run:
        write_atomically(file, fixed)
    return left
