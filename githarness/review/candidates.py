"""From what a model reported to a finding: its file and lines, its cleaned text, and no duplicates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from posixpath import normpath

from githarness.findings import RANK, Evidence, Excerpt, Finding, Place, Severity, finding_id
from githarness.review.anchor import Anchor, QuotedFile
from githarness.review.batches import Batch, Chunk
from githarness.review.plan import Plan
from githarness.review.replies import Judgement, ReportedFinding, ReportedPlace
from githarness.review.suggestions import checked_suggestion
from githarness.secrets import mask
from githarness.text import collapse_whitespace, printable, shorten

_MOST_RELATED = 5


@dataclass(frozen=True)
class Candidate:
    claim: ReportedFinding
    target: QuotedFile
    anchor: Anchor | None  # None while the quote has not been found
    related: Sequence[Anchor] = ()

    @property
    def line(self) -> int:
        return self.target.position(self.anchor) if self.anchor else self.claim.line or 1

    @property
    def length(self) -> int:
        return len(self.anchor.span) if self.anchor else 1

    def confirmed(self, verdict: Judgement) -> Finding | None:
        anchor, suggestion = self.anchor, self.claim.suggestion
        if placed := verdict.quote and self.target.locate(verdict.quote, self.claim.line):
            anchor = placed
        if anchor != self.anchor or verdict.fix_ok is False:
            suggestion = None
        return self._finding(anchor, verdict.severity or self.claim.severity, suggestion, "confirmed")

    def recalled(self) -> Finding | None:
        """The finding from a cached result."""
        return self._finding(self.anchor, self.claim.severity, self.claim.suggestion, "confirmed")

    def unverified(self) -> Finding | None:
        return self._finding(self.anchor, self.claim.severity, self.claim.suggestion, "unverified")

    def _finding(
        self, anchor: Anchor | None, severity: Severity, suggestion: str | None, evidence: Evidence
    ) -> Finding | None:
        anchor = anchor or self.target.guess(self.claim.quote, self.claim.line)
        if anchor is None:
            return None
        path, line = self.target.version.path, self.target.position(anchor)
        excerpt = Excerpt.of(anchor.version.lines, anchor.span[0], anchor.span[-1], removed=anchor.removed)
        return Finding(
            id=finding_id("model", path, _identity(anchor)),
            rule="model",
            severity=severity,
            path=path,
            line=line,
            end_line=line if anchor.removed else anchor.span[-1],
            title=shorten(collapse_whitespace(mask(self.claim.title)), 200),
            detail=shorten(collapse_whitespace(mask(self.claim.scenario)), 2000),
            suggestion=checked_suggestion(suggestion, self.claim.quote, anchor),
            evidence=evidence,
            excerpt=excerpt,
            related=tuple(
                Place(
                    other.version.path,
                    other.span.start,
                    shorten(other.version.lines[other.span.start - 1].strip(), 200),
                )
                for other in self.related
                if other.version.path != path or other.span.start not in anchor.span
            ),
        )


def claim_of(finding: Finding) -> ReportedFinding:
    """The claim that gives this finding again, wherever its code has moved."""
    return ReportedFinding.model_construct(
        path=finding.path,
        line=finding.line,
        quote="\n".join(map(printable, finding.excerpt.code)) if finding.excerpt else "",
        severity=finding.severity,
        title=finding.title,
        scenario=finding.detail,
        related=[
            ReportedPlace(path=place.path, line=place.line, quote=place.code.removesuffix("…"))
            for place in finding.related
        ],
        suggestion=finding.suggestion,
    )


def without_repeats(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The gravest of each set of claims that say the same of the same line."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -RANK[each.claim.severity]):
        if not any(
            (other.target.version.path, other.line) == (candidate.target.version.path, candidate.line)
            and alike(other.claim.title, candidate.claim.title)
            for other in kept
        ):
            kept.append(candidate)
    return kept


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each place. A different defect on the same line joins its detail, so none is lost."""
    by_path: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: (each.evidence == "unverified", -RANK[each.severity])):
        kept = by_path.setdefault(finding.path, [])
        for index, other in enumerate(kept):
            if other.overlaps(finding) and alike(other.title, finding.title):
                break
            if other.id == finding.id:
                kept[index] = replace(
                    other,
                    detail=f"{other.detail} A second defect on this line: {finding.title}. {finding.detail}",
                )
                break
        else:
            kept.append(finding)
    return [finding for kept in by_path.values() for finding in kept]


def alike(one: str, other: str) -> bool:
    first, second = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return 4 * len(first & second) >= 3 * len(first | second)


def _identity(anchor: Anchor) -> str:
    """The first line only, since a model may quote more or less of the same code; twins are numbered."""
    *before, code = map(collapse_whitespace, anchor.version.lines[: anchor.span.start])
    twins = before.count(code)
    return f"{code} #{twins}" if twins else code


def place(claim: ReportedFinding, batch: Batch, plan: Plan, *, is_known: bool = False) -> Candidate | None:
    """Locate a finding and its related places. None if it names no file that the model may see.

    The line of one that `is_known` from an earlier review is exact, so it decides between lines that read the same.
    """
    if not (target := _target(claim.path, batch, plan)):
        return None
    if is_known and claim.line:
        target = replace(target, shown={claim.line})
    related = (_locate(other, batch, plan) for other in claim.related[:_MOST_RELATED])
    distinct = {(anchor.version.path, anchor.span.start): anchor for anchor in related if anchor}
    return Candidate(claim, target, target.locate(claim.quote, claim.line), list(distinct.values()))


def _locate(other: ReportedPlace, batch: Batch, plan: Plan) -> Anchor | None:
    """A place holds if its quote is in the file as it now is, or else if its line has code."""
    target = _target(other.path, batch, plan)
    if target is None or (target.file and not target.file.new):
        return None
    version, line = target.version, other.line or 0
    if other.quote:
        return QuotedFile(version).locate(other.quote, line)
    return (
        Anchor(version, range(line, line + 1))
        if line > 0 and "".join(version.lines[line - 1 : line]).strip()
        else None
    )


def source_of(candidate: Candidate, batch: Batch) -> Chunk:
    """The chunk whose review gave rise to a candidate."""

    def distance(chunk: Chunk) -> tuple[bool, bool, int]:
        lines = (chunk.rows[0].line - candidate.line, candidate.line - chunk.rows[-1].line, 0)
        shows_file = any(each.version.path == candidate.target.version.path for each in chunk.related)
        return chunk.file is not candidate.target.file, not (candidate.target.file or shows_file), max(lines)

    return min(batch, key=distance).whole


def _target(named: str, batch: Batch, plan: Plan) -> QuotedFile | None:
    change = plan.change
    cleaned = normpath(named.strip().replace("\\", "/")).lstrip("/")
    for path in (named, cleaned, cleaned.removeprefix("a/").removeprefix("b/")):
        if chunks := [chunk for chunk in batch if path in chunk.file.paths]:
            shown = {row.line for chunk in chunks for row in chunk.rows}
            return QuotedFile(chunks[0].file.latest, chunks[0].file, shown)
        if file := change.by_path.get(path):
            return QuotedFile(file.latest, file) if file in plan.files else None
        if version := change.version_in(change.head, path):
            shown = {
                line
                for chunk in batch
                for each in chunk.related
                if each.version.path == path
                for span in each.spans
                for line in span
            }
            return (
                QuotedFile(version, None, shown)
                if plan.visibility.may_send(path) and version.is_text
                else None
            )
    namesakes = {chunk.file.path for chunk in batch if _means(cleaned, chunk.file.path)}
    if not namesakes:
        namesakes = {
            version.path
            for version in change.versions_in(change.head, lambda path: path.endswith(f"/{cleaned}"))
        }
    return _target(namesakes.pop(), batch, plan) if len(namesakes) == 1 else None


def _means(named: str, path: str) -> bool:
    """Models shorten a path, or add a heading's remark, a line number, quotes or a made-up root."""
    named, path = named.casefold(), printable(path).replace("\\", "/").casefold()
    return path.endswith(f"/{named}") or bool(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w./-])", named))
