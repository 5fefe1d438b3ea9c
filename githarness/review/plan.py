"""What a review will look at. Independent of the window, so earlier results are found without any server."""

import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from hashlib import sha256
from itertools import pairwise

from githarness import __version__
from githarness.git.change import FileChange, FileVersion
from githarness.globs import matches
from githarness.prompt_library import load_prompt
from githarness.review.batches import Chunk, chunks_of
from githarness.review.guidance import Guidance
from githarness.review.intent import Intent
from githarness.settings import Mode
from githarness.tools.listing import changed_characters, heading_of
from githarness.tools.visibility import MOST_CHANGED_CHARACTERS, Visibility

_LINES_ABOVE = 500  # in a large file, whose lines are masked as they are read
TOO_MUCH_TEXT = (
    "Its changed lines hold more than 1 MB of text, too much to send to a model. "
    "Split the change, or list the file under `ignore` in the policy."
)


class Plan:
    def __init__(
        self,
        files: Sequence[FileChange],
        visibility: Visibility,
        prompt: Callable[[str], str],
        model: str,
        intent: Intent,
    ) -> None:
        self.files, self.change, self.visibility = files, files[0].change, visibility
        self._model, self._intent = model, intent
        self.mode: Mode = visibility.settings.review.mode or "think"
        self.prompts = {stage: prompt(stage) for stage in ("critique", "reflection")}
        is_overridden = self.prompts["critique"] != load_prompt("critique", lambda _: None)
        self.single_call_prompt = (
            self.prompts["critique"] if is_overridden else prompt("critique_single_call")
        )
        self.guidance = Guidance(self.change, visibility)
        self._blocks, self._chunks_of = cache(_blocks_around), cache(chunks_of)

    @cached_property
    def oversized(self) -> set[FileChange]:
        """The files with so much changed text that they would take the time and money of all the others."""
        most = MOST_CHANGED_CHARACTERS
        large = (
            file for file in self.files if sum(each.size for each in (file.old, file.new) if each) > most
        )
        return {file for file in large if changed_characters(file) > most}

    @cached_property
    def chunks(self) -> list[Chunk]:
        return [chunk for file in self.files for chunk in self.chunks_in(file)]

    def chunks_in(self, file: FileChange) -> list[Chunk]:
        return [] if file in self.oversized else self._chunks_of(file)

    @cached_property
    def always_included(self) -> list[FileVersion]:
        change, patterns = self.change, self.visibility.settings.context.always_include
        versions = change.versions_in(change.head, lambda path: matches(patterns, path)) if patterns else []
        return [each for each in versions if self.visibility.may_send(each.path) and each.is_text]

    @cached_property
    def intent(self) -> Intent:
        return self._intent.completed(self.change, self.visibility)

    def question(self, path: str) -> str:
        """A digest of who is asked about this file, and how."""
        return sha256(ascii((self._asked, self.guidance.sources_for(path))).encode()).hexdigest()[:16]

    @cached_property
    def _asked(self) -> str:
        settings, prompts = self.visibility.settings, [self.prompts, self.single_call_prompt]
        asked = [
            __version__,
            self._model,
            self.mode,
            settings.review.max_rounds,
            prompts,
            vars(settings.context),
        ]
        return sha256(json.dumps(asked).encode()).hexdigest()

    def key(self, chunk: Chunk) -> str:
        """All that decides the answer for a chunk, but for the code that was read and for line numbers.

        The author's words are left out, so that a commit that was reviewed is not paid for again at its push.
        """
        code = [heading_of(chunk.file), *(row.mark + row.text for row in chunk.rows)]
        # The same edit in a twin of the function is another question.
        blocks = self._blocks(chunk.file)
        place = [blocks.get(row.line) for row in chunk.rows if row.mark != " "]
        included = [each.id for each in self.always_included]
        return sha256(
            json.dumps([self.question(chunk.file.path), included, code, place]).encode()
        ).hexdigest()


def _blocks_around(file: FileChange) -> dict[int, str]:
    """For each edited line, a digest of the lines that open the blocks around its edit, told by indentation."""
    edits, found = {edit.new.start: edit for edit in file.edits}, dict[int, str]()
    opened = [(-1, "")]
    lines = file.new.lines if file.new else []
    reach = _LINES_ABOVE if file.latest.is_large else len(lines)
    starts = [0, *edits]
    for number in (
        n for last, start in pairwise(starts) for n in range(max(last, start - reach - 1) + 1, start + 1)
    ):
        line = lines[number - 1] if number <= len(lines) else ""
        if edit := edits.get(number):
            found |= dict.fromkeys(edit.new or [number], opened[-1][1])
        if (code := line.lstrip())[:1].isalpha():
            indent = len(line) - len(code)
            while opened[-1][0] >= indent:
                opened.pop()
            opened.append((indent, sha256(ascii((opened[-1][1], code)).encode()).hexdigest()))
    return found
