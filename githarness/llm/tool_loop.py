"""The tool loop that the reviewer and the agents share: the model asks, and the harness carries it out."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from githarness.llm.backend import Message, ToolSchema, text_of
from githarness.llm.budget import Budget
from githarness.report.model import Reason
from githarness.text import shorten

_MOST_REPEATS = 3


class ToolResult(NamedTuple):
    text: str
    failed: bool


class Stop(NamedTuple):
    reason: Reason | None  # None if the model answered
    text: str


class Tools(Protocol):
    @property
    def offered(self) -> Sequence[ToolSchema]: ...

    def call(self, name: str, arguments: str) -> ToolResult: ...


class ToolLoop(ABC):
    def __init__(self, messages: list[Message], tools: Tools, budget: Budget) -> None:
        self.messages, self.tools, self.budget = messages, tools, budget

    @abstractmethod
    def ask(self, rounds_left: int) -> Message | None:
        """The model's next message, or None to end the loop early."""

    def tree(self) -> str:
        """What the tools now work on. The same call on another tree is no repeat."""
        return ""

    def run(self, rounds: int) -> Stop:
        """Go on until the model answers, gets stuck or has used its rounds. A `ModelError` passes through."""
        repeats: Counter[tuple[str, str, str]] = Counter()
        failures: Counter[str] = Counter()
        silences = 0
        for left in reversed(range(rounds)):
            if (message := self.ask(left)) is None:
                break
            if message.get("tool_calls"):
                if stop := self._call_tools(message, repeats, failures):
                    return stop
            elif text_of(message).strip():
                self.messages.append(message)
                return Stop(None, text_of(message))
            else:
                # The empty message is not kept, because providers refuse a history that holds one.
                self.add_note("Your reply was empty. Call a tool, or report.")
                silences += 1
                if silences >= _MOST_REPEATS:
                    return Stop("model-failed", "The model gave three empty replies.")
        self.budget.check_time()
        return Stop("max-steps", "")

    def add_note(self, note: str) -> None:
        self.messages[-1]["content"] += f"\n\n[{note}]"

    def _call_tools(
        self, message: Message, repeats: Counter[tuple[str, str, str]], failures: Counter[str]
    ) -> Stop | None:
        self.messages.append(message)
        stop, results = None, dict[str, list[ToolResult]]()
        for call in message["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            # Every call gets a result, or the history could not be sent again.
            result = ToolResult("Not run.", False)
            if not stop and self.budget.seconds_left:
                result = self.tools.call(name, arguments)
                results.setdefault(name, []).append(result)
                repeats[name, arguments, self.tree()] += 1
                if repeats[name, arguments, self.tree()] >= _MOST_REPEATS:
                    stop = Stop("repeated-call", f"It made the same {shorten(name, 60)} call three times.")
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result.text})
        # Failures are counted by the round, since the model has not yet seen the errors of calls made together.
        for name, of_tool in results.items():
            failures[name] = failures[name] + 1 if all(result.failed for result in of_tool) else 0
            if failures[name] >= _MOST_REPEATS:
                return Stop("tool-failures", f"A tool failed three times. {shorten(of_tool[-1].text, 300)}")
        return stop
