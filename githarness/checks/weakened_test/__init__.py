"""`weakened-test`: a test that checks less than it did."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask
from githarness.text import collapse_whitespace, plural, shorten

if TYPE_CHECKING:
    from githarness.checks.weakened_test.comparison import Weakening

_NAMES_SHOWN = 5
_MAX_PER_FILE = 3
# Every path that can hold tests has one of these.
_TEST_HINT = r"(?i:test)|spec|e2e|cy\.|IT\.java$|\.rs$"


def check_weakened_tests(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    if not any(re.search(_TEST_HINT, path) for file in files for path in file.paths):
        return
    from githarness.checks.weakened_test.abridging import abridge
    from githarness.checks.weakened_test.places import holds_tests, may_weaken

    files = [file for file in files if holds_tests(file.old) or holds_tests(file.new)]
    abridged = abridge(files)
    if abridged.only_adds_tests or not any(map(may_weaken, files)):
        return
    from githarness.checks.weakened_test.comparison import DELETED, weakenings
    from githarness.checks.weakened_test.succession import Succession

    sides = Succession(change, files, abridged.texts)
    by_old_path = {file.old.path: file for file in files if file.old}
    # One cause is one finding: a file's deleted tests, or all the tests under one skip.
    causes: dict[FileChange, dict[object, list[Weakening]]] = defaultdict(lambda: defaultdict(list))
    for each in weakenings(sides):
        path = each.file.version.path
        file = by_old_path[path] if sides.before.files.get(path) is each.file else change.by_path[path]
        causes[file][each.what, each.what == DELETED or each.line].append(each)
    for file, by_cause in causes.items():
        groups = list(by_cause.values())
        last = [each for group in groups[_MAX_PER_FILE - 1 :] for each in group]
        for group in filter(None, [*groups[: _MAX_PER_FILE - 1], last]):
            yield _finding(group, file, removed=group[0].file.version is file.old)


def _finding(group: list["Weakening"], file: FileChange, removed: bool) -> Finding:
    first = group[0]
    names = [f"`{shorten(collapse_whitespace(mask(each.test.name)), 80)}`" for each in group[:_NAMES_SHOWN]]
    subject = f"{'Test' if first.test.kind == 'test' else 'Test helper'} {names[0]}"
    title, listing = f"{subject} {first.what}", ""
    if any(each.what != first.what for each in group):
        title += f", and {plural(len(group) - 1, 'more test')} got weaker"
        names = [f"{name} ({each.what})" for name, each in zip(names, group, strict=False)]
    elif len(group) > 1:
        title += f", like {len(group) - 1:,} more"
    if len(group) > 1:
        listing = f"This affects {', '.join(names)}{' and others' if len(group) > len(names) else ''}. "
    line = first.line
    if removed and file.new:
        line = max(1, min(file.new_position(line), file.new.line_count))
    tests = sorted((each.what, *each.test.full_name) for each in group)
    return Finding(
        id=finding_id("weakened-test", file.path, str(tests)),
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
