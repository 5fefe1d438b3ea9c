"""OpenAI's Responses API, the only one in which its newer models both reason and call tools."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, ClassVar

from githarness.llm.backend import Message, first_object, objects_in, text_of
from githarness.llm.dialect import NATIVE_OUTPUT, Dialect, Prompt, arguments_of
from githarness.llm.response import Response

_ITEMS = ("reasoning", "message", "function_call")
_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}


class ResponsesDialect(Dialect):
    path = "/responses"
    spellings: ClassVar[Mapping[str, str]] = {
        "include": r"include|encrypted.content",
        "reasoning.effort": r"reasoning",
        "text.format": r"text.format|json.?schema|json.?object|structured output",
        "prompt_cache_key": r"prompt_cache_key",
        "tool_choice": r"tool.?choice",
        "tools": r"\btools?\b",
    }

    def _body(self, prompt: Prompt, effort: str | None) -> dict[str, Any]:
        body = {
            "model": self._model.name,
            "input": [item for message in prompt.messages for item in self._items(message)],
            "max_output_tokens": prompt.limit,
            # The provider keeps no copy of the code, so its reasoning must travel with each request.
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": sha256(json.dumps(prompt.messages[0]).encode()).hexdigest()[:32],
        }
        if effort and self._accepts("reasoning.effort"):
            body["reasoning"] = {"effort": effort}
        if prompt.tools:
            # This API makes a tool strict unless told otherwise, which forbids optional arguments.
            body["tools"] = [
                {"type": "function", "strict": False} | tool["function"] for tool in prompt.tools
            ]
            body["tool_choice"] = "auto" if prompt.may_call else "none"
        if kind := self._json_mode(prompt):
            schema = {"name": "reply", "strict": True, "schema": prompt.schema}
            body["text"] = {"format": {"type": kind, **(schema if kind == "json_schema" else {})}}
        return {name: value for name, value in body.items() if self._accepts(name)}

    def _items(self, message: Message) -> Iterator[dict[str, Any]]:
        role, text = message["role"], text_of(message)
        if role == "tool":
            yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": text}
        elif written := self._native_output(message, _ITEMS, "call_id"):
            yield from written
        else:
            if text:
                yield {"role": role, "content": text}
            for call in message.get("tool_calls") or ():
                yield {
                    "type": "function_call",
                    "call_id": call.get("id"),
                    "name": call["function"]["name"],
                    "arguments": json.dumps(arguments_of(call)),
                }

    def read(self, response: Response) -> Response:
        data = response.data
        if not isinstance(data.get("output"), list) or data.get("error"):
            return response
        items = objects_in(data["output"])
        said = [item for item in items if item.get("type") == "message"]
        parts = [part for item in said for part in objects_in(item.get("content"))]
        if not any(item.get("type") == "function_call" for item in items):
            said = [item for item in said if item.get("phase") != "commentary"]  # it is not the answer
        message = {
            "content": "\n".join(filter(None, map(text_of, said))),
            "refusal": next((part.get("refusal") for part in parts if part.get("type") == "refusal"), None),
            "tool_calls": [
                {
                    "id": item.get("call_id"),
                    "type": "function",
                    "function": {"name": item.get("name"), "arguments": item.get("arguments")},
                }
                for item in items
                if item.get("type") == "function_call"
            ],
        }
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        if thoughts and all(item.get("encrypted_content") for item in thoughts):
            message[NATIVE_OUTPUT] = items
        finish = "stop"
        if data.get("status", "completed") != "completed":
            reason = first_object(data.get("incomplete_details")).get("reason")
            finish = _FINISH_REASONS.get(str(reason), "aborted")
        usage = first_object(data.get("usage"))
        counts = {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        }
        return response.as_completion(message, finish, counts)
