"""The first message of each pass. What varies least comes first, for providers' prefix caches."""

import json
from collections.abc import Sequence
from itertools import islice
from posixpath import basename

from githarness.context.snippets import Snippet, spans_of
from githarness.context.symbols import defined_on, definition_at, definitions_around
from githarness.file_kinds import is_prose
from githarness.llm.budget import estimate_tokens
from githarness.review.anchor import Anchor
from githarness.review.batches import Batch, Chunk
from githarness.review.candidates import Candidate, source_of
from githarness.text import printable, shorten
from githarness.tools.listing import Row, diff_rows, heading_of, plain_rows, render, snippet_text

_OTHER_FILES_NAMED = 15
_ROWS_AROUND_FINDING = (60, 30, 15, 4, 1)
_REFLECTION_TOKENS = 3000  # uncited chunks of the batch are added up to this size
_UNCITED_TOKENS = 1500  # for code that the critique read, and that no finding points to
_WHOLE_DEFINITION_LINES = 70
_LINES_AROUND_PLACE = 12


def critique_request(
    batch: Batch, preamble: Sequence[str], reviewed_paths: Sequence[str], most_files: int
) -> str:
    here = {chunk.file.path for chunk in batch}
    others = list(islice((path for path in reviewed_paths if path not in here), _OTHER_FILES_NAMED))
    elsewhere = f"Also changed, and reviewed separately: {printable(shorten(', '.join(others), 400))}"
    context = _context(related_to(batch, most_files))
    return _join(
        *preamble, "# Change", *(chunk.text for chunk in batch), *context, elsewhere if others else ""
    )


def related_to(batch: Batch, most_files: int) -> list[Snippet]:
    """Each chunk's best context first, without what the batch already shows."""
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
    candidates: Sequence[Candidate],
    batch: Batch,
    preamble: Sequence[str],
    room: int,
    relied_on: Sequence[Snippet],
    most_files: int,
) -> tuple[str, list[Snippet]]:
    """The findings with their part of the change and the code that they rest on, and that code by itself."""
    claims = [_claim(number, candidate) for number, candidate in enumerate(candidates, 1)]
    files = {candidate.target.file for candidate in candidates}
    own = [chunk for chunk in batch if chunk.file in files]
    for reach in _ROWS_AROUND_FINDING:
        listings = _code_around(candidates, own, reach)
        code = [render(heading, rows) for _, heading, rows in listings]
        if (used := estimate_tokens(_join(*code, *claims))) <= room:
            break
    shown = {(path, row.line) for path, _, rows in listings for row in rows if row.mark != "-"}
    places = [anchor for candidate in candidates for anchor in candidate.related]
    cited = {anchor.version.path for anchor in places}
    for chunk in batch:
        # A finding in unchanged code is about what the whole batch did to it.
        is_cited = (
            not own or chunk.file.path in cited or any(basename(chunk.file.path) in claim for claim in claims)
        )
        limit = room if is_cited else 0 if is_prose(chunk.file.path) else min(room, _REFLECTION_TOKENS)
        if chunk not in own and used + (size := estimate_tokens(chunk.text)) <= limit:
            code.append(chunk.text)
            used += size
            shown |= {(chunk.file.path, row.line) for row in chunk.rows if row.mark != "-"}
    sources = {source_of(candidate, batch) for candidate in candidates}
    uncited = [
        *sorted(
            relied_on,
            key=lambda snippet: not any(basename(snippet.version.path) in claim for claim in claims),
        ),
        *related_to([chunk for chunk in batch if chunk.whole in sources], most_files),
    ]
    context = _unseen(list(map(_around, places)) if most_files else [], shown, room - used)
    used += sum(estimate_tokens(snippet_text(snippet)) for snippet in context)
    context += _unseen(uncited, shown, min(room - used, _UNCITED_TOKENS))
    return _join(*preamble, "# Change", *code, *_context(context), "# Findings", *claims), context


def _around(place: Anchor) -> Snippet:
    """The definition that holds a place, or the lines near it if that is long."""
    version, line = place.version, place.span.start
    starts = [line] if defined_on(version.lines, line) else definitions_around(version.lines, line)[:1]
    spans = [definition_at(version, start) for start in starts]
    if not spans or len(spans[0]) > _WHOLE_DEFINITION_LINES or line not in spans[0]:
        spans = [range(start, start + 1) for start in starts]
        spans.append(range(line - _LINES_AROUND_PLACE, line + _LINES_AROUND_PLACE + 1))
    return Snippet(version, tuple(spans), "a finding points here")


def _unseen(snippets: Sequence[Snippet], shown: set[tuple[str, int]], tokens: int) -> list[Snippet]:
    """The lines of these snippets that are not yet `shown`, as far as they fit. They are added to `shown`."""
    kept = []
    for snippet in snippets:
        path, last = snippet.version.path, len(snippet.version.lines)
        lines = {
            line for span in snippet.spans for line in span if 0 < line <= last and (path, line) not in shown
        }
        rest = snippet._replace(spans=spans_of(lines))
        if lines and (size := estimate_tokens(snippet_text(rest))) <= tokens:
            kept.append(rest)
            tokens -= size
            shown.update((path, line) for line in lines)
    return kept


def _context(snippets: Sequence[Snippet]) -> list[str]:
    return ["# Context, not under review", *map(snippet_text, snippets)] if snippets else []


def _code_around(
    candidates: Sequence[Candidate], chunks: Sequence[Chunk], reach: int
) -> list[tuple[str, str, list[Row]]]:
    """The path, heading and rows for each file that has a finding."""
    listings = []
    for path in dict.fromkeys(candidate.target.version.path for candidate in candidates):
        here = [candidate for candidate in candidates if candidate.target.version.path == path]
        target, margin = here[0].target, min(reach, 8)
        spans = [range(each.line - margin, each.line + margin + each.length) for each in here]
        if target.file is None:
            rows = sorted({row for span in spans for row in plain_rows(target.version, span)})
            listings.append((path, f"{path} (unchanged)", rows))
        else:
            shown = [
                range(row.line, row.line + 1)
                for chunk in chunks
                if chunk.file is target.file
                for row in chunk.rows
            ]
            listings.append(
                (path, heading_of(target.file), _near(diff_rows(target.file, spans + shown), here, reach))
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
    if candidate.related:
        fields["related"] = ", ".join(
            f"{other.version.path}:{other.span.start}" for other in candidate.related
        )
    if anchor is None:
        place = "its quote is not in the file"
    else:
        place = f"removed code at line {candidate.line}" if anchor.removed else f"line {candidate.line}"
    heading = f"Finding {number} ({claim.severity}) in {printable(candidate.target.version.path)}, {place}"
    return f"{heading}\n{json.dumps({key: shorten(text, 1500) for key, text in fields.items()}, ensure_ascii=False)}"


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
