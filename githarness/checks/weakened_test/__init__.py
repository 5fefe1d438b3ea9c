"""`weakened-test`: a test that checks less than it did."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from githarness.checks.weakened_test.languages import defined_names, holds_tests
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask
from githarness.text import collapse_whitespace, plural, shorten, split_lines

if TYPE_CHECKING:
    from githarness.checks.weakened_test.comparison import Weakening

_NAMES_SHOWN = 5
_MAX_PER_FILE = 3
# An added line can change the meaning of the lines around it only if it matches this.
_RISKY = (
    r"(?im)skip|only|ignore|abled|xfail|expected|assum|todo|panic|recover|suppress|raises|throws|__test__|build"
    r"|cfg|fixture|exit|timeout|spawn|TestMain|__init__|/\*|\"\"\"|'''|\b(x?describe|if|while|for|try|catch|class"
    r"|return|continue|break|del|go|done)\b|\|\||\bor\b|^\s*[\w.]+ :?= [\w.]+;?$|^\s*[@#].*\n(?!\s*[^@#\s])"
    r"|^\s*def (?!test)|^\s*(const|let) \w+ = (async )?\(|^\s*(assert|expect)[\w.]* = "
)


def check_weakened_tests(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    files = [file for file in files if holds_tests(file.old) or holds_tests(file.new)]
    if not any(map(_may_weaken, files)):
        return
    from githarness.checks.weakened_test.comparison import DELETED, weakenings
    from githarness.checks.weakened_test.diff import TestDiff

    diff = TestDiff(change, files)
    by_old_path = {file.old.path: file for file in files if file.old}
    # One cause is one finding: a file's deleted tests, or all the tests under one skip.
    causes: dict[FileChange, dict[object, list[Weakening]]] = defaultdict(lambda: defaultdict(list))
    for weakening in weakenings(diff):
        path = weakening.file.version.path
        file = by_old_path[path] if diff.before.files.get(path) is weakening.file else change.by_path[path]
        causes[file][weakening.what, weakening.what == DELETED or weakening.line].append(weakening)
    for file, by_cause in causes.items():
        groups = list(by_cause.values())
        last = [weakening for group in groups[_MAX_PER_FILE - 1 :] for weakening in group]
        for group in filter(None, [*groups[: _MAX_PER_FILE - 1], last]):
            yield _finding(group, file, removed=group[0].file.version is file.old)


def _may_weaken(file: FileChange) -> bool:
    """Whether the file is worth parsing. Most edits only add tests, which shows in the text."""
    if not file.old:
        return file.path.endswith("_test.go") and "func TestMain(" in file.latest.text
    if not holds_tests(file.old):
        return False
    if not file.new or file.old.path != file.new.path or any(edit.old for edit in file.edits):
        return True
    lines = split_lines(file.new.text)
    added = ["\n".join(lines[edit.new.start - 1 : edit.new.stop - 1]) + "\n" for edit in file.edits]
    if any(re.search(_RISKY, block) for block in added):
        return True
    defined = Counter(defined_names(file.new.text))
    return any(defined[name] > 1 for block in added for name in defined_names(block))


def _finding(group: list["Weakening"], file: FileChange, removed: bool) -> Finding:
    first = group[0]
    names = [
        f"`{shorten(collapse_whitespace(mask(weakening.test.name)), 80)}`"
        for weakening in group[:_NAMES_SHOWN]
    ]
    subject = f"{'Test' if first.test.kind == 'test' else 'Test helper'} {names[0]}"
    title, listing = f"{subject} {first.what}", ""
    if any(weakening.what != first.what for weakening in group):
        title += f", and {plural(len(group) - 1, 'more test')} got weaker"
        names = [f"{name} ({weakening.what})" for name, weakening in zip(names, group, strict=False)]
    elif len(group) > 1:
        title += f", like {len(group) - 1:,} more"
    if len(group) > 1:
        listing = f"This affects {', '.join(names)}{' and others' if len(group) > len(names) else ''}. "
    line = first.line
    if removed and file.new:
        line = max(1, min(file.new_position(line), file.new.line_count))
    tests = sorted((weakening.what, *weakening.test.full_name) for weakening in group)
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
