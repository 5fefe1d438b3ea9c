"""Writing to a pull request: one review for what is new, one summary, and marks on what was closed."""

import logging
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from githarness.findings import Finding
from githarness.git.change import Change, FileChange
from githarness.hosts.base import CodeHost, DiffMismatch, HostError, Hunks, InlineComment, Side
from githarness.hosts.state import Discussion, FindingRecord, PullRequestState, mark
from githarness.pipeline.verdict import MODEL_INCOMPLETE
from githarness.report.markdown import fill
from githarness.report.model import Note, Report, Usage
from githarness.review.precedents import Precedent

WAIVABLE = MODEL_INCOMPLETE | {"model-required", "model-missing"}
_LONGEST_COMMENT = 65_000
_LONGEST_PAGE = 300_000
_CONTEXT_LINES = 3
_MOST_INLINE = 50
_MOST_INLINE_MINOR = 3
_MOST_EDITS = 20  # hosts limit the writes in a minute; the next run marks the rest
_FIXED_NOTE = "**Fixed in "
_DISMISSED_NOTE = "**Dismissed.**"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """The verdict, for the pull request's one general comment and for the job's page."""

    report: Report
    state: PullRequestState
    decisions: Sequence[str]
    gates_pending: Sequence[str]
    files_url: str | None
    outcomes: Mapping[str, str]  # "approved" or "dismissed", by finding
    precedents: Sequence[Precedent]
    spent: Usage  # on this pull request's reviews and answers
    comment_hint: str

    def comment(self) -> str:
        marker = self.state.marker()
        return f"{marker}\n{self.page(_LONGEST_COMMENT - len(marker))}"

    def page(self, max_length: int = _LONGEST_PAGE) -> str:
        fixed = [record for record in self.state.records.values() if record.fixed_in]
        values = vars(self) | {"fixed": fixed, "may_waive": not WAIVABLE.isdisjoint(self.report.reasons)}
        for most in (100, 40, 15, 5, 1):
            text = fill("pr_summary.md.j2", **values, link_to=self._link_to, most=most)
            if len(text.encode()) <= max_length:
                break
        return text[:max_length]

    def _link_to(self, place: Finding | Note) -> str | None:
        is_there = place.line if isinstance(place, Note) else place.excerpt and not place.excerpt.removed
        if not (self.files_url and is_there):
            return None
        return line_url(self.files_url, self.state.head, place.path, place.line)


def line_url(files_url: str, commit: str, path: str, line: int) -> str:
    return f"{files_url}/{commit}/{quote(path, errors='surrogateescape')}#L{line}"


def post_summary(discussion: Discussion, body: str) -> None:
    host, earlier = discussion.host, discussion.summary
    if earlier and earlier.body == body:
        return
    try:
        host.write_comment(body, earlier)
    except HostError as error:
        if earlier or not error.may_have_landed:
            raise
        if not Discussion(host).summary:
            host.write_comment(body)


def post_review(
    discussion: Discussion, change: Change, findings: Sequence[Finding], state: PullRequestState
) -> None:
    """Comment on the new findings' lines. One that cannot be placed is still in the summary."""
    host, posted = discussion.host, discussion.posted
    new = [finding for finding in findings if finding.id not in posted and finding.evidence != "unverified"]
    minor_left = _MOST_INLINE_MINOR - sum(record.severity == "minor" for _, record in posted.values())

    def submit(hunks: Mapping[str, Hunks]) -> None:
        placed = [
            (finding.severity, comment)
            for finding in new
            if (
                comment := _inline_comment(
                    host, change, finding, hunks.get(finding.path), state.records.get(finding.id)
                )
            )
        ]
        grave = [comment for severity, comment in placed if severity != "minor"]
        minor = [comment for severity, comment in placed if severity == "minor"][: max(minor_left, 0)]
        if comments := (grave + minor)[:_MOST_INLINE]:
            body = fill("pr_review.md.j2", comments=len(comments), head=change.head)
            host.post_review(change.head, body, comments)

    paths = {finding.path for finding in new} & change.by_path.keys()
    try:
        try:
            submit({path: _hunks(change.by_path[path]) for path in paths})
        except DiffMismatch as mismatch:
            submit(mismatch.hunks)
    except HostError as error:
        # A review that may have been stored is not sent again. The next run sees whether it was.
        if not (isinstance(error, DiffMismatch) or error.may_have_landed):
            raise
        log.debug("the review was not confirmed: %s", error)


def mark_closed(discussion: Discussion, state: PullRequestState, outcomes: Mapping[str, str]) -> None:
    """Say so on the comments of fixed and dismissed findings, and take it back from those that have returned."""
    changed = []
    for id, posted in discussion.posted.items():
        if not (record := state.records.get(id)):
            continue
        text, thread = (
            posted.comment.body.partition("\n")[2].strip(),
            discussion.threads.get(posted.comment.handle),
        )
        was_dismissed = text.startswith(_DISMISSED_NOTE)
        # An edit would undo a dismissal that rests on the thread's being resolved.
        is_dismissed = outcomes.get(id) == "dismissed" and (
            was_dismissed or not (thread and thread.is_resolved)
        )
        if (record.fixed_in, is_dismissed) != (posted.record.fixed_in, was_dismissed):
            changed.append((posted, record, thread, text, is_dismissed))
    may_resolve = True
    for posted, record, thread, text, is_dismissed in changed[:_MOST_EDITS]:
        text = text.partition("\n")[2].strip() if text.startswith((_FIXED_NOTE, _DISMISSED_NOTE)) else text
        note = f"{_DISMISSED_NOTE}\n\n" if is_dismissed else ""
        note = f"{_FIXED_NOTE}{record.fixed_in[:7]}.**\n\n" if record.fixed_in else note
        marker = mark("finding", posted.record.model_copy(update={"fixed_in": record.fixed_in}))
        with suppress(HostError):
            discussion.host.write_comment(f"{marker}\n{note}{text}", posted.comment)
        if may_resolve and record.fixed_in and thread and not thread.is_resolved:
            try:
                discussion.host.resolve(thread)
            except HostError:
                may_resolve = False  # resolving can take more permissions than commenting


def _inline_comment(
    host: CodeHost, change: Change, finding: Finding, hunks: Hunks | None, record: FindingRecord | None
) -> InlineComment | None:
    """A comment on as many of the finding's lines as one hunk holds."""
    if hunks is None or record is None or not (file := change.by_path.get(finding.path)):
        return None
    side: Side = "new"
    wanted = range(finding.line, finding.end_line + 1)
    if finding.excerpt and finding.excerpt.removed:
        side, wanted = "old", finding.excerpt.marked
    shared = (range(max(hunk.start, wanted.start), min(hunk.stop, wanted.stop)) for hunk in hunks[side])
    if not (lines := next(filter(None, shared), None)):
        return None
    # A host commits a suggestion as UTF-8 and over whole lines, so it would drop a byte order mark.
    is_plain = file.latest.encoding == "utf-8" and not (
        lines[0] == 1 and file.latest.data.startswith(BOM_UTF8)
    )
    fix_fits = side == "new" and lines == wanted and is_plain
    text = fill("pr_comment.md.j2", finding=finding, tag=host.suggestion_tag(lines) if fix_fits else "")
    return InlineComment(finding.path, side, lines, f"{mark('finding', record)}\n{text}")


def _hunks(file: FileChange) -> Hunks:
    return {
        "old": _joined((edit.old for edit in file.edits), file.old.line_count if file.old else 0),
        "new": _joined((edit.new for edit in file.edits), file.new.line_count if file.new else 0),
    }


def _joined(edited: Iterable[range], length: int) -> list[range]:
    """Add context to the edited lines, and join the ranges that then touch."""
    hunks: list[range] = []
    for lines in edited:
        start, stop = max(1, lines.start - _CONTEXT_LINES), min(length + 1, lines.stop + _CONTEXT_LINES)
        hunks.append(range(hunks.pop().start if hunks and start <= hunks[-1].stop else start, stop))
    return hunks
