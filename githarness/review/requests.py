"""The text of the two requests. What varies least comes first, for providers' prefix caches."""

import json
from collections.abc import Sequence
from itertools import islice

from githarness.llm.budget import estimate_tokens
from githarness.review.candidates import Candidate
from githarness.review.listing import Row, diff_rows, heading_of, plain_rows, render
from githarness.review.units import Unit
from githarness.text import printable, shorten

_OTHER_FILES_NAMED = 15
_LINES_AROUND_FINDING = (30, 12, 4, 1)


def critique_request(unit: Unit, guidance: str, reviewed_paths: Sequence[str]) -> str:
    here = {piece.file.path for piece in unit}
    others = list(islice((path for path in reviewed_paths if path not in here), _OTHER_FILES_NAMED))
    elsewhere = f"Also changed, and reviewed separately: {printable(shorten(', '.join(others), 400))}"
    return _join(guidance, "# Change", *(piece.text for piece in unit), elsewhere if others else "")


def reflection_request(candidates: Sequence[Candidate], guidance: str, room: int) -> str:
    claims = [_claim(number, candidate) for number, candidate in enumerate(candidates, 1)]
    for reach in _LINES_AROUND_FINDING:
        code = _code_around(candidates, reach)
        if estimate_tokens(_join(*code, *claims)) <= room:
            break
    return _join(guidance, "# Change", *code, "# Findings", *claims)


def _code_around(candidates: Sequence[Candidate], reach: int) -> list[str]:
    listings = []
    for path in dict.fromkeys(candidate.target.version.path for candidate in candidates):
        here = [candidate for candidate in candidates if candidate.target.version.path == path]
        target = here[0].target
        spans = [
            range(each.line - reach, each.line + reach + len(each.anchor.span if each.anchor else ""))
            for each in here
        ]
        if target.file is None:
            rows = sorted({row for span in spans for row in plain_rows(target.version, span)})
            listings.append(render(f"{path} (unchanged)", rows))
        else:
            listings.append(
                render(heading_of(target.file), _near(diff_rows(target.file, spans), here, reach))
            )
    return listings


def _near(rows: list[Row], candidates: Sequence[Candidate], reach: int) -> list[Row]:
    """The rows around each finding, and with the widest reach the file's other edits too, if they are few."""
    if reach == _LINES_AROUND_FINDING[0] and sum(row.mark != " " for row in rows) <= 2 * reach:
        return rows
    wanted: set[int] = set()
    for candidate in candidates:
        anchor = candidate.anchor
        removed = anchor.span.start if anchor and anchor.removed else 0
        centre = min(
            range(len(rows)),
            key=lambda index: (rows[index].old_line != removed, abs(rows[index].line - candidate.line)),
        )
        wanted.update(range(centre - reach, centre + reach + (len(anchor.span) if anchor else 1)))
    return [row for index, row in enumerate(rows) if index in wanted]


def _claim(number: int, candidate: Candidate) -> str:
    claim, anchor = candidate.claim, candidate.anchor
    fields = claim.model_dump(include={"quote", "title", "scenario", "suggestion"}, exclude_none=True)
    if anchor is None:
        place = "its quote is not in the file"
    else:
        place = f"removed code at line {candidate.line}" if anchor.removed else f"line {candidate.line}"
    heading = f"Finding {number} ({claim.severity}) in {printable(candidate.target.version.path)}, {place}"
    return f"{heading}\n{json.dumps({key: shorten(text, 1500) for key, text in fields.items()}, ensure_ascii=False)}"


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
