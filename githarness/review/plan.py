"""What a review will look at. Independent of the window, so earlier results are found without any server."""

import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from hashlib import sha256

from githarness import __version__
from githarness.git.change import FileChange, FileVersion
from githarness.globs import matches
from githarness.review.batches import Chunk, chunks_of
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.settings import Mode
from githarness.tools.listing import changed_characters, heading_of
from githarness.tools.visibility import MOST_CHANGED_CHARACTERS, Visibility

TOO_MUCH_TEXT = (
    "Its changed lines hold more than 1 MB of text, too much to send to a model. "
    "Split the change, or list the file under `ignore` in the policy."
)


class Plan:
    def __init__(
        self, files: Sequence[FileChange], scope: Visibility, prompt: Callable[[str], str], model: str
    ) -> None:
        self.files, self.change, self._model = files, files[0].change, model
        self.scope = scope
        self.may_send = self.scope.may_send
        self.critique_prompt, self.reflection_prompt = prompt("critique"), prompt("reflection")
        self.guidance = Guidance(self.change, self.scope)
        self._blocks = cache(_blocks_around)

    @cached_property
    def oversized(self) -> set[FileChange]:
        """Each would take hundreds of requests, and the time and money of the other files."""
        most = MOST_CHANGED_CHARACTERS
        large = (
            file for file in self.files if sum(each.size for each in (file.old, file.new) if each) > most
        )
        return {file for file in large if changed_characters(file) > most}

    @cached_property
    def chunks(self) -> list[Chunk]:
        return [chunk for file in self.files if file not in self.oversized for chunk in chunks_of(file)]

    @cached_property
    def always_included(self) -> list[FileVersion]:
        change, patterns = self.change, self.scope.settings.context.always_include
        versions = change.versions_in(change.head, lambda path: matches(patterns, path)) if patterns else []
        return [each for each in versions if self.may_send(each.path) and each.is_text]

    def mode_for(self, chunks: Sequence[Chunk]) -> Mode:
        return self.scope.settings.review.mode or (
            "think" if any(each.whole.is_risky for each in chunks) else "standard"
        )

    def key(self, chunk: Chunk) -> str:
        """All that decides the answer for a piece, its context aside, and no line number."""
        asked = [
            __version__,
            self._model,
            self.mode_for([chunk]),
            self.critique_prompt,
            self.reflection_prompt,
        ]
        guidance = self.guidance.for_paths([chunk.file.path], GUIDANCE_TOKENS)
        code = [heading_of(chunk.file), *(row.mark + row.text for row in chunk.rows)]
        # The same edit in a twin of the function is another question.
        blocks = self._blocks(chunk.file)
        place = [blocks.get(row.line) for row in chunk.rows if row.mark != " "]
        context = [vars(self.scope.settings.context), [each.id for each in self.always_included]]
        return sha256(json.dumps([asked, guidance, context, code, place]).encode()).hexdigest()


def _blocks_around(file: FileChange) -> dict[int, str]:
    """For each edited line, a digest of the lines that open the blocks around its edit, told by indentation."""
    edits, found = {edit.new.start: edit for edit in file.edits}, dict[int, str]()
    opened = [(-1, "")]
    for number, line in enumerate([*(file.new.lines if file.new else ()), ""], 1):
        if edit := edits.get(number):
            found |= dict.fromkeys(edit.new or [number], opened[-1][1])
        if (code := line.lstrip())[:1].isalpha():
            indent = len(line) - len(code)
            while opened[-1][0] >= indent:
                opened.pop()
            opened.append((indent, sha256(ascii((opened[-1][1], code)).encode()).hexdigest()))
    return found
