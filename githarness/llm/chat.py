"""OpenAI's Chat Completions, which most endpoints speak."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from githarness.llm.backend import Message
from githarness.llm.dialect import Call, Dialect, Prompt, arguments_of
from githarness.llm.providers import Provider

_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")
_TOOLS_WITH_REASONING = re.compile(r"tools with reasoning|reasoning_effort\W+(to\W+)?none", re.IGNORECASE)


class ChatDialect(Dialect):
    path = "/chat/completions"
    spellings: ClassVar[Mapping[str, str]] = {
        "response_format": r"response.?format|json.?schema|json.?object|json mode|structured output",
        "max_tokens": r"max_tokens",
        "max_completion_tokens": r"max_completion_tokens",
        "temperature": r"temperature",
        "thinking": r"thinking",
        "reasoning_effort": r"reasoning|think",
        "tool_choice": r"tool.?choice",
        "tools": r"\btool|function.?call|\bfunctions\b",
    }

    def _body(self, prompt: Prompt, effort: str | None) -> dict[str, Any]:
        provider = self._model.provider
        turns = [_replayed(message, provider, bool(prompt.tools)) for message in prompt.messages]
        optional: dict[str, Any] = {"reasoning_effort": effort}
        if provider.has_thinking_switch:
            switch = "disabled" if effort == "none" else "enabled"
            optional = optional if switch == "enabled" else {}
            optional["thinking"] = {"type": switch} if self._accepts(switch) else None
        if provider.takes_temperature and prompt.mode == "standard":
            optional["temperature"] = 0
        if prompt.tools:
            optional |= {"tools": list(prompt.tools), "tool_choice": None if prompt.may_call else "none"}
            if not self._accepts("reasoning with tools") and self._accepts("effort none"):
                optional["reasoning_effort"] = "none"  # leaving it out is not enough
        body: dict[str, Any] = {"model": self._model.name, "messages": turns}
        body |= {name: value for name, value in optional.items() if value is not None and self._accepts(name)}
        if name := self._first_accepted(provider.limit_parameter, "max_tokens", "max_completion_tokens"):
            body[name] = prompt.limit
        if kind := self._json_mode(prompt):
            schema = {"json_schema": {"name": "reply", "strict": True, "schema": prompt.schema}}
            body["response_format"] = {"type": kind, **(schema if kind == "json_schema" else {})}
        return body

    def _blamed(self, call: Call, blame: str) -> str | None:
        effort = call.body.get("reasoning_effort")
        may_reason = effort != "none" and self._accepts("reasoning_effort")
        if "tools" in call.body and may_reason and _TOOLS_WITH_REASONING.search(blame):
            # Where thinking was asked for, it matters more than native tool calling.
            can_stop_thinking = effort in (None, "low") and self._accepts("effort none")
            return "reasoning with tools" if can_stop_thinking else "tools"
        return super()._blamed(call, blame)


def _replayed(message: Message, provider: Provider, has_tools: bool) -> Message:
    """An earlier turn as `provider` wants it. After a fallback, another provider may have written it."""
    if message["role"] != "assistant":
        return message
    message = dict(provider.turn_defaults if has_tools else {}) | _known_to(provider, message)
    if calls := message.pop("tool_calls", None):
        first, *rest = (_known_to(provider, _parsable(call)) for call in calls)
        message["tool_calls"] = [provider.first_call_defaults | first, *rest]
    return message


def _known_to(provider: Provider, fields: dict[str, Any]) -> dict[str, Any]:
    known = fields if provider.vendor_fields is None else (*_STANDARD_FIELDS, *provider.vendor_fields)
    return {key: value for key, value in fields.items() if key in known and value is not None}


def _parsable(call: dict[str, Any]) -> dict[str, Any]:
    return call if arguments_of(call) else call | {"function": call["function"] | {"arguments": "{}"}}
