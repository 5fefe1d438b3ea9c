"""What the client needs from a way of calling models, and the messages that pass between them."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from githarness.llm.budget import Tokens
from githarness.llm.errors import ModelError
from githarness.settings import Mode

# Both have the shape of OpenAI's Chat Completions; a back end for another API translates them.
Message = dict[str, Any]
ToolSchema = dict[str, Any]


@dataclass(frozen=True)
class CompletionRequest:
    stage: str
    messages: Sequence[Message]
    mode: Mode
    reply: type[BaseModel] | None  # None asks for free text
    tools: Sequence[ToolSchema]  # beside a `reply` they are declared, but may not be called
    input_tokens: int  # an estimate
    max_output_tokens: int


@dataclass(frozen=True)
class Completion:
    message: Message
    finish: Literal["answered", "cut-off", "no-answer", "refused"]  # no answer: reasoning filled the reply
    used: Tokens | None

    @property
    def is_cut_off(self) -> bool:
        return self.finish in ("cut-off", "no-answer")


@dataclass(eq=False)
class FailedCall(Exception):
    """A call that ended without a message. `error` is raised if no retry succeeds."""

    error: ModelError
    outcome: str  # a word for the run record
    used: Tokens | None = None  # None if nothing is billed
    retry: Literal["now", "after-pause", "never"] = "never"
    retry_after: float = 0.0
    is_lasting: bool = False  # every other call of the run would fail in the same way


class Backend(Protocol):
    """One model for one run. Threads share it. It neither retries nor counts money."""

    @property
    def was_reached(self) -> bool:
        """Whether a request has got through, so that an abandoned call is billed."""

    @property
    def seconds_unanswered(self) -> float:
        """How long the run has waited in vain for a first connection."""

    def window(self) -> int:
        """The tokens that a prompt and its reply may hold together. It is called before `complete`."""

    def complete(self, request: CompletionRequest) -> Completion:
        """Call the model once. Raises `FailedCall`, or `ModelError` at the deadline or after `close`."""

    def close(self) -> None:
        """Cut off the calls under way, and stop whatever was started."""


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(first_object(part).get("text", "")) for part in content)
    return content if isinstance(content, str) else ""


def first_object(value: object) -> dict[str, Any]:
    """The object, or the first of a list; empty for anything else."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def reasoning_of(message: Message) -> str:
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return reasoning if isinstance(reasoning, str) else ""


def normalize_tool_calls(message: Message, history: Sequence[Message]) -> Message:
    """Give each call an id that is new to the conversation, a name, and its arguments as text."""
    taken = {call.get("id") for earlier in history for call in earlier.get("tool_calls") or ()}
    sent, calls = message.get("tool_calls"), []
    for call in map(first_object, sent if isinstance(sent, list) else ()):
        call_id, function = call.get("id"), first_object(call.get("function"))
        if not isinstance(call_id, str) or not call_id or call_id in taken:
            call_id = os.urandom(5).hex()[:9]  # the one length that Mistral's models accept
        taken.add(call_id)
        arguments = function.get("arguments") or "{}"
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {
            "name": str(function.get("name") or "unnamed"),
            "arguments": text.encode("utf-8", "replace").decode(),
        }
        kept = {key: value for key, value in call.items() if value is not None and key != "index"}
        calls.append(kept | {"id": call_id, "type": "function", "function": function})
    rest = {key: value for key, value in message.items() if key != "tool_calls"} | {"role": "assistant"}
    return rest | {"tool_calls": calls} if calls else {"content": ""} | rest
