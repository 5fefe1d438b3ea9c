"""Following findings from push to push. One stays open until its code changes, whatever the model says next."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING

from githarness.findings import RANK, Excerpt, Finding, Place
from githarness.git.change import Change
from githarness.hosts.passages import Passages
from githarness.hosts.state import FindingRecord, PullRequestState, ReadCode
from githarness.review.anchor import Anchor, QuotedFile
from githarness.review.batches import Chunk
from githarness.review.cache import ReviewCache
from githarness.review.candidates import alike, claim_of
from githarness.review.code import Code, code_reader, passages_of
from githarness.review.overview import ChunkNote
from githarness.review.replies import ReportedFinding
from githarness.text import collapse_whitespace, printable, shorten

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

_KEY_LENGTH = 16
_NEARBY_LINES = 6
_TRAILING_COMMENT = re.compile(r"\s*($|#|/[/*]|--)")
_NOT_CODE = re.compile(r"\s*(#|//|/?\*|$)")


class PullRequestCache(ReviewCache):
    """The review cache of a pull request, which is kept in its state."""

    def __init__(self, state: PullRequestState, change: Change) -> None:
        self._state, self._change = state, change
        self._passages, self._code = cache(self._passages_of), code_reader()
        self._read = [code.model_copy(deep=True) for code in state.read]
        stale = {key for code in state.read if not self._holds(code) for key in code.keys}
        self._reviewed_before = set(state.reviewed) - stale
        self._reviewed_now: set[str] = set()
        self._still_open: dict[str, Finding] = {}
        self._to_recheck: set[str] = set()
        self._rechecked: set[str] = set()
        self._dismissed: set[str] = set()
        self._guiding: list[str] = []
        self._renamed = {file.old.path: file.path for file in change.files if file.old}
        for record in state.records.values():
            found = self._find(record) if record.rule == "model" else None
            is_as_reported = found and _is_as_reported(record, found[1])
            if found and (is_as_reported or not record.fixed_in):  # a fix can be undone
                self._still_open[record.id] = finding = self._finding_at(record, *found)
                if not is_as_reported or len(finding.related) < len(record.related):
                    self._to_recheck.add(record.id)

    def follow_dismissals(
        self, covers: Callable[[Finding], bool], guiding: Iterable[str], lapsed: Iterable[str]
    ) -> None:
        """Forget the reviews made under a withdrawn dismissal, whose reason may have dropped a finding.

        `guiding` are the ids of the dismissals with a reason, and `lapsed` of those that ended with a fix.
        """
        self._guiding = sorted(set(guiding))
        standing = {*self._guiding, *lapsed}
        self._reviewed_before -= {
            key for code in self._read if not standing.issuperset(code.dismissals) for key in code.keys
        }
        # Reflection would drop such a finding for its own dismissal, and it would then count as fixed.
        self._dismissed = {id for id, finding in self._still_open.items() if covers(finding)}

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        if key[:_KEY_LENGTH] not in self._reviewed_before or self._to_recheck_in(chunk):
            return None
        self._reviewed_now.add(key[:_KEY_LENGTH])
        return ()  # `reconcile` adds its findings

    def notes(self, key: str) -> Sequence[ChunkNote]:
        return self._state.notes.get(key[:_KEY_LENGTH], ())

    def to_recheck(self, chunk: Chunk) -> Sequence[ReportedFinding]:
        """The open findings whose layout or nearby code changed, since either may have fixed them."""
        return [claim_of(finding) for finding in self._to_recheck_in(chunk)]

    def put(
        self,
        key: str,
        chunk: Chunk,
        findings: Sequence[Finding],
        context: Sequence["Snippet"],
        read: Sequence["Snippet"],
        notes: Sequence[ChunkNote],
    ) -> None:
        key = key[:_KEY_LENGTH]
        self._reviewed_now.add(key)
        self._state.notes[key] = list(notes)
        for code in self._read:
            code.keys = [other for other in code.keys if other != key]
        places = [
            (place.path, range(place.line, place.line + 1))
            for finding in findings
            for place in finding.related
        ]
        # What tools served is the same for a whole batch, so it is kept apart from the chunk's own context.
        self._keep(key, self._spans(read))
        self._keep(key, [*self._spans(context), *places])
        self._keep(key, [], self._guiding)
        self._rechecked.update(finding.id for finding in self._to_recheck_in(chunk))

    def reconcile(self, fresh: Sequence[Finding]) -> list[Finding]:
        """Merge this run's findings with those still open, which keep the id and words first posted."""
        current = {id: finding for id, finding in self._still_open.items() if id not in self._rechecked}
        for finding in fresh:
            earlier = next(
                (known for known in self._still_open.values() if self._same_defect(known, finding)), None
            )
            if earlier is None:
                current.setdefault(finding.id, finding)
            elif finding.evidence != "unverified":
                current[earlier.id] = (
                    replace(finding, id=earlier.id)
                    if RANK[finding.severity] > RANK[earlier.severity]
                    else earlier
                )
        return list(current.values())

    def save(self, findings: Sequence[Finding], *, model_ran: bool, unchecked: Container[str]) -> None:
        """Record these as open and the others as fixed, except a check's in a file on which a check crashed."""
        state = self._state
        if model_ran:
            state.read = self._read
            state.keep_reviewed(sorted(self._reviewed_now))
        awaiting = self._to_recheck - self._rechecked
        records = {
            id: record.model_copy(update={"fixed_in": record.fixed_in or self._change.head})
            for id, record in state.records.items()
            if record.rule == "model" or record.path not in unchecked
        }
        for finding in findings:
            if finding.evidence != "unverified":
                records[finding.id] = record = self.record_of(finding)
                if finding.id in awaiting:
                    earlier = state.records[finding.id]
                    record.surroundings, record.related = earlier.surroundings, earlier.related
                    record.quote = earlier.quote if record.passages else record.quote
        state.records = dict(sorted((state.records | records).items()))

    def record_of(self, finding: Finding) -> FindingRecord:
        excerpt = finding.excerpt
        record = FindingRecord(
            id=finding.id,
            rule=finding.rule,
            severity=finding.severity,
            path=_storable(finding.path),
            line=finding.line,
            title=printable(finding.title),
        )
        target = self._target(finding.path)
        if finding.rule == "model" and excerpt and target:
            version = target.file.old if excerpt.removed and target.file else target.version
            anchor = Anchor(version or target.version, excerpt.marked, excerpt.removed)
            record.detail, record.suggestion = shorten(finding.detail, 600), finding.suggestion
            record.quote, record.removed = claim_of(finding).quote, excerpt.removed
            record.surroundings = _surroundings(anchor)
            record.related = [
                Place(_storable(place.path), place.line, _storable(place.code)) for place in finding.related
            ]
            if not excerpt.removed:
                record.passages = passages_of(anchor.version, anchor.span)
            elif len(_occurrences(target, record)) > 1:
                record.neighbours = _neighbours(anchor)
        return record

    def finding_of(self, record: FindingRecord) -> Finding | None:
        found = self._find(record)
        return self._finding_at(record, *found) if found else None

    def _finding_at(self, record: FindingRecord, target: QuotedFile, anchor: Anchor) -> Finding:
        related = tuple(filter(None, map(self._place_now, record.related)))
        return replace(_finding_at(record, target, anchor), related=related)

    def _place_now(self, place: Place) -> Place | None:
        """Where the head has this line, if it still does."""
        version = self._change.version_in(self._change.head, self._renamed.get(place.path, place.path))
        anchor = version and QuotedFile(version).locate(place.code.removesuffix("…"), place.line)
        return replace(place, path=anchor.version.path, line=anchor.span.start) if anchor else None

    def _spans(self, snippets: Sequence["Snippet"]) -> list[tuple[str, range]]:
        """The lines that were read from the head. The base's are settled by the chunk's key."""
        return [
            (snippet.version.path, span)
            for snippet in snippets
            if (now := self._change.version_in(self._change.head, snippet.version.path))
            and now.id == snippet.version.id
            for span in snippet.spans
        ]

    def _keep(self, key: str, spans: Sequence[tuple[str, range]], dismissals: Sequence[str] = ()) -> None:
        fingerprints: dict[str, set[str]] = {}
        for path, span in spans:
            if fingerprint := self._passages(path).fingerprint(span):
                fingerprints.setdefault(_storable(path), set()).add(fingerprint)
        passages = {path: " ".join(sorted(found)) for path, found in fingerprints.items()}
        new = ReadCode(keys=[key], passages=passages, dismissals=list(dismissals))
        alike_code = (
            code for code in self._read if (code.passages, code.dismissals) == (passages, new.dismissals)
        )
        if same := next(alike_code, None):
            same.keys.append(key)
        elif passages or dismissals:
            self._read.append(new)

    def _holds(self, code: ReadCode) -> bool:
        return all(
            self._passages(path).holds(fingerprint)
            for path, fingerprints in code.passages.items()
            for fingerprint in fingerprints.split()
        )

    def _passages_of(self, path: str) -> Passages:
        version = self._change.version_in(self._change.head, path)
        return Passages(version.lines if version else [])

    def _same_defect(self, earlier: Finding, fresh: Finding) -> bool:
        gap = max(earlier.line - fresh.end_line, fresh.line - earlier.end_line)
        # A wider quote may take in new code, and be about that.
        quoted = enumerate(fresh.excerpt.code if fresh.excerpt else (), fresh.line)
        beyond = (
            code
            for line, code in quoted
            if not earlier.line <= line <= earlier.end_line and not _NOT_CODE.match(code)
        )
        known = self._state.records[earlier.id].surroundings.split()
        overlaps = gap <= 0 and all(_hash(collapse_whitespace(code)) in known for code in beyond)
        nearby = overlaps or (gap <= _NEARBY_LINES and alike(earlier.title, fresh.title))
        return earlier.id == fresh.id or (fresh.rule == "model" and earlier.path == fresh.path and nearby)

    def _to_recheck_in(self, chunk: Chunk) -> list[Finding]:
        lines = range(chunk.rows[0].line, chunk.rows[-1].line + 1)
        findings = (self._still_open[id] for id in sorted(self._to_recheck - self._dismissed))
        return [finding for finding in findings if finding.path == chunk.file.path and finding.line in lines]

    def _find(self, record: FindingRecord) -> tuple[QuotedFile, Anchor] | None:
        # A file that the pull request itself added can be renamed without git pairing the two.
        here = self._target(self._renamed.get(record.path, record.path))
        added = (QuotedFile(file.new, file) for file in self._change.files if file.new and not file.old)
        for target in [here] if here else added:
            anchor = None if record.passages else _by_quote(target, record)
            if anchor := anchor or self._by_code(target, record):
                return target, anchor
        return None

    def _by_code(self, target: QuotedFile, record: FindingRecord) -> Anchor | None:
        version = target.version
        if record.removed or (target.file and not target.file.new) or not version.is_text:
            return None
        passages = record.passages
        if not (passages or record.neighbours):  # an earlier release kept only the quote
            quoted = Code(version.path, record.quote).passage(range(1, record.quote.count("\n") + 2))
            passages = [quoted] if quoted else []
        spans = (self._code(version, passage.literal).find(passage, record.line) for passage in passages)
        return next((Anchor(version, span) for span in spans if span), None)

    def _target(self, path: str) -> QuotedFile | None:
        if file := self._change.by_path.get(path):
            return QuotedFile(file.latest, file)
        version = self._change.version_in(self._change.head, path)
        return QuotedFile(version) if version else None


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _occurrences(target: QuotedFile, record: FindingRecord) -> list[Anchor]:
    wanted = [collapse_whitespace(line) for line in record.quote.split("\n") if line.strip()]
    found = target.occurrences(wanted) if wanted else ()
    return [anchor for anchor in found if anchor.removed == record.removed and anchor.verbatim]


def _by_quote(target: QuotedFile, record: FindingRecord) -> Anchor | None:
    anchors = _occurrences(target, record)
    if record.neighbours:
        anchors = [anchor for anchor in anchors if set(_neighbours(anchor)) & set(record.neighbours)]
    return min(
        anchors,
        key=lambda anchor: (
            _surroundings(anchor) != record.surroundings,
            abs(anchor.span.start - record.line),
        ),
        default=None,
    )


def _is_as_reported(record: FindingRecord, anchor: Anchor) -> bool:
    """Layout counts here, since a space or an indent can be the fix. A comment at a line's end cannot."""
    was, now = record.quote.split("\n"), _excerpt(anchor).code
    return (
        _surroundings(anchor) == record.surroundings
        and len(was) == len(now)
        and all(
            line.startswith(code) and _TRAILING_COMMENT.match(line, len(code))
            for code, line in zip(was, map(printable, now), strict=True)
        )
    )


def _excerpt(anchor: Anchor) -> Excerpt:
    return Excerpt.of(anchor.version.lines, anchor.span[0], anchor.span[-1], removed=anchor.removed)


def _finding_at(record: FindingRecord, target: QuotedFile, anchor: Anchor) -> Finding:
    line, excerpt = target.position(anchor), _excerpt(anchor)
    fix_fits = "\n".join(map(printable, excerpt.code)) == record.quote
    return Finding(
        id=record.id,
        rule="model",
        severity=record.severity,
        path=target.version.path,
        line=line,
        end_line=line if anchor.removed else anchor.span[-1],
        title=record.title,
        detail=record.detail,
        suggestion=record.suggestion if fix_fits else None,
        evidence="confirmed",
        excerpt=excerpt,
    )


def _code_beside(anchor: Anchor) -> tuple[list[str], list[str]]:
    lines, span = anchor.version.lines, anchor.span
    before, after = (
        [collapse_whitespace(line) for line in part if not _NOT_CODE.match(line)]
        for part in (lines[: span.start - 1], lines[span.stop - 1 :])
    )
    return before[-_NEARBY_LINES:], after[:_NEARBY_LINES]


def _surroundings(anchor: Anchor) -> str:
    return " - ".join(" ".join(map(_hash, lines)) for lines in _code_beside(anchor))


def _neighbours(anchor: Anchor) -> list[str]:
    before, after = _code_beside(anchor)
    return [_hash(["before", before[-1:]]), _hash(["after", after[:1]])]


def _hash(code: object) -> str:
    return sha256(ascii(code).encode()).hexdigest()[:6]
