"""Results kept in the clone, for the next amend, rebase or push."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from githarness.findings import Finding
from githarness.git.change import Change
from githarness.review.candidates import claim_of
from githarness.review.memory import Memory
from githarness.review.replies import Claim
from githarness.review.units import Piece
from githarness.state.store import Store

if TYPE_CHECKING:
    from githarness.context.engine import Snippet


class ReviewCache(Memory):
    """An entry lists the context that it was reached with, and holds only while all of that is still there.

    Checking that is much quicker than choosing the context again.
    """

    def __init__(self, change: Change, *, read: bool = True) -> None:
        self._change, self._read = change, read
        self._store = Store(change.repository.state_dir, "reviews")

    def recall(self, key: str, piece: Piece) -> Sequence[Claim] | None:
        entry = self._store.get(key) if self._read else None
        if entry is None or not all(self._still_there(*context) for context in entry["context"]):
            return None
        return [
            Claim.model_construct(**claim | {"line": piece.rows[row].line + claim["line"]})
            for row, claim in entry["claims"]
        ]

    def remember(
        self, key: str, piece: Piece, findings: Sequence[Finding], context: Sequence["Snippet"]
    ) -> None:
        claims = []
        for finding in findings:
            # Lines are kept relative to the nearest row, since the piece may move.
            row = min(range(len(piece.rows)), key=lambda index: abs(piece.rows[index].line - finding.line))
            claims.append((row, vars(claim_of(finding)) | {"line": finding.line - piece.rows[row].line}))
        shown = [
            (
                each.version.path,
                each.version.id,
                [
                    "\n".join(each.version.lines[max(span.start, 1) - 1 : span.stop - 1])
                    for span in each.spans
                ],
            )
            for each in context
        ]
        self._store.put(key, {"claims": claims, "context": shown})

    def _still_there(self, path: str, blob_id: str, passages: list[str]) -> bool:
        version = self._change.version_in(self._change.head, path)
        if version is None or version.id == blob_id:
            return version is not None
        text = "\n".join(version.lines)
        return all(passage in text for passage in passages)
