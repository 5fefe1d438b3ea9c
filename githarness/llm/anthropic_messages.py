"""Anthropic's Messages API. Its endpoint for Chat Completions has neither adaptive thinking nor caching."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from githarness.llm.backend import Message, first_object, objects_in, text_of
from githarness.llm.dialect import NATIVE_OUTPUT, Dialect, Prompt, arguments_of
from githarness.llm.response import Response, count
from githarness.llm.routing import Model

_THOUGHTS = ("thinking", "redacted_thinking")
_CACHED = {"cache_control": {"type": "ephemeral"}}
# Models before 4.6 take a budget of thinking tokens, and no effort.
_TAKES_BUDGET = re.compile(r"claude-(3|[a-z]+-4(?!-[6-9]))")
_LEAST_BUDGET = 1024
# On Bedrock, models before 4.7 refuse the current version of the API.
_TAKES_EARLIER_VERSION = re.compile(r"anthropic\.claude-(3|[a-z]+-4(?!-[7-9]))")
_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "pause_turn": "aborted",
    "schema_enforcement_failed": "aborted",
}


class MessagesDialect(Dialect):
    spellings: ClassVar[Mapping[str, str]] = {
        "thinking": r"thinking",
        "output_config.effort": r"effort|output_config(?!\.)",
        "output_config.format": r"format|schema|structured output|output_config(?!\.)",
        "tool_choice": r"tool.?choice",
    }

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.headers = version_header(model.name)
        # Anthropic's own documentation gives base URLs without the version.
        self.path = "/messages" if model.base_url.endswith("/v1") else "/v1/messages"
        if _TAKES_BUDGET.search(model.name):
            self._rejected |= {"adaptive", "output_config.effort"}

    def _body(self, prompt: Prompt, effort: str | None) -> dict[str, Any]:
        turns = self._turns(prompt.messages)
        body = {"model": self._model.name, "max_tokens": prompt.limit, "messages": turns}
        instructions = [text_of(turn) for turn in prompt.messages if turn["role"] in ("system", "developer")]
        if system := _text_blocks("\n\n".join(instructions)):
            body["system"] = [system[0] | _CACHED]
        if prompt.tools:
            body["tools"] = [_tool(tool["function"]) for tool in prompt.tools]
        if prompt.tools and prompt.may_call:
            # Writing to the cache costs more than plain input, so only turns that a next round may read are
            # marked: this round's, and the last round's, which is then sure to be found.
            for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
                turn["content"][-1] |= _CACHED
        elif prompt.tools and self._accepts("tool_choice"):
            body["tool_choice"] = {"type": "none"}
        if thinking := self._thinking(prompt, effort):
            body["thinking"] = thinking
        output: dict[str, Any] = {}
        if self._accepts("output_config.effort"):
            output["effort"] = "low" if effort in (None, "none") else effort
        if prompt.schema and self._accepts("output_config.format"):
            output["format"] = {"type": "json_schema", "schema": prompt.schema}
        return body | {"output_config": output} if output else body

    def _thinking(self, prompt: Prompt, effort: str | None) -> dict[str, Any] | None:
        if effort == "none":
            kind = self._first_accepted("disabled", "between_tools")
        else:
            kind = None if prompt.mode == "standard" else self._first_accepted("adaptive", "enabled")
        if kind != "enabled":
            return {"type": kind} if kind else None
        budget = prompt.limit // (8 if effort == "low" else 2)
        return {"type": kind, "budget_tokens": budget} if budget >= _LEAST_BUDGET else None

    def _turns(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        """The roles alternate, and all the results of one round go in one turn."""
        turns: list[dict[str, Any]] = []
        for message in messages:
            role = "user" if message["role"] == "tool" else message["role"]
            if role in ("user", "assistant") and (blocks := self._blocks(message)):
                if not turns or turns[-1]["role"] != role:
                    turns.append({"role": role, "content": []})
                turns[-1]["content"] += blocks
        return turns

    def _blocks(self, message: Message) -> list[dict[str, Any]]:
        text = text_of(message)
        if message["role"] == "tool":
            return [{"type": "tool_result", "tool_use_id": _id(message.get("tool_call_id")), "content": text}]
        if written := self._native_output(message, (*_THOUGHTS, "text", "tool_use"), "id"):
            return [block for block in written if block["type"] != "text" or str(block.get("text")).strip()]
        return _text_blocks(text) + [
            {
                "type": "tool_use",
                "id": _id(call.get("id")),
                "name": call["function"]["name"],
                "input": arguments_of(call),
            }
            for call in message.get("tool_calls") or ()
        ]

    def read(self, response: Response) -> Response:
        data = response.data
        if not isinstance(data.get("content"), list):
            return response
        blocks = objects_in(data["content"])
        message = {
            "content": text_of({"content": blocks}),
            "tool_calls": [
                {
                    "id": block.get("id"),
                    "type": "function",
                    "function": {"name": block.get("name"), "arguments": json.dumps(block.get("input"))},
                }
                for block in blocks
                if block.get("type") == "tool_use"
            ],
        }
        if any(block.get("type") in _THOUGHTS for block in blocks):
            message[NATIVE_OUTPUT] = blocks
        usage = first_object(data.get("usage"))
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        thought = count(first_object(usage.get("output_tokens_details")), "thinking_tokens")
        counts = {
            "prompt_tokens": count(usage, "input_tokens") + read + written,
            "completion_tokens": count(usage, "output_tokens"),
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "completion_tokens_details": {"reasoning_tokens": thought},
        }
        return response.as_completion(
            message, _FINISH_REASONS.get(str(data.get("stop_reason")), "stop"), counts
        )


def version_header(model_name: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01" if _TAKES_EARLIER_VERSION.search(model_name) else "2026-10-21"}


def _text_blocks(text: str) -> list[dict[str, Any]]:
    """A block of white space alone is refused."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    named = {key: function[key] for key in ("name", "description") if function.get(key)}
    return named | {"input_schema": {"type": "object"} | first_object(function.get("parameters"))}


def _id(given: object) -> str:
    """After a fallback, another provider's ids may hold characters that are refused."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(given))
