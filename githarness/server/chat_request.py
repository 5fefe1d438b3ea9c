"""A member's generic request, and what it becomes for the server's provider."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from githarness.llm.budget import estimate_tokens
from githarness.llm.dialect import Dialect
from githarness.llm.routing import Model
from githarness.settings import Mode

_USUAL_REPLY_TOKENS = 8_192
_MODES: dict[str | None, Mode] = {"medium": "think", "high": "think_max", "xhigh": "think_max"}
_PASSED_ON = {"tool_choice", "parallel_tool_calls", "stop"}


class _Function(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel, extra="allow"):
    function: _Function


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text] | None = None
    tool_calls: list[_ToolCall] | None = None


class _Tool(BaseModel):
    type: Literal["function"]  # a provider's own tools are billed apart from tokens
    function: dict[str, Any]


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None


class _StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Other fields are dropped: some would choose another model, or a dearer tier."""

    model: str
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    reasoning_effort: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    stop: str | list[str] | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None

    @property
    def input_tokens(self) -> int:
        return estimate_tokens(json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False))

    def reply_tokens(self, model: Model) -> int:
        wanted = self.max_completion_tokens or self.max_tokens or _USUAL_REPLY_TOKENS
        return min(wanted, model.window or model.provider.window)


class Translation(Dialect):
    """It lasts for one request, so that what one member provokes changes nothing for another."""

    def of(self, chat: ChatRequest, limit: int) -> dict[str, Any] | None:
        """None if the provider has refused every way to limit the reply."""
        given = chat.model_dump(exclude_unset=True)
        mode = _MODES.get(chat.reasoning_effort, "standard")
        body = self.body(given["messages"], mode, None, limit, given.get("tools") or ())
        body |= chat.model_dump(include=_PASSED_ON, exclude_none=True)
        if "temperature" in body and chat.temperature is not None:
            body["temperature"] = chat.temperature
        if (wanted := chat.response_format) and wanted.type != "text":
            best = self._model.provider.json_mode if wanted.type == "json_schema" else wanted.type
            if kind := self._first_accepted(best, "json_object"):
                schema = {"json_schema": wanted.json_schema} if kind == "json_schema" else {}
                body["response_format"] = {"type": kind} | schema
        if chat.stream:
            body["stream"] = True
            if self._accepts("stream_options"):
                body["stream_options"] = {"include_usage": True}
        return body if body.keys() & {"max_tokens", "max_completion_tokens"} else None

    def learn(self, body: dict[str, Any], blame: str) -> bool:
        if "stream_options" in body and "stream_options" in blame:
            self._rejected.add("stream_options")
            return True
        return super().learn(body, blame)
