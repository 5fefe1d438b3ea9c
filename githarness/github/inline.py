"""Where a finding can be commented on. One comment outside the diff would make GitHub refuse them all."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from githarness.findings import Finding
from githarness.git.change import FileChange
from githarness.github.api import Json

Side = Literal["LEFT", "RIGHT"]
Hunks = dict[Side, list[range]]

_CONTEXT_LINES = 3
_HUNK_HEADER = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Place(NamedTuple):
    side: Side
    lines: range

    def fields(self) -> Json:
        start = {"start_line": self.lines[0], "start_side": self.side} if len(self.lines) > 1 else {}
        return {"line": self.lines[-1], "side": self.side, **start}


def local_hunks(file: FileChange) -> Hunks:
    return {
        "LEFT": _joined((edit.old for edit in file.edits), file.old.line_count if file.old else 0),
        "RIGHT": _joined((edit.new for edit in file.edits), file.new.line_count if file.new else 0),
    }


def patch_hunks(patch: str) -> Hunks:
    headers = [[int(number or 1) for number in found] for found in _HUNK_HEADER.findall(patch)]
    return {
        "LEFT": [range(start, start + length) for start, length, _, _ in headers],
        "RIGHT": [range(start, start + length) for _, _, start, length in headers],
    }


def place_of(finding: Finding, hunks: Hunks) -> Place | None:
    """As much of the finding's lines as one hunk holds."""
    excerpt = finding.excerpt
    side: Side = "LEFT" if excerpt and excerpt.removed else "RIGHT"
    wanted = excerpt.marked if excerpt and excerpt.removed else range(finding.line, finding.end_line + 1)
    shared = (range(max(hunk.start, wanted.start), min(hunk.stop, wanted.stop)) for hunk in hunks[side])
    return next((Place(side, lines) for lines in shared if lines), None)


def _joined(edited: Iterable[range], length: int) -> list[range]:
    hunks: list[range] = []
    for lines in edited:
        start, stop = max(1, lines.start - _CONTEXT_LINES), min(length + 1, lines.stop + _CONTEXT_LINES)
        hunks.append(range(hunks.pop().start if hunks and start <= hunks[-1].stop else start, stop))
    return hunks
