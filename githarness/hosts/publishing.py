"""Writing to a pull request: one review for what is new, one summary, and marks on what was fixed."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from githarness.findings import Finding
from githarness.git.change import Change, FileChange
from githarness.hosts.github.api import ApiError, Json
from githarness.hosts.github.host import Conversation
from githarness.hosts.state import Record, State, mark
from githarness.report.markdown import fill
from githarness.text import printable

Side = Literal["LEFT", "RIGHT"]
Hunks = dict[Side, list[range]]

_CONTEXT_LINES = 3
_HUNK_HEADER = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
log = logging.getLogger(__name__)

_MOST_INLINE = 50
_MOST_INLINE_MINOR = 3
_MOST_EDITS = 20  # GitHub allows 80 writes a minute; the next run marks the rest
_FIXED_NOTE = "**Fixed in "
_RESOLVE = "mutation($threadId: ID!) { resolveReviewThread(input: {threadId: $threadId}) { thread { id } } }"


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


def post_review(
    conversation: Conversation, change: Change, findings: Sequence[Finding], state: State
) -> None:
    """Every finding is in the summary as well, so one that cannot be placed is not lost."""
    new = [each for each in findings if each.id not in conversation.posted and each.evidence != "unverified"]
    minor_left = _MOST_INLINE_MINOR - sum(
        each.record.severity == "minor" for each in conversation.posted.values()
    )

    def comments(hunks_of: Callable[[str], Hunks | None]) -> list[Json]:
        placed = [
            (each.severity, comment)
            for each in new
            if (comment := _comment(each, hunks_of(each.path), state))
        ]
        minor = [comment for severity, comment in placed if severity == "minor"][: max(minor_left, 0)]
        return [*(comment for severity, comment in placed if severity != "minor"), *minor][:_MOST_INLINE]

    def submit(inline: list[Json]) -> None:
        if inline:
            body = fill("pr_review.md.j2", comments=len(inline), head=change.head)
            review = {"commit_id": change.head, "event": "COMMENT", "body": body, "comments": inline}
            conversation.api.write("POST", f"pulls/{conversation.number}/reviews", review)

    try:
        try:
            submit(
                comments(lambda path: local_hunks(change.by_path[path]) if path in change.by_path else None)
            )
        except ApiError as error:
            if error.status != 422:
                raise
            # GitHub's diff is not ours: it shows no patch for a large file, for one.
            files = conversation.api.pages(f"pulls/{conversation.number}/files")
            submit(comments({each["filename"]: patch_hunks(each.get("patch") or "") for each in files}.get))
    except ApiError as error:
        # Never sent again here: it may have been stored. The next run sees whether it was.
        if error.status != 422 and not error.may_have_landed:
            raise
        log.debug("the review was not confirmed: %s", error)


def post_summary(conversation: Conversation, body: str) -> None:
    api, path = conversation.api, f"issues/{conversation.number}/comments"
    if summary := conversation.summary:
        if summary["body"] != body:
            api.write("PATCH", f"issues/comments/{summary['id']}", {"body": body})
        return
    try:
        api.write("POST", path, {"body": body})
    except ApiError as error:
        if not error.may_have_landed:
            raise
        if not Conversation(api, conversation.number).summary:
            api.write("POST", path, {"body": body})


def mark_fixed(conversation: Conversation, state: State) -> None:
    """Say so on the comments of fixed findings, and take it back from those that have returned."""
    now = ((posted, state.records.get(id)) for id, posted in conversation.posted.items())
    changed = (
        (posted, record) for posted, record in now if record and record.fixed_in != posted.record.fixed_in
    )
    may_resolve = True
    for posted, record in islice(changed, _MOST_EDITS):
        text = posted.comment["body"].partition("\n")[2].strip()
        text = text.partition("\n")[2].strip() if text.startswith(_FIXED_NOTE) else text
        note = f"{_FIXED_NOTE}{record.fixed_in[:7]}.**\n\n" if record.fixed_in else ""
        marker = mark("finding", posted.record.model_copy(update={"fixed_in": record.fixed_in}))
        with suppress(ApiError):
            conversation.api.write(
                "PATCH", f"pulls/comments/{posted.comment['id']}", {"body": f"{marker}\n{note}{text}"}
            )
        thread = conversation.thread_of(posted)
        if may_resolve and record.fixed_in and thread and not thread["isResolved"]:
            try:
                conversation.api.graphql(_RESOLVE, threadId=thread["id"])
            except ApiError:
                may_resolve = False  # it takes `contents: write`


def _comment(finding: Finding, hunks: Hunks | None, state: State) -> Json | None:
    place = place_of(finding, hunks) if hunks else None
    record: Record | None = state.records.get(finding.id)
    if place is None or record is None:
        return None
    fits = place.side == "RIGHT" and place.lines == range(finding.line, finding.end_line + 1)
    text = fill(
        "pr_comment.md.j2",
        finding=finding,
        fix_fits=fits and all(printable(line) == line for line in (finding.suggestion or "").split("\n")),
    )
    return {"path": finding.path, "body": f"{mark('finding', record)}\n{text}", **place.fields()}
