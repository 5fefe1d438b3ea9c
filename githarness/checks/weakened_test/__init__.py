"""`weakened-test`: a test that checks less than it did."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from githarness.checks.weakened_test.places import may_weaken
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask
from githarness.text import shorten, squeeze

if TYPE_CHECKING:
    from githarness.checks.weakened_test.comparison import Weakening

_NAMES_SHOWN = 5


def check_weakened_tests(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    if not any(map(may_weaken, files)):
        return
    from githarness.checks.weakened_test.comparison import DELETED, weakenings
    from githarness.checks.weakened_test.succession import Succession

    sides = Succession(change, files)
    # One cause is one finding: a file's deleted tests, or all the tests under one skip.
    by_cause: dict[object, list[Weakening]] = defaultdict(list)
    for each in weakenings(sides):
        by_cause[each.file, each.what, each.what == DELETED or each.line].append(each)
    by_old_path = {file.old.path: file for file in files if file.old}
    for group in by_cause.values():
        version = group[0].file.version
        removed = sides.before.files.get(version.path) is group[0].file
        yield _finding(group, by_old_path[version.path] if removed else change.by_path[version.path], removed)


def _finding(group: list["Weakening"], file: FileChange, removed: bool) -> Finding:
    first = group[0]
    names = [f"`{shorten(squeeze(mask(each.test.name)), 80)}`" for each in group[:_NAMES_SHOWN]]
    subject = f"{'Test' if first.test.kind == 'test' else 'Test helper'} {names[0]}"
    title, listing = f"{subject} {first.what}", ""
    if len(group) > 1:
        title += f", like {len(group) - 1:,} more"
        listing = f"This affects {', '.join(names)}{' and others' if len(group) > len(names) else ''}. "
    line = first.line
    if removed and file.new:
        line = max(1, min(file.new_position(line), file.new.line_count))
    tests = sorted(" ".join(each.test.full_name) for each in group)
    return Finding(
        id=finding_id("weakened-test", file.path, f"{first.what} {tests}"),
        rule="weakened-test",
        severity="major",
        path=file.path,
        line=line,
        end_line=line,
        title=title,
        detail=f"{listing}A fault that was caught before this change may now pass. "
        "Restore the check and fix the code, or have a person confirm that it is no longer needed.",
        excerpt=Excerpt.of(first.file.version.lines, first.line, first.line, removed=removed),
    )
