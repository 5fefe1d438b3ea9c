"""Tool calling for an endpoint that has none: the tools go in the prompt, and the calls come in the JSON reply."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from githarness.llm.backend import Message, ToolSchema, first_object, text_of
from githarness.llm.replies import parse_reply

_HOW_TO_CALL = (
    'To call tools, reply with JSON only: {"tool_calls": [{"name": "…", "arguments": {…}}]}. '
    "Their results come in the next message. The tools:"
)


class _WrittenCalls(BaseModel):
    tool_calls: list[dict[str, Any]]


def without_tool_calling(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> list[Message]:
    """The same conversation in plain turns that alternate, as some chat templates demand."""
    system, *turns = messages
    described = "\n".join([_HOW_TO_CALL, *(json.dumps(tool["function"]) for tool in tools)])
    plain = [{"role": system["role"], "content": f"{text_of(system)}\n\n{described}"}]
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
        return message
    return message | {
        "tool_calls": [{"function": first_object(call.get("function")) or call} for call in calls]
    }
