"""Everything that a review will send, worked out before anything is."""

from collections.abc import Callable, Sequence

from githarness.git.change import FileChange
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.review.requests import critique_request
from githarness.review.scope import Scope
from githarness.review.units import Unit, pack, pieces_of
from githarness.settings import Mode

_FRAMING_TOKENS = 200
_LEAST_ROOM = 350


class Plan:
    def __init__(
        self,
        files: Sequence[FileChange],
        scope: Scope,
        prompt: Callable[[str], str],
        *,
        mode: Mode,
        capacity: int,
        concurrency: int,
    ) -> None:
        """`capacity` is the number of tokens that one request may hold."""
        self.files, self.scope, self.mode, self.concurrency = files, scope, mode, concurrency
        self.critique_prompt, self.reflection_prompt = prompt("critique"), prompt("reflection")
        prompts = max(map(estimate_tokens, (self.critique_prompt, self.reflection_prompt)))
        free = min(capacity, scope.settings.context.max_tokens) - prompts - _FRAMING_TOKENS
        self._paths = [file.path for file in files]
        self._guidance = Guidance(files[0].change, scope, min(GUIDANCE_TOKENS, free // 4))
        self.room = free - (max(free // 4, 0) if self._guidance.for_paths(self._paths) else 0)
        if self.room < _LEAST_ROOM:
            raise TooLarge(
                "The model's window leaves no room for code beside the prompt. "
                "Raise the server's context size, `models.context_window` or `context.max_tokens`."
            )
        self.units = pack(
            [piece for file in files for piece in pieces_of(file, self.room)], self.room, concurrency
        )

    def guidance_for(self, unit: Unit) -> str:
        return self._guidance.for_paths([piece.file.path for piece in unit])

    def request(self, unit: Unit) -> str:
        return critique_request(unit, self.guidance_for(unit), self._paths)
