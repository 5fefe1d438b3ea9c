"""Adding to each piece the little unchanged code that it takes to judge it."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from githarness.context.select import ContextSelector
from githarness.context.snippets import Snippet
from githarness.file_kinds import is_test_or_example
from githarness.git.change import Edit
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.review.batches import Batch, Chunk, cut, pack
from githarness.review.guidance import GUIDANCE_TOKENS
from githarness.review.plan import Plan
from githarness.review.prompts import critique_request
from githarness.review.replies import ReportedFinding
from githarness.tools.listing import plain_rows, snippet_text

_LARGE_CHANGE_TOKENS = 20_000
_MOST_LOOK_UPS = 4
_LOOK_UP_TOKENS = 3600
_CITED_TOKENS = 2400
_CODE_NAME = re.compile(
    r"\b(?:[A-Z]\w*\.)?(?:[A-Za-z_]\w*(?=\(\))|[a-z]+(?:_[a-z]+)+|[A-Za-z][a-z]+[A-Z]\w+)\b|\b[A-Z]\w+\.[a-z]\w{3,}\b"
)
_DEFINES = r"\b(?:def|func|function|fn|class|struct|type|const|let|var) (?:\([^)]*\) )?"
_FRAMING_TOKENS = 200
_LEAST_ROOM = 350


class BatchContext:
    def __init__(self, plan: Plan, chunks: Sequence[Chunk]) -> None:
        self._plan = plan
        self._engine = ContextSelector(
            plan.change, list(dict.fromkeys(chunk.file for chunk in chunks)), plan.may_send
        )
        # A large change brings much of its own context, and someone waits for a commit.
        self._generosity = 0.25 if sum(chunk.tokens for chunk in chunks) > _LARGE_CHANGE_TOKENS else 1.0
        self._generosity *= 1 if plan.change.stage == "commit" else 2

    def with_context(self, chunk: Chunk, room: int) -> Chunk:
        """`room` is the most that the piece and its context may take."""
        file, edits = chunk.file, _edits_in(chunk)
        share = self._generosity * (0.4 if is_test_or_example(file.path) else 1)
        tokens = min(int(min(250 + chunk.tokens // 3, 900) * share), (room - chunk.tokens) // 2)
        if tokens <= 0:
            return chunk
        around = self._engine.enclosing(file, edits, tokens) if file.new else []
        # Lines added in the file's other pieces are left out, since here they would read as unchanged.
        shown = {row.line for row in chunk.rows if row.mark != "-"} | file.added_lines
        added = {row for span in around for row in plain_rows(file.latest, span) if row.line not in shown}
        rows = sorted([*chunk.rows, *added], key=lambda row: (row.line, row.mark != "-"))
        enclosing = Snippet(file.latest, tuple(around), "encloses the change") if added else None
        briefed = Chunk(file, rows, chunk.whole, enclosing=enclosing)
        related = _within(
            [*self._always_included, *self._engine.related(file, edits, tokens)], room - briefed.tokens
        )
        return Chunk(file, rows, chunk.whole, related, enclosing) if briefed.tokens <= room else chunk

    def look_up(self, names: Sequence[str], near: str, room: int) -> list[Snippet]:
        wanted = list(dict.fromkeys(names))[:_MOST_LOOK_UPS]
        tokens = min(room, _LOOK_UP_TOKENS)
        found = [
            each for name in wanted for each in self._engine.look_up(name[:200], near, tokens // len(wanted))
        ]
        return _within(found, tokens)

    def cited(self, claims: Sequence[ReportedFinding], shown: str, room: int) -> list[Snippet]:
        """The definitions that findings argue from: reflection would have to ask for them."""
        names = (
            name for claim in claims for name in _CODE_NAME.findall(f"{claim.title} {claim.scenario}"[:2000])
        )
        unseen = [
            name
            for name in names
            if not re.search(_DEFINES + re.escape(name.rpartition(".")[2]) + r"\b", shown)
        ]
        return self.look_up(unseen, claims[0].path, min(room, _CITED_TOKENS)) if unseen else []

    @cached_property
    def _always_included(self) -> list[Snippet]:
        return [
            Snippet(each, (range(1, len(each.lines) + 1),), "in context.always_include")
            for each in self._plan.always_included
        ]


def _edits_in(chunk: Chunk) -> list[Edit]:
    """The file's edits, cut down to the lines that this piece holds."""
    old = [row.old_line for row in chunk.rows if row.mark == "-"] or [0]
    new = [row.line for row in chunk.rows if row.mark == "+"] or [0]

    def clipped(lines: range, held: list[int]) -> range:
        return range(max(lines.start, held[0]), min(lines.stop, held[-1] + 1)) or lines[:0]

    edits = (Edit(clipped(edit.old, old), clipped(edit.new, new)) for edit in chunk.file.edits)
    return [edit for edit in edits if edit.old or edit.new]


def _within(snippets: Sequence[Snippet], tokens: int) -> list[Snippet]:
    kept = []
    for snippet in snippets:
        if (size := estimate_tokens(snippet_text(snippet))) <= tokens:
            kept.append(snippet)
            tokens -= size
    return kept


class BatchPlan:
    def __init__(
        self,
        plan: Plan,
        chunks: Sequence[Chunk],
        capacity: int,
        concurrency: int,
        check_time: Callable[[], None],
    ) -> None:
        """`capacity` is the number of tokens that one request may hold."""
        self.plan, self.concurrency = plan, concurrency
        self._paths = [file.path for file in plan.files]
        prompts = max(map(estimate_tokens, (plan.critique_prompt, plan.reflection_prompt)))
        free = min(capacity, plan.scope.settings.context.max_tokens) - prompts - _FRAMING_TOKENS
        self._guidance_tokens = min(GUIDANCE_TOKENS, free // 4)
        guided = plan.guidance.for_paths(self._paths, self._guidance_tokens)
        self.room = free - max(self._guidance_tokens, estimate_tokens(guided)) if guided else free
        if self.room < _LEAST_ROOM:
            raise TooLarge(
                "The model's window leaves no room for code beside the prompt and the team's rules. "
                "Raise the server's context size, `models.context_window` or `context.max_tokens`."
            )
        self.briefing = BatchContext(plan, chunks)
        parts = []
        for chunk in chunks:
            check_time()
            parts += [self.briefing.with_context(part, self.room) for part in cut(chunk, self.room)]
        self.batches = pack(parts, self.room, concurrency, unhurried=plan.change.stage == "pr")

    def guidance_for(self, batch: Batch) -> str:
        return self.plan.guidance.for_paths([chunk.file.path for chunk in batch], self._guidance_tokens)

    def request(self, batch: Batch) -> str:
        return critique_request(
            batch, self.guidance_for(batch), self._paths, self.plan.scope.settings.context.max_files
        )
