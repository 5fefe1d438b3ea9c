"""`weakened-ci`: a check removed, or made unable to fail, in CI or in test configuration."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import TYPE_CHECKING

from githarness.file_kinds import is_fixture, is_pipeline, is_vendored
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask

if TYPE_CHECKING:
    from githarness.checks.weakened_ci.comparison import Loss

_DETAILS_SHOWN = 5
_CONFIG_NAME = (
    r"(GNUm|M|m)akefile|tox\.ini|noxfile\.py|package\.json|pytest\.(ini|toml)|setup\.cfg|pyproject\.toml|conftest\.py"
    r"|\.coveragerc|\.nycrc(\.json)?|(jest|vitest|vite)\.config\.\w+|pom\.xml|build\.gradle(\.kts)?|Cargo\.toml"
)
_OTHER_PROJECT = r"(^|/)(fixture|samples|templates?|fuzz)/"


def check_weakened_ci(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    files = [file for file in files if any(map(is_configuration, file.paths))]
    if not files:
        return
    from githarness.checks.weakened_ci.comparison import CiDiff

    comparison = CiDiff(change, files)
    for file in files:
        # One setting that silences several checks counts once, and so do several lines of one kind.
        by_line = {(loss.line, loss.removed): loss for loss in comparison.losses(file)}
        by_kind: dict[str, list[Loss]] = defaultdict(list)
        for loss in by_line.values():
            by_kind[loss.title].append(loss)
        yield from (_finding(file, losses) for losses in by_kind.values())


def is_configuration(path: str) -> bool:
    """Whether the file decides which of this project's checks run."""
    if not re.fullmatch(_CONFIG_NAME, basename(path)):
        return is_pipeline(path)
    return not (is_vendored(path) or is_fixture(path) or re.search(_OTHER_PROJECT, path))


def _finding(file: FileChange, losses: list["Loss"]) -> Finding:
    loss = min(losses, key=lambda loss: loss.line)
    subjects = " ".join(sorted({loss.subject for loss in losses}))
    details = list(dict.fromkeys(loss.detail for loss in (loss, *losses)))
    shown = file.old if loss.removed and file.old else file.latest
    at = max(1, min(loss.line, len(shown.lines)))
    line = max(1, min(file.new_position(at), file.new.line_count)) if loss.removed and file.new else at
    return Finding(
        id=finding_id("weakened-ci", file.path, f"{loss.title} {subjects}"),
        rule="weakened-ci",
        severity="major",
        path=file.path,
        line=line,
        end_line=line,
        title=f"{loss.title} ({len(losses):,} places)" if len(losses) > 1 else loss.title,
        detail=mask(" ".join(details[:_DETAILS_SHOWN])),
        excerpt=Excerpt.of(shown.lines, at, at, removed=loss.removed) if shown.lines else None,
    )
