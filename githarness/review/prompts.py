"""The text of the two requests. What varies least comes first, for providers' prefix caches."""

import json
from collections.abc import Sequence
from itertools import islice
from posixpath import basename

from githarness.context.snippets import Snippet
from githarness.file_kinds import is_prose
from githarness.llm.budget import estimate_tokens
from githarness.review.batches import Batch, Chunk
from githarness.review.candidates import Candidate, source_of
from githarness.text import printable, shorten
from githarness.tools.listing import Row, diff_rows, heading_of, plain_rows, render, snippet_text

_OTHER_FILES_NAMED = 15
_ROWS_AROUND_FINDING = (30, 15, 4, 1)
_REFLECTION_TOKENS = 2200  # other pieces of the unit are added up to this size


def critique_request(batch: Batch, guidance: str, reviewed_paths: Sequence[str], most_files: int) -> str:
    here = {chunk.file.path for chunk in batch}
    others = list(islice((path for path in reviewed_paths if path not in here), _OTHER_FILES_NAMED))
    elsewhere = f"Also changed, and reviewed separately: {printable(shorten(', '.join(others), 400))}"
    context = _context(related_to(batch, most_files))
    return _join(
        guidance, "# Change", *(chunk.text for chunk in batch), *context, elsewhere if others else ""
    )


def related_to(batch: Batch, most_files: int) -> list[Snippet]:
    """Each piece's best context first, without what the unit already shows."""
    shown = {(chunk.file.path, row.line) for chunk in batch for row in chunk.rows if row.mark != "-"}
    ranked = sorted(
        ((rank, each) for chunk in batch for rank, each in enumerate(chunk.related)), key=lambda pair: pair[0]
    )
    kept: list[Snippet] = []
    paths: set[str] = set()
    for _, snippet in ranked:
        path = snippet.version.path
        lines = {(path, line) for span in snippet.spans for line in span}
        if not lines <= shown and len(paths | {path}) <= most_files:
            kept.append(snippet)
            paths.add(path)
            shown |= lines
    return kept


def reflection_request(
    candidates: Sequence[Candidate], batch: Batch, guidance: str, room: int, most_files: int
) -> str:
    """The critique's view of each finding's file, and as much of the rest of it as bears on them."""
    claims = [_claim(number, candidate) for number, candidate in enumerate(candidates, 1)]
    files = {candidate.target.file for candidate in candidates}
    own = [chunk for chunk in batch if chunk.file in files]
    # A finding in unchanged code is about what the unit did to it.
    others = [chunk for chunk in batch if chunk not in own and (not own or not is_prose(chunk.file.path))]
    for reach in _ROWS_AROUND_FINDING:
        code = _code_around(candidates, own, reach)
        if (used := estimate_tokens(_join(*code, *claims))) <= room:
            break
    context = []
    sources = {source_of(candidate, batch) for candidate in candidates}
    for snippet in related_to([chunk for chunk in batch if chunk.whole in sources], most_files):
        if used + (size := estimate_tokens(snippet_text(snippet))) <= room:
            context.append(snippet)
            used += size
    for chunk in others:
        is_cited = not own or any(basename(chunk.file.path) in claim for claim in claims)
        if used + (size := estimate_tokens(chunk.text)) <= (
            room if is_cited else min(room, _REFLECTION_TOKENS)
        ):
            code.append(chunk.text)
            used += size
    return _join(guidance, "# Change", *code, *_context(context), "# Findings", *claims)


def with_look_ups(request: str, snippets: Sequence[Snippet]) -> str:
    return _join(
        request, "# What you asked for", *map(snippet_text, snippets), "Nothing more can be looked up."
    )


def with_cited(request: str, snippets: Sequence[Snippet]) -> str:
    return (
        _join(request, "# Code that the findings mention", *map(snippet_text, snippets))
        if snippets
        else request
    )


def _context(snippets: Sequence[Snippet]) -> list[str]:
    return ["# Context, not under review", *map(snippet_text, snippets)] if snippets else []


def _code_around(candidates: Sequence[Candidate], chunks: Sequence[Chunk], reach: int) -> list[str]:
    listings = []
    for path in dict.fromkeys(candidate.target.version.path for candidate in candidates):
        here = [candidate for candidate in candidates if candidate.target.version.path == path]
        target, margin = here[0].target, min(reach, 8)
        spans = [range(each.line - margin, each.line + margin + each.length) for each in here]
        if target.file is None:
            rows = sorted({row for span in spans for row in plain_rows(target.version, span)})
            listings.append(render(f"{path} (unchanged)", rows))
        else:
            shown = [
                range(row.line, row.line + 1)
                for chunk in chunks
                if chunk.file is target.file
                for row in chunk.rows
            ]
            listings.append(
                render(heading_of(target.file), _near(diff_rows(target.file, spans + shown), here, reach))
            )
    return listings


def _near(rows: list[Row], candidates: Sequence[Candidate], reach: int) -> list[Row]:
    if len(rows) <= 3 * reach:
        return rows
    wanted: set[int] = set()
    for candidate in candidates:
        anchor = candidate.anchor
        removed = anchor.span.start if anchor and anchor.removed else 0
        centre = min(
            range(len(rows)),
            key=lambda index: (rows[index].old_line != removed, abs(rows[index].line - candidate.line)),
        )
        wanted.update(range(centre - reach, centre + reach + candidate.length))
    return [row for index, row in enumerate(rows) if index in wanted]


def _claim(number: int, candidate: Candidate) -> str:
    claim, anchor = candidate.claim, candidate.anchor
    fields = {
        key: text for key in ("quote", "title", "scenario", "suggestion") if (text := getattr(claim, key))
    }
    if anchor is None:
        place = "its quote is not in the file"
    else:
        place = f"removed code at line {candidate.line}" if anchor.removed else f"line {candidate.line}"
    heading = f"Finding {number} ({claim.severity}) in {printable(candidate.target.version.path)}, {place}"
    return f"{heading}\n{json.dumps({key: shorten(text, 1500) for key, text in fields.items()}, ensure_ascii=False)}"


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
