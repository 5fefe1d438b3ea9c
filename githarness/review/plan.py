"""What a review will look at. Independent of the window, so earlier results are found without any server."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256

from githarness import __version__
from githarness.git.change import FileChange
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.review.listing import heading_of
from githarness.review.scope import Scope
from githarness.review.units import Piece, pieces_of
from githarness.settings import Mode


class Plan:
    def __init__(
        self, files: Sequence[FileChange], scope: Scope, prompt: Callable[[str], str], model: str
    ) -> None:
        self.files, self.scope, self._model = files, scope, model
        self.change = files[0].change
        self.critique_prompt, self.reflection_prompt = prompt("critique"), prompt("reflection")
        self.guidance = Guidance(self.change, scope)

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for file in self.files for piece in pieces_of(file)]

    def mode_for(self, pieces: Sequence[Piece]) -> Mode:
        return self.scope.settings.review.mode or (
            "think" if any(each.whole.is_risky for each in pieces) else "standard"
        )

    def key(self, piece: Piece) -> str:
        """All that decides the answer for a piece, its context aside, and no line number."""
        asked = [
            __version__,
            self._model,
            self.mode_for([piece]),
            self.critique_prompt,
            self.reflection_prompt,
        ]
        guidance = self.guidance.for_paths([piece.file.path], GUIDANCE_TOKENS)
        code = [heading_of(piece.file), *(row.mark + row.text for row in piece.rows)]
        return sha256(
            json.dumps([asked, guidance, vars(self.scope.settings.context), code]).encode()
        ).hexdigest()
