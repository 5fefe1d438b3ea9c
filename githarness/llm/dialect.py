"""The request an endpoint accepts: its provider's row, less whatever it has rejected in this run."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from githarness.llm.replies import strict_schema
from githarness.llm.responses import Message
from githarness.llm.routing import Model
from githarness.llm.tool_calls import ToolSchema, replayed
from githarness.settings import Mode

log = logging.getLogger(__name__)

_SPELLINGS = {
    "response_format": r"response.?format|json.?schema|json.?object|json mode|structured output",
    "max_tokens": r"max_tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "temperature": r"temperature",
    "reasoning_effort": r"reasoning|think",
    "thinking": r"thinking",
}
_TOOLS_WITH_REASONING = re.compile(r"tools with reasoning|reasoning_effort\W+(to\W+)?none", re.IGNORECASE)


class Dialect:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._rejected: set[str] = set()

    def body(
        self,
        messages: Sequence[Message],
        mode: Mode,
        reply: type[BaseModel] | None,
        limit: int,
        tools: Sequence[ToolSchema] = (),
    ) -> dict[str, Any]:
        provider = self._model.provider
        turns = [replayed(message, provider.name, bool(tools)) for message in messages]
        body: dict[str, Any] = {"model": self._model.name, "messages": turns}
        body |= {name: value for name, value in provider.modes.get(mode, {}).items() if self._accepts(name)}
        if tools:
            body["tools"] = list(tools)
            if not self._accepts("reasoning with tools") and self._accepts("reasoning_effort"):
                body["reasoning_effort"] = "none"  # leaving it out is not enough
        if name := self._first_accepted(provider.limit_parameter, "max_tokens", "max_completion_tokens"):
            body[name] = limit
        if reply and (kind := self._first_accepted(provider.json_mode, "json_object")):
            body["response_format"] = {"type": kind}
            if kind == "json_schema":
                schema = {"name": "reply", "strict": True, "schema": strict_schema(reply)}
                body["response_format"]["json_schema"] = schema
        return body

    def learn(self, body: dict[str, Any], blame: str) -> bool:
        """Give up the parameter of `body` that the error names first. False if it names none."""
        may_reason = body.get("reasoning_effort") != "none" and self._accepts("reasoning_effort")
        if "tools" in body and may_reason and _TOOLS_WITH_REASONING.search(blame):
            log.debug("%s rejects reasoning with tools", self._model.label)
            self._rejected.add("reasoning with tools")
            return True
        mentions = [
            # A complaint that sets thinking against the token limit must not cost the limit.
            (-1 if name == "thinking" else match.start(), name)
            for name, spelling in _SPELLINGS.items()
            if name in body and (match := re.search(spelling, blame, re.IGNORECASE))
        ]
        if not mentions:
            return False
        name = min(mentions)[1]
        log.debug("%s rejects %s", self._model.label, name)
        self._rejected.add(body[name]["type"] if name == "response_format" else name)
        return True

    def _accepts(self, name: str) -> bool:
        return name not in self._rejected

    def _first_accepted(self, *names: str) -> str | None:
        return next(filter(self._accepts, names), None)
