"""Fitting a change, the code around it and the team's guidance into requests for one model's window."""

from collections.abc import Callable, Sequence
from functools import cached_property

from githarness.context.select import ContextSelector
from githarness.context.snippets import Snippet, spans_of
from githarness.context.symbols import definition_at, definitions_around
from githarness.file_kinds import is_prose, is_test_or_example
from githarness.git.change import Edit
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.review.batches import Batch, Chunk, cut, group
from githarness.review.candidates import Candidate
from githarness.review.guidance import GUIDANCE_TOKENS
from githarness.review.plan import Plan
from githarness.review.precedents import Precedent, precedents_for
from githarness.review.prompts import critique_request, reflection_request
from githarness.settings import Mode
from githarness.tools.listing import Row, plain_rows, snippet_text, snippets_within

# Tokens are counted by `estimate_tokens`, which errs high by about a quarter.
_BATCH_TOKENS = 38_000
_CONTEXT_TOKENS = 9000  # for one batch
_ENCLOSING_TOKENS = 2400  # for one chunk, as is the next
_RELATED_TOKENS = 700
_NEARBY_LINES = 12  # shown around an edit whose function is too long
_INTENT_TOKENS = 1200
_PRECEDENT_TOKENS = 800
_SMALL_WINDOW = 5000
_FRAMING_TOKENS = 200
_LEAST_ROOM = 350
LEAST_CODE_TOKENS = _FRAMING_TOKENS + _LEAST_ROOM  # for the smallest part of a change, with its headings


class BatchPlan:
    def __init__(
        self,
        plan: Plan,
        chunks: Sequence[Chunk],
        capacity_in: Callable[[Mode], int],
        concurrency: int,
        check_time: Callable[[], None],
        precedents: Sequence[Precedent] = (),
    ) -> None:
        """`capacity_in` gives the number of tokens that one request may hold in a mode."""
        settings = plan.visibility.settings
        self.plan, self.concurrency, self.mode = plan, concurrency, plan.mode
        self._precedents = precedents
        self.prompts, self.rounds = (
            dict(plan.prompts),
            settings.review.max_rounds * bool(settings.context.max_files),
        )
        # A small window has no room for thinking, the method's prompt or tools' results.
        if min(capacity_in(plan.mode), settings.context.max_tokens) < _SMALL_WINDOW:
            self.mode, self.rounds = settings.review.mode or "standard", 0
        if not self.rounds:
            self.prompts["critique"] = plan.single_call_prompt
        self.capacity = min(capacity_in(self.mode), settings.context.max_tokens)
        self._free = self.capacity - max(map(estimate_tokens, self.prompts.values())) - _FRAMING_TOKENS
        first_message = self._free * 3 // 5 if self.rounds else self._free
        self._paths = [file.path for file in plan.files]
        self._guidance_tokens = min(GUIDANCE_TOKENS, first_message // 4)
        guided = plan.guidance.for_paths(self._paths, self._guidance_tokens)
        self._intent = plan.intent.text(min(_INTENT_TOKENS, first_message // 8))
        self._room = first_message - estimate_tokens(self._intent)
        self._room -= max(self._guidance_tokens, estimate_tokens(guided)) if guided else 0
        if self._room < _LEAST_ROOM:
            raise TooLarge(
                "The model's window leaves no room for code beside the prompt and the team's rules. "
                "Raise the server's context size, `models.context_window` or `context.max_tokens`."
            )
        files = list(dict.fromkeys(chunk.file for chunk in chunks))
        self._selector = ContextSelector(plan.change, files, plan.visibility.may_send)
        limit = min(_BATCH_TOKENS, self._room * 4 // 5)
        parts = [part for chunk in chunks for part in cut(chunk, limit)]
        self.batches = [self._with_context(batch, check_time) for batch in group(parts, limit)]

    def request(self, batch: Batch) -> str:
        most_files = self.plan.visibility.settings.context.max_files
        return critique_request(batch, self._preamble(batch), self._paths, most_files)

    def reflection_request(
        self, candidates: Sequence[Candidate], batch: Batch, relied_on: Sequence[Snippet]
    ) -> tuple[str, list[Snippet]]:
        most_files = self.plan.visibility.settings.context.max_files
        tokens = min(_PRECEDENT_TOKENS, self._room // 6)
        precedents = precedents_for(candidates, self._precedents, self.plan.visibility, tokens)
        preamble, room = [*self._preamble(batch), precedents], self._room - estimate_tokens(precedents)
        return reflection_request(candidates, batch, preamble, room, relied_on, most_files)

    def holds(self, request: str) -> bool:
        return estimate_tokens(request) <= self._free

    def _preamble(self, batch: Batch) -> list[str]:
        paths = [chunk.file.path for chunk in batch]
        return [self.plan.guidance.for_paths(paths, self._guidance_tokens), self._intent]

    def _with_context(self, batch: Batch, check_time: Callable[[], None]) -> Batch:
        """Each chunk with the unchanged code that it takes to judge it. What one does not use is left to the next."""
        room = self._room - sum(chunk.tokens for chunk in batch)
        included = snippets_within(self._always_included, room)
        room -= sum(estimate_tokens(snippet_text(snippet)) for snippet in included)
        allowance, weights, done = min(room, _CONTEXT_TOKENS), list(map(_weight, batch)), []
        for index, chunk in enumerate(batch):
            check_time()
            share = int(max(0, allowance) * weights[index] / (sum(weights[index:]) or 1))
            file, edits, weight = chunk.file, _edits_in(chunk), weights[index]
            wider = self._with_enclosing(chunk, edits, min(int(_ENCLOSING_TOKENS * weight), share * 4 // 5))
            wider = wider if wider.tokens - chunk.tokens <= room else chunk
            used = wider.tokens - chunk.tokens
            related = self._selector.related(
                file, edits, max(0, min(int(_RELATED_TOKENS * weight), share - used))
            )
            related = snippets_within(related, room - used)
            used += sum(estimate_tokens(snippet_text(snippet)) for snippet in related)
            done.append(Chunk(file, wider.rows, chunk.whole, [*included, *related], wider.enclosing))
            room, allowance = room - used, allowance - used
        return done

    def _with_enclosing(self, chunk: Chunk, edits: Sequence[Edit], tokens: int) -> Chunk:
        """The chunk within its whole functions, or as much around each edit as `tokens` allows."""
        if not (version := chunk.file.new) or not chunk.file.old or tokens <= 0:
            return chunk
        # Lines added in the file's other chunks are left out, since here they would read as unchanged.
        shown = {row.line for row in chunk.rows if row.mark != "-"} | chunk.file.added_lines
        headers, wholes, nearby = [], [], []
        for edit in edits:
            around = definitions_around(version.lines, max(1, min(edit.new.start, len(version.lines))))
            headers += [range(line, line + 1) for line in around]
            wholes += around[:1]
            nearby += [range(edit.new.start - _NEARBY_LINES, edit.new.stop + _NEARBY_LINES)] if around else []
        definitions = sorted((definition_at(version, line) for line in dict.fromkeys(wholes)), key=len)
        added: list[Row] = []
        for span in [*headers, *definitions, *nearby]:
            rows = [row for row in plain_rows(version, span[:1000]) if row.line not in shown]
            if (size := sum(estimate_tokens(row.text) + 2 for row in rows)) <= tokens:
                added, tokens = added + rows, tokens - size
                shown |= {row.line for row in rows}
        rows = sorted([*chunk.rows, *added], key=lambda row: (row.line, row.mark != "-"))
        enclosing = Snippet(version, spans_of(row.line for row in added), "encloses the change")
        return Chunk(chunk.file, rows, chunk.whole, enclosing=enclosing if added else None)

    @cached_property
    def _always_included(self) -> list[Snippet]:
        return [
            Snippet(version, (range(1, len(version.lines) + 1),), "in context.always_include")
            for version in self.plan.always_included
        ]


def _weight(chunk: Chunk) -> float:
    """How much context a chunk deserves."""
    return 0 if is_prose(chunk.file.path) else 0.25 if is_test_or_example(chunk.file.path) else 1


def _edits_in(chunk: Chunk) -> list[Edit]:
    """The file's edits, cut down to the lines that this chunk holds."""
    old = [row.old_line for row in chunk.rows if row.mark == "-"] or [0]
    new = [row.line for row in chunk.rows if row.mark == "+"] or [0]

    def clipped(lines: range, held: list[int]) -> range:
        return range(max(lines.start, held[0]), min(lines.stop, held[-1] + 1)) or lines[:0]

    edits = (Edit(clipped(edit.old, old), clipped(edit.new, new)) for edit in chunk.file.edits)
    return [edit for edit in edits if edit.old or edit.new]
