"""Results kept in the clone, for the next amend, rebase or push."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from posixpath import basename
from typing import TYPE_CHECKING

from githarness.findings import Finding
from githarness.git.change import Change, FileVersion
from githarness.llm.errors import ModelError
from githarness.review.batches import Chunk
from githarness.review.candidates import claim_of
from githarness.review.replies import ReportedFinding
from githarness.state.store import Store

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet


class ReviewCache:
    """This one remembers nothing."""

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        """The confirmed claims about a piece, or None if it has not been reviewed."""
        return None

    def put(self, key: str, chunk: Chunk, findings: Sequence[Finding], context: Sequence["Snippet"]) -> None:
        """Called only for a piece whose review is complete."""

    def to_recheck(self, chunk: Chunk) -> Sequence[ReportedFinding]:
        """Earlier findings that reflection should judge again, along with this piece's new ones."""
        return ()


class LocalCache(ReviewCache):
    """An entry lists the context that it was reached with, and holds only while all of that is still there.

    Checking that is much quicker than choosing the context again.
    """

    def __init__(self, change: Change, *, read: bool = True) -> None:
        self._change, self._read = change, read
        self._store = Store(change.repository.state_dir, "reviews2")

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        entry = self._store.get(key) if self._read else None
        if entry is None or not all(self._still_there(*context) for context in entry["context"]):
            return None
        return [
            ReportedFinding.model_construct(**claim | {"line": _origin(chunk, row) + claim["line"]})
            for row, claim in entry["claims"]
        ]

    def put(self, key: str, chunk: Chunk, findings: Sequence[Finding], context: Sequence["Snippet"]) -> None:
        claims = []
        for finding in findings:
            # Lines of the piece's file are kept relative to the nearest row, since the piece may move.
            nearest = min(
                range(len(chunk.rows)), key=lambda index: abs(chunk.rows[index].line - finding.line)
            )
            row = nearest if finding.path == chunk.file.path else None
            claims.append((row, vars(claim_of(finding)) | {"line": finding.line - _origin(chunk, row)}))
        shown = [
            (each.version.path, each.version.id, [_passage(each.version, span) for span in each.spans])
            for each in context
        ]
        grounds = [each for finding in findings for each in self._grounds(finding, chunk)]
        self._store.put(key, {"claims": claims, "context": [*shown, *grounds]})

    def _grounds(self, finding: Finding, chunk: Chunk) -> Iterator[tuple[str, str, list[str] | None]]:
        """Where a finding may be fixed without touching its piece: its own lines, and the files that it names."""
        version = self._change.version_in(self._change.head, finding.path)
        if version and finding.path != chunk.file.path:
            yield version.path, version.id, None
        elif version and not (finding.excerpt and finding.excerpt.removed):
            yield version.path, version.id, [_passage(version, range(finding.line, finding.end_line + 1))]
        for file in self._change.files:
            if file.new and file is not chunk.file and basename(file.path) in finding.title + finding.detail:
                yield file.path, file.new.id, None

    def _still_there(self, path: str, blob_id: str, passages: list[str] | None) -> bool:
        """With no passages, the whole file must be as it was."""
        version = self._change.version_in(self._change.head, path)
        if version is None or version.id == blob_id:
            return version is not None
        if passages is None or not version.is_text:
            return False
        text = f"{_joined(version.lines)}\n"
        return all(re.search(rf"{re.escape(passage)}(?![ \t])", text) for passage in passages)


def _origin(chunk: Chunk, row: int | None) -> int:
    return 0 if row is None else chunk.rows[row].line


def _passage(version: FileVersion, span: range) -> str:
    """Whole lines, then the indentation of the next, which shows whether a block has grown."""
    following = next(filter(str.strip, islice(version.lines, span.stop - 1, None)), "")
    indentation = following.removesuffix(following.lstrip(" \t"))
    return f"{_joined(version.lines[max(span.start, 1) - 1 : span.stop - 1])}\n{indentation}"


def _joined(lines: Sequence[str]) -> str:
    return "".join(f"\n{line}" for line in lines if line.strip())


@dataclass
class BatchResult:
    findings: dict[Chunk, list[Finding]] = field(default_factory=dict)
    failures: dict[Chunk, ModelError] = field(default_factory=dict)
    context: list[tuple[Chunk, "Snippet"]] = field(default_factory=list)  # what each answer rests on
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def all_findings(self) -> list[Finding]:
        return [finding for findings in self.findings.values() for finding in findings]

    def add(self, other: "BatchResult") -> None:
        for chunk, findings in other.findings.items():
            self.findings.setdefault(chunk, []).extend(findings)
        self.failures |= other.failures
        self.context += other.context
        self.dropped += other.dropped

    def keep(self, chunk: Chunk, finding: Finding | None) -> None:
        if finding:
            self.findings.setdefault(chunk, []).append(finding)
        else:
            self.dropped["invented"] += 1
