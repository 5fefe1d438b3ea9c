"""One pass of the reviewer: a bounded tool loop over the reviewed tree, which ends in a structured reply."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from pydantic import BaseModel

from githarness.git.change import Change, FileVersion
from githarness.llm.backend import Message, text_of
from githarness.llm.budget import Budget, estimate_tokens
from githarness.llm.client import Client, opening_messages, tokens_in
from githarness.llm.errors import TooLarge
from githarness.llm.replies import parse_reply
from githarness.llm.tool_loop import ToolLoop, ToolResult
from githarness.settings import Mode
from githarness.text import shorten
from githarness.tools.read_tools import READ_TOOLS
from githarness.tools.reader import RepoReader
from githarness.tools.toolbox import Toolbox
from githarness.tools.tree_text import TreeText
from githarness.tools.visibility import Visibility

_MOST_FILES_PRELOADED = 20_000
_CALLS_PER_ROUND = 16
_LEAST_ROUND_TOKENS = 600
_CLOSING_TOKENS = 250  # for the notes and the repair that may follow the last result
LAST_ROUND = "No more tool calls. Give your answer now, from what you have seen."

Reply = TypeVar("Reply", bound=BaseModel)


class ReviewedTree:
    """The head of a change, listed once for all the passes of a review."""

    def __init__(self, change: Change, visibility: Visibility, budget: Budget) -> None:
        self.change, self.visibility, self.budget = change, visibility, budget

    def preload(self) -> None:
        """Read the tree while the first request is under way, unless that would cost more than it saves."""
        if len(self.files) <= _MOST_FILES_PRELOADED:
            self.text.load()

    @cached_property
    def text(self) -> TreeText:
        return TreeText(self.change.repository, list(self.files.values()))

    @cached_property
    def files(self) -> dict[str, FileVersion]:
        listed = {
            version.path: version for version in self.change.versions_in(self.change.head, lambda _: True)
        }
        return listed | {file.path: file.new for file in self.change.files if file.new}


class ReviewReader(RepoReader):
    def __init__(self, tree: ReviewedTree) -> None:
        self._tree = tree

    @property
    def change(self) -> Change:
        return self._tree.change

    @property
    def files(self) -> Mapping[str, FileVersion]:
        return self._tree.files

    @property
    def text(self) -> TreeText:
        return self._tree.text

    @property
    def seconds_left(self) -> float:
        return self._tree.budget.seconds_left

    def why_unreadable(self, path: str) -> str | None:
        withheld = self._tree.visibility.why_not_sent(path)
        return withheld[1] if withheld else None


class _BoundedToolbox(Toolbox[ReviewReader]):
    """Keeps the results of one round within what the window still holds."""

    tokens_left = 0
    calls_left = 0

    def call(self, name: str, arguments: str) -> ToolResult:
        self.calls_left -= 1
        if self.calls_left < 0 or self.tokens_left < _LEAST_ROUND_TOKENS // 4:
            return ToolResult("Not run: this round has no room for more.", False)
        text, failed = super().call(name, arguments)
        if (size := estimate_tokens(text)) > self.tokens_left:
            text = (
                text[: len(text) * (self.tokens_left - 20) // size].rpartition("\n")[0]
                + "\nThe rest does not fit."
            )
        self.tokens_left -= estimate_tokens(text)
        return ToolResult(text, failed)


@dataclass(frozen=True)
class LoopLimits:
    rounds: int
    tokens: int  # that one request may hold
    seconds_kept: float = 0  # for the passes that follow
    calls_kept: int = 2  # how many more calls of this size the budget must cover after each round


class Exploration(ToolLoop):
    """The loop alone. It leaves the model's last words in `_draft`, if the model ended it."""

    def __init__(
        self,
        stage: str,
        messages: list[Message],
        client: Client,
        tree: ReviewedTree,
        mode: Mode,
        limits: LoopLimits,
    ) -> None:
        self.reader = ReviewReader(tree)
        self._toolbox = _BoundedToolbox(self.reader, READ_TOOLS)
        super().__init__(messages, self._toolbox, tree.budget)
        self._stage, self._client, self._mode, self._limits = stage, client, mode, limits
        self._draft: str | None = None
        self._slowest_call = 0.0
        self.was_cut_short = False  # by the deadline or the budget, so that another run might see more

    def explore(self) -> None:
        try:
            self.run(self._limits.rounds)
        except TooLarge:
            if not self._shorten_results():
                raise

    def ask(self, rounds_left: int) -> Message | None:
        if len(self.messages) > 2 and not self._has_time_and_money():
            self.was_cut_short = True
            return None
        if not self._start_round():
            return None
        started = self.budget.clock.now()
        message = self._client.complete(self._stage, self.messages, self._mode, self.tools.offered)
        self._slowest_call = max(self._slowest_call, self.budget.clock.now() - started)
        if not message.get("tool_calls"):
            self._draft = text_of(message)
            return None
        self._toolbox.tokens_left -= tokens_in([message]) + 15 * len(message["tool_calls"])
        return message

    def _start_round(self) -> bool:
        """Give the toolbox what is left of the window, and say whether that is worth a round."""
        left = self._limits.tokens - tokens_in(self.messages, self.tools.offered) - _CLOSING_TOKENS
        self._toolbox.tokens_left, self._toolbox.calls_left = left, _CALLS_PER_ROUND
        return left >= _LEAST_ROUND_TOKENS

    def _has_time_and_money(self) -> bool:
        """Whether another round still leaves enough for the answer, which often takes longest, and what follows."""
        limits = self._limits
        has_time = self.budget.seconds_left > limits.seconds_kept + 3 * self._slowest_call
        return has_time and self._client.can_afford(tokens_in(self.messages), 1 + limits.calls_kept)

    def _shorten_results(self) -> bool:
        """Make room when the endpoint's window proves smaller than it said. False if there are no results."""
        results = [message for message in self.messages if message["role"] == "tool"]
        for message in results:
            message["content"] = shorten(message["content"], max(200, len(message["content"]) // 3))
        return bool(results)


class Investigation(Exploration, Generic[Reply]):
    def __init__(
        self,
        stage: str,
        prompt: str,
        request: str,
        reply: type[Reply],
        client: Client,
        tree: ReviewedTree,
        mode: Mode,
        limits: LoopLimits,
    ) -> None:
        super().__init__(stage, opening_messages(prompt, request), client, tree, mode, limits)
        self._reply: type[Reply] = reply
        self.first_answer: Reply | None = None  # it stands if a call after it fails

    def answer(self, check: Callable[[Reply], None] | None = None) -> Reply:
        """Let the model explore, and ask for its answer if it has given none when the loop ends."""
        self.explore()
        answer = self._conclude(check)
        asked = getattr(answer, "need", None) or ()
        # A schema makes weak models fill `need`, often with a sentence.
        need = [name for name in asked if " " not in name or name in self.reader.files]
        if need and self._limits.rounds and self._start_round():
            self.first_answer, self._draft = answer, None
            self.messages.append({"role": "assistant", "content": answer.model_dump_json(exclude_none=True)})
            self.messages.append({"role": "user", "content": self._look_up(need)})
            answer = self._conclude(check)
        return answer

    def ask(self, rounds_left: int) -> Message | None:
        if message := super().ask(rounds_left):
            with suppress(ValueError):
                self.first_answer = parse_reply(text_of(message), self._reply)
        return message

    def _conclude(self, check: Callable[[Reply], None] | None) -> Reply:
        if len(self.messages) > 2 and self._draft is None:
            self.add_note(LAST_ROUND)
        # Some providers refuse a history of tool calls unless the tools are declared.
        tools = self.tools.offered if any(message["role"] == "tool" for message in self.messages) else ()
        return self._client.conclude(
            self._stage,
            self.messages,
            self._reply,
            mode=self._mode,
            check=check,
            tools=tools,
            draft=self._draft,
        )

    def _look_up(self, names: Sequence[str]) -> str:
        """Serve a reply's `need`, with which a team's own prompt may ask for code."""
        results: list[ToolResult] = [
            self._toolbox.call("read_file", json.dumps({"path": name}))
            if "/" in name or name in self.reader.files
            else self._toolbox.call("find_symbol", json.dumps({"name": name}))
            for name in dict.fromkeys(names)
        ]
        return "\n\n".join(["# What you asked for", *(result.text for result in results)])
