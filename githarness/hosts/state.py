"""What one run hands to the next, hidden in the bot's own comments, since each runner starts empty."""

import re
import zlib
from base64 import b64decode, b64encode
from typing import Literal, TypeVar

from pydantic import BaseModel

from githarness.findings import Rule, Severity
from githarness.report.model import FileResult, GateResult, Reason, Usage

LONGEST_MARKER = 40_000
_LARGEST_CONTENT = 4_000_000
_HEADS_KEPT = 100


class Record(BaseModel):
    """A finding that has been reported, and what is needed to find its code again."""

    version: Literal[1] = 1
    id: str
    rule: Rule
    severity: Severity
    path: str
    line: int
    title: str
    detail: str = ""
    suggestion: str | None = None
    quote: str = ""
    removed: bool = False
    neighbours: list[str] = []  # hashes of the adjacent lines, where the quote alone is ambiguous
    surroundings: str = ""  # hashes of the lines of code nearby
    fixed_in: str | None = None


class ModelPart(BaseModel):
    """How the model's review of the current head ended."""

    reasons: list[Reason] = []
    notes: list[str] = []
    failed: list[FileResult] = []
    unverified: list[Record] = []
    label: str | None = None


class Binding(BaseModel):
    """What a command's author had in front of them."""

    head: str
    severities: dict[str, Severity] = {}


class State(BaseModel):
    version: Literal[1] = 1
    head: str = ""
    base: str = ""
    model: ModelPart | None = None
    gates: list[GateResult] | None = None
    usage: Usage = Usage()
    reviewed: list[str] = []  # shortened keys of pieces
    records: dict[str, Record] = {}
    bindings: dict[int, Binding] = {}  # by the command's comment
    asked_approval: dict[str, list[str]] = {}  # by head: what an approval of that head covers
    # Keys that a new base added to a head, each with the reviews and comments that came before it.
    asked_after: dict[str, list[int]] = {}

    def marker(self) -> str:
        """Sheds what can be paid for again, or done without, until it fits in a comment."""
        self.asked_approval = dict(list(self.asked_approval.items())[-_HEADS_KEPT:])
        marker = mark("summary", self)
        while len(marker) > LONGEST_MARKER and self._shed():
            marker = mark("summary", self)
        return marker

    def _shed(self) -> bool:
        if wordy := [each for each in self.records.values() if each.suggestion or len(each.detail) > 120]:
            self.records |= {
                each.id: each.model_copy(update={"suggestion": None, "detail": each.detail[:120]})
                for each in wordy
            }
        elif self.reviewed:
            del self.reviewed[len(self.reviewed) // 2 :]
        elif self.model and self.model.failed[20:]:
            self.model.failed, self.model.unverified = self.model.failed[:20], []
        elif sum(map(len, self.asked_approval.values())) > 200:
            del self.asked_approval[next(iter(self.asked_approval))]
        elif self.records:  # the gravest open findings are the last to go
            ranked = sorted(self.records.values(), key=lambda each: (bool(each.fixed_in), each.severity))
            self.records = {each.id: each for each in ranked[: len(ranked) * 3 // 4]}
        else:
            return False
        return True


T = TypeVar("T", State, Record)
Kind = Literal["summary", "finding"]


def mark(kind: Kind, content: State | Record) -> str:
    packed = zlib.compress(content.model_dump_json().encode(), 9)
    return f"<!-- githarness:{kind} {b64encode(packed).decode()} -->"


def is_marked(kind: Kind, body: str) -> bool:
    """Only at the very start: other workflows post under the same name, and may quote anyone."""
    return body.startswith(f"<!-- githarness:{kind} ")


def read_marker(kind: Kind, body: str, content: type[T]) -> T | None:
    found = re.match(rf"<!-- githarness:{kind} ([A-Za-z0-9+/=]+) -->", body)
    try:
        return (
            content.model_validate_json(
                zlib.decompressobj().decompress(b64decode(found[1]), _LARGEST_CONTENT)
            )
            if found
            else None
        )
    except (ValueError, zlib.error):
        return None
