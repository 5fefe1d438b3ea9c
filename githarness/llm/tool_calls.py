"""Tool calls in one shape, whoever sent them, and as each provider wants them back."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from githarness.llm.responses import Message, first_object
from githarness.settings import ProviderName

ToolSchema = dict[str, Any]

_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")
# Providers that are not listed get every field back: they may stand for any model.
_VENDOR_FIELDS: dict[ProviderName, tuple[str, ...]] = {
    "deepseek": ("reasoning_content",),
    "gemini": ("extra_content",),
    "openai": (),
    "azure": (),
    "anthropic": (),
}
# Gemini's placeholder for a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def tidied(message: Message, history: Sequence[Message]) -> Message:
    """Each call gets an id that is new to the conversation, a name, and its arguments as text."""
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


def replayed(message: Message, provider: ProviderName, has_tools: bool) -> Message:
    """After a fallback, a conversation holds the turns of more than one provider."""
    if message["role"] != "assistant":
        return message
    message = _known_to(provider, message)
    if provider == "deepseek" and has_tools:
        message.setdefault("reasoning_content", "")
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_known_to(provider, _parsable(call)) for call in calls]
        if provider == "gemini":
            message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return message


def _known_to(provider: ProviderName, fields: dict[str, Any]) -> dict[str, Any]:
    known = (*_STANDARD_FIELDS, *_VENDOR_FIELDS.get(provider, fields))
    return {key: value for key, value in fields.items() if key in known and value is not None}


def _parsable(call: dict[str, Any]) -> dict[str, Any]:
    """Servers parse earlier arguments, so one broken call would fail every later request."""
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(call["function"]["arguments"]), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}
