"""Results kept in the clone, for the next amend, rebase or push."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import sha256
from itertools import islice
from posixpath import basename
from typing import TYPE_CHECKING

from githarness.file_kinds import is_lock_file
from githarness.findings import Finding
from githarness.git.change import Change, FileVersion
from githarness.llm.errors import ModelError
from githarness.policy.loading import load_policy
from githarness.review.batches import Chunk
from githarness.review.candidates import claim_of
from githarness.review.overview import ChunkNote
from githarness.review.replies import ReportedFinding, ReportedPlace
from githarness.state.store import Store
from githarness.text import split_lines

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet


class ReviewCache:
    """The interface of a cache of reviews. This base keeps nothing."""

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        """The confirmed claims about a chunk, or None if it has not been reviewed."""
        return None

    def put(
        self,
        key: str,
        chunk: Chunk,
        findings: Sequence[Finding],
        context: Sequence["Snippet"],
        read: Sequence["Snippet"],
        notes: Sequence[ChunkNote],
    ) -> None:
        """Called only for a chunk whose review is complete."""

    def notes(self, key: str) -> Sequence[ChunkNote]:
        """The overview's notes on a chunk that `get` has found."""
        return ()

    def to_recheck(self, chunk: Chunk) -> Sequence[ReportedFinding]:
        """Earlier findings that reflection should judge again, along with this chunk's new ones."""
        return ()


class LocalCache(ReviewCache):
    """An entry lists the context that it was reached with, and holds only while all of that is still there.

    Checking that is much quicker than choosing the context again.
    """

    def __init__(self, change: Change, *, read: bool = True) -> None:
        self._change, self._read = change, read
        self._store = Store(change.repository.state_dir, "reviews4")
        self._holds, self._keep = cache(self._read_code_holds), cache(self._keep_read_code)

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        entry = self._store.get(key) if self._read else None
        if entry is None or not all(self._still_there(*context) for context in entry["context"]):
            return None
        if not self._holds(entry["read"]) or entry["mentions"] != self._mentions(entry["names"], chunk):
            return None
        # The reason of a dismissal that has since been withdrawn may have dropped a finding.
        if any(id not in self._dismissals for id in entry.get("dismissals", ())):
            return None
        return [
            ReportedFinding.model_construct(
                **claim
                | {
                    "line": _origin(chunk, row) + claim["line"],
                    "related": [ReportedPlace.model_construct(**place) for place in claim["related"]],
                }
            )
            for row, claim in entry["claims"]
        ]

    def put(
        self,
        key: str,
        chunk: Chunk,
        findings: Sequence[Finding],
        context: Sequence["Snippet"],
        read: Sequence["Snippet"],
        notes: Sequence[ChunkNote],
    ) -> None:
        claims = []
        for finding in findings:
            # Lines of the chunk's file are kept relative to the nearest row, since the chunk may move.
            nearest = min(
                range(len(chunk.rows)), key=lambda index: abs(chunk.rows[index].line - finding.line)
            )
            row = nearest if finding.path == chunk.file.path else None
            claim = claim_of(finding)
            moved = {"line": finding.line - _origin(chunk, row), "related": list(map(vars, claim.related))}
            claims.append((row, vars(claim) | moved))
        grounds = [ground for finding in findings for ground in self._grounds(finding, chunk)]
        names = sorted({name for finding in findings for name in names_in(finding)})
        self._store.put(
            key,
            {
                "names": names,
                "mentions": self._mentions(names, chunk),
                "claims": claims,
                "notes": notes,
                "dismissals": self._dismissals,
                "context": [*map(_stored, context), *grounds],
                "read": self._keep(tuple(read)),
            },
        )

    def notes(self, key: str) -> Sequence[ChunkNote]:
        return [ChunkNote(*note) for note in (self._store.get(key) or {}).get("notes", ())]

    def _mentions(self, names: Sequence[str], chunk: Chunk) -> str:
        """A digest of the lines that other files add with one of these names, since such a line may fix a finding."""
        if not names:
            return ""
        wanted = re.compile(rf"\b(?:{'|'.join(names)})\b")
        others = (line for path, line in self._added_lines if path != chunk.file.path)
        return sha256(ascii(sorted(filter(wanted.search, others))).encode()).hexdigest()

    @cached_property
    def _dismissals(self) -> list[str]:
        """The ids that the policy dismisses, or would once the change's edit to it is approved."""
        loaded = load_policy(self._change)
        return [dismissal.id for dismissal in (loaded.proposed or loaded.policy).dismissed]

    @cached_property
    def _added_lines(self) -> list[tuple[str, str]]:
        files = (file for file in self._change.files if file.new and not is_lock_file(file.path))
        texts = ((file, split_lines(file.latest.text)) for file in files)
        return [
            (file.path, lines[line - 1])
            for file, lines in texts
            for edit in file.reviewed_edits
            for line in edit.new
        ]

    def _keep_read_code(self, read: tuple["Snippet", ...]) -> str:
        """Store what a batch's tools served, once for all its chunks, and return its key."""
        stored = list(map(_stored, read))
        key = sha256(json.dumps(stored).encode()).hexdigest()
        self._store.put(key, stored)
        return key

    def _read_code_holds(self, key: str) -> bool:
        stored = self._store.get(key)
        return stored is not None and all(self._still_there(*snippet) for snippet in stored)

    def _grounds(self, finding: Finding, chunk: Chunk) -> Iterator[tuple[str, str, list[str] | None]]:
        """Where a finding may be fixed without touching its chunk: its own lines, and the files that it names."""
        version = self._change.version_in(self._change.head, finding.path)
        if version and finding.path != chunk.file.path:
            yield version.path, version.id, None
        elif version and not (finding.excerpt and finding.excerpt.removed):
            yield version.path, version.id, [_passage(version, range(finding.line, finding.end_line + 1))]
        for place in finding.related:
            if other := self._change.version_in(self._change.head, place.path):
                yield other.path, other.id, [_passage(other, range(place.line, place.line + 1))]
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


def names_in(finding: Finding) -> set[str]:
    """The names in a finding's code of which its text speaks."""
    code = " ".join(finding.excerpt.code) if finding.excerpt else ""
    in_code, in_text = (
        set(re.findall(r"[A-Za-z_]\w{3,}", text)) for text in (code, f"{finding.title} {finding.detail}")
    )
    return in_code & in_text


def _stored(snippet: "Snippet") -> tuple[str, str, list[str]]:
    version = snippet.version
    return version.path, version.id, [_passage(version, span) for span in snippet.spans]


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
    # What each answer rests on: the context that was chosen for its chunk, and the code that tools served.
    context: defaultdict[Chunk, list["Snippet"]] = field(default_factory=lambda: defaultdict(list))
    read: defaultdict[Chunk, list["Snippet"]] = field(default_factory=lambda: defaultdict(list))
    notes: defaultdict[Chunk, list[ChunkNote]] = field(default_factory=lambda: defaultdict(list))
    cut_short: set[Chunk] = field(default_factory=set)  # answered early, for lack of time or money
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def all_findings(self) -> list[Finding]:
        return [finding for findings in self.findings.values() for finding in findings]

    def add(self, other: "BatchResult") -> None:
        for chunk, findings in other.findings.items():
            self.findings.setdefault(chunk, []).extend(findings)
        self.failures |= other.failures
        self.cut_short |= other.cut_short
        for mine, theirs in ((self.context, other.context), (self.read, other.read)):
            for chunk, snippets in theirs.items():
                mine[chunk] += snippets
        for chunk, notes in other.notes.items():
            self.notes[chunk] += notes
        self.dropped += other.dropped

    def keep(self, chunk: Chunk, finding: Finding | None) -> None:
        if finding:
            self.findings.setdefault(chunk, []).append(finding)
        else:
            self.dropped["invented"] += 1
