"""Which file, and which piece, a claim is about."""

import re
from posixpath import normpath

from githarness.review.anchor import QuotedFile
from githarness.review.batches import Batch, Chunk
from githarness.review.candidates import Candidate
from githarness.review.plan import Plan
from githarness.review.replies import ReportedFinding
from githarness.text import printable


def place(claim: ReportedFinding, unit: Batch, plan: Plan) -> Candidate | None:
    """None if it names no file that the model may see."""
    target = _target(claim.path, unit, plan)
    return Candidate(claim, target, target.locate(claim.quote, claim.line)) if target else None


def source_of(candidate: Candidate, unit: Batch) -> Chunk:
    """The piece whose review gave rise to a candidate."""

    def distance(piece: Chunk) -> tuple[bool, bool, int]:
        lines = (piece.rows[0].line - candidate.line, candidate.line - piece.rows[-1].line, 0)
        shows_file = any(each.version.path == candidate.target.version.path for each in piece.related)
        return piece.file is not candidate.target.file, not (candidate.target.file or shows_file), max(lines)

    return min(unit, key=distance).whole


def _target(named: str, unit: Batch, plan: Plan) -> QuotedFile | None:
    change = plan.change
    cleaned = normpath(named.strip().replace("\\", "/")).lstrip("/")
    for path in (named, cleaned, cleaned.removeprefix("a/").removeprefix("b/")):
        if pieces := [piece for piece in unit if path in piece.file.paths]:
            shown = {row.line for piece in pieces for row in piece.rows}
            return QuotedFile(pieces[0].file.latest, pieces[0].file, shown)
        if file := change.by_path.get(path):
            return QuotedFile(file.latest, file) if file in plan.files else None
        if version := change.version_in(change.head, path):
            shown = {
                line
                for piece in unit
                for each in piece.related
                if each.version.path == path
                for span in each.spans
                for line in span
            }
            return QuotedFile(version, None, shown) if plan.scope.may_send(path) and version.is_text else None
    namesakes = {piece.file.path for piece in unit if _means(cleaned, piece.file.path)}
    return _target(namesakes.pop(), unit, plan) if len(namesakes) == 1 else None


def _means(named: str, path: str) -> bool:
    """Models shorten a path, or add a heading's remark, a line number, quotes or a made-up root."""
    named, path = named.casefold(), printable(path).replace("\\", "/").casefold()
    return path.endswith(f"/{named}") or bool(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w./-])", named))
