"""What a review will look at, and how that is fitted into a model's window."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256

from githarness import __version__
from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.review.listing import heading_of
from githarness.review.requests import critique_request
from githarness.review.scope import Scope
from githarness.review.units import Piece, Unit, pack, pieces_of
from githarness.settings import Mode

_FRAMING_TOKENS = 200
_LEAST_ROOM = 350


class Plan:
    """Independent of the window, so that earlier results can be found without asking any server."""

    def __init__(
        self, files: Sequence[FileChange], scope: Scope, prompt: Callable[[str], str], mode: Mode, model: str
    ) -> None:
        self.files, self.scope, self.mode, self._model = files, scope, mode, model
        self.change = files[0].change
        self.critique_prompt, self.reflection_prompt = prompt("critique"), prompt("reflection")
        self.guidance = Guidance(self.change, scope)

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for file in self.files for piece in pieces_of(file)]

    def key(self, piece: Piece) -> str:
        """All that decides the answer for a piece, and no line number."""
        asked = [__version__, self._model, self.mode, self.critique_prompt, self.reflection_prompt]
        guidance = self.guidance.for_paths([piece.file.path], GUIDANCE_TOKENS)
        code = [heading_of(piece.file), *(row.mark + row.text for row in piece.rows)]
        return sha256(json.dumps([asked, guidance, code]).encode()).hexdigest()


class Packing:
    def __init__(self, plan: Plan, pieces: Sequence[Piece], capacity: int, concurrency: int) -> None:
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
        self.units = pack(pieces, self.room, concurrency)

    def guidance_for(self, unit: Unit) -> str:
        return self.plan.guidance.for_paths([piece.file.path for piece in unit], self._guidance_tokens)

    def request(self, unit: Unit) -> str:
        return critique_request(unit, self.guidance_for(unit), self._paths)
