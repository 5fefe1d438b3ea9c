"""`weakened-ci`: a check removed, or made unable to fail, in CI or in test configuration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from githarness.checks.weakened_ci.paths import is_configuration
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask

if TYPE_CHECKING:
    from githarness.checks.weakened_ci.comparison import Loss

_DETAILS_SHOWN = 5


def check_weakened_ci(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    files = [file for file in files if any(map(is_configuration, file.paths))]
    if not files:
        return
    from githarness.checks.weakened_ci.comparison import Comparison

    comparison = Comparison(change, files)
    for file in files:
        # One setting that silences several checks counts once, and so do several lines of one kind.
        by_line = {(loss.line, loss.removed): loss for loss in comparison.losses(file)}
        by_kind: dict[str, list[Loss]] = defaultdict(list)
        for loss in by_line.values():
            by_kind[loss.title].append(loss)
        yield from (_finding(file, losses) for losses in by_kind.values())


def _finding(file: FileChange, losses: list["Loss"]) -> Finding:
    loss = min(losses, key=lambda each: each.line)
    subjects = " ".join(sorted({each.subject for each in losses}))
    details = list(dict.fromkeys(each.detail for each in (loss, *losses)))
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
