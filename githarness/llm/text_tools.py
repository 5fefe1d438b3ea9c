"""Tool calling for an endpoint that has none: the tools go in the prompt, and the calls come in the JSON reply."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from githarness.llm.backend import Message, ToolSchema, first_object, text_of
from githarness.llm.replies import parse_reply

_HOW_TO_CALL = (
    'To call tools, reply with JSON only: {"tool_calls": [{"name": "…", "arguments": {…}}]}. '
    "Their results come in the next message. The tools:"
)
_TAGGED = re.compile(r"^<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL | re.MULTILINE)


class _WrittenCalls(BaseModel):
    tool_calls: list[dict[str, Any]]


def without_tool_calling(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> list[Message]:
    """The same conversation in plain turns that alternate, as some chat templates demand."""
    system, *turns = messages
    described = "\n".join([_HOW_TO_CALL, *(json.dumps(tool["function"]) for tool in tools)])
    plain = [
        {"role": system["role"], "content": f"{text_of(system)}\n\n{described}" if tools else text_of(system)}
    ]
    for turn in turns:
        role, text = turn["role"], text_of(turn)
        if role == "tool":
            role, text = "user", f"# Tool result\n{text}"
        elif calls := turn.get("tool_calls"):
            written = ", ".join(
                f'{{"name": {json.dumps(call["function"]["name"])}, "arguments": {call["function"]["arguments"]}}}'
                for call in calls
            )
            text = f'{{"tool_calls": [{written}]}}'
        if plain[-1]["role"] == role:
            plain[-1]["content"] += f"\n\n{text}"
        else:
            plain.append({"role": role, "content": text})
    return plain


def with_written_calls(message: Message) -> Message:
    """The message with the tool calls that its text holds, if it holds any."""
    try:
        calls = parse_reply(text_of(message), _WrittenCalls).tool_calls
    except ValueError:
        if not (calls := _calls_as_trained(text_of(message))):
            return message
    functions = (first_object(call.get("function")) or call for call in calls)
    return message | {
        "tool_calls": [{"function": {"arguments": called.get("parameters")} | called} for called in functions]
    }


def _calls_as_trained(text: str) -> list[dict[str, Any]]:
    """Small models keep to the form that they were trained on: calls in `<tool_call>` tags, or calls alone."""
    calls: list[dict[str, Any]] = []
    for written in _TAGGED.findall(text) or [text.strip().removeprefix("```json").strip("`")]:
        with suppress(ValueError, RecursionError):
            value = json.loads(written, strict=False)
            calls += map(first_object, value if isinstance(value, list) else [value])
    return [call for call in calls if "name" in call and call.keys() & {"arguments", "parameters"}]
