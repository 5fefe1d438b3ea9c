"""Fitting pieces, their context and the team's guidance into a model's window."""

from collections.abc import Callable, Sequence

from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.review.briefing import Briefing
from githarness.review.guidance import GUIDANCE_TOKENS
from githarness.review.plan import Plan
from githarness.review.requests import critique_request
from githarness.review.units import Piece, Unit, cut, pack

_FRAMING_TOKENS = 200
_LEAST_ROOM = 350


class Packing:
    def __init__(
        self,
        plan: Plan,
        pieces: Sequence[Piece],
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
        self.briefing = Briefing(plan, pieces)
        parts = []
        for piece in pieces:
            check_time()
            parts += [self.briefing.with_context(part, self.room) for part in cut(piece, self.room)]
        self.units = pack(parts, self.room, concurrency, unhurried=plan.change.stage == "pr")

    def guidance_for(self, unit: Unit) -> str:
        return self.plan.guidance.for_paths([piece.file.path for piece in unit], self._guidance_tokens)

    def request(self, unit: Unit) -> str:
        return critique_request(
            unit, self.guidance_for(unit), self._paths, self.plan.scope.settings.context.max_files
        )
