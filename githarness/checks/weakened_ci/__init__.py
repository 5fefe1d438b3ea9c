"""`weakened-ci`: a check removed, or made unable to fail, in CI or in test configuration."""

from collections.abc import Iterator

from githarness.checks.weakened_ci.comparison import Comparison, Loss
from githarness.checks.weakened_ci.reading import is_configuration
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask

__all__ = ["check_weakened_ci"]


def check_weakened_ci(change: Change, files: list[FileChange]) -> Iterator[Finding]:
    files = [file for file in files if any(map(is_configuration, file.paths))]
    comparison = Comparison(change, files)
    for file in files:
        # One setting that silences several checks is one finding.
        losses = {(loss.line, loss.removed): loss for loss in comparison.losses(file)}
        yield from {
            finding.id: finding for finding in (_finding(file, loss) for loss in losses.values())
        }.values()


def _finding(file: FileChange, loss: Loss) -> Finding:
    shown = file.old if loss.removed and file.old else file.latest
    at = max(1, min(loss.line, len(shown.lines)))
    line = max(1, min(file.new_position(at), file.new.line_count)) if loss.removed and file.new else at
    return Finding(
        id=finding_id("weakened-ci", file.path, f"{loss.title} {loss.subject}"),
        rule="weakened-ci",
        severity="major",
        path=file.path,
        line=line,
        end_line=line,
        title=loss.title,
        detail=mask(loss.detail),
        excerpt=Excerpt.of(shown.lines, at, at, removed=loss.removed) if shown.lines else None,
    )
