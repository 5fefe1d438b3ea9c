"""A member's chat request: what it may hold, and the most tokens that it can take."""

import json
from functools import cached_property
from typing import Annotated, Any, Literal
from unicodedata import normalize

from pydantic import BaseModel, Field, PositiveInt

from githarness.llm.backend import first_object
from githarness.llm.budget import estimate_tokens
from githarness.llm.chat import ChatDialect
from githarness.llm.dialect import Dialect, Prompt
from githarness.llm.openai_responses import ResponsesDialect
from githarness.llm.routing import Model
from githarness.settings import Mode

_USUAL_REPLY_TOKENS = 8_192
_MODES: dict[str | None, Mode] = {"medium": "think", "high": "think_max", "xhigh": "think_max"}
# What a provider adds to a prompt: its template, and its instructions on tools or on the reply's format.
_TEMPLATE_TOKENS, _INSTRUCTION_TOKENS = 128, 1024


class _ChatFunction(BaseModel):
    name: str
    arguments: str


class _ChatToolCall(BaseModel, extra="allow"):
    function: _ChatFunction


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _NativePart(BaseModel, extra="allow"):
    type: Literal["output_text", "reasoning_text", "refusal"]


class _NativeItem(BaseModel, extra="allow"):
    """Part of an earlier reply, as the provider's own API wrote it. A file or a longer cache would cost more."""

    content: list[_NativePart] | None = None
    cache_control: None = None


class _ChatMessage(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart] | None = None
    tool_calls: list[_ChatToolCall] | None = None
    native_output: list[_NativeItem] | None = None


class _ToolFunction(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _ChatTool(BaseModel):
    type: Literal["function"]  # a provider's own tools are billed apart from tokens
    function: _ToolFunction


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None


class _StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """The fields that are passed on. Others could choose another model or a costlier tier."""

    model: str
    messages: list[_ChatMessage] = Field(min_length=1)
    tools: list[_ChatTool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    response_format: _ResponseFormat | None = None
    reasoning_effort: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    stop: str | list[str] | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None

    @cached_property
    def _text(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False)

    @property
    def likely_input_tokens(self) -> int:
        return estimate_tokens(self._text)

    @cached_property
    def most_input_tokens(self) -> int:
        """No token is shorter than a byte, though a tokenizer may first write a ligature out."""
        size = max(len(text.encode(errors="replace")) for text in (self._text, normalize("NFKC", self._text)))
        return size + (_INSTRUCTION_TOKENS if self.tools or self.response_format else _TEMPLATE_TOKENS)

    @property
    def prefers_chat_api(self) -> bool:
        """Whether it asks for something that a provider's own API may refuse, or whose reply is not translated."""
        return bool(self.stream or self.stop or self._forces_call or self.parallel_tool_calls is False)

    @property
    def _forces_call(self) -> bool:
        return self.tool_choice not in (None, "auto", "none")

    def restrictions(self, dialect: Dialect) -> dict[str, Any]:
        """Where the reply must stop and which tools it must call, as that API spells them."""
        given = self.model_dump(include={"stop", "tool_choice", "parallel_tool_calls"}, exclude_none=True)
        if isinstance(dialect, ChatDialect):
            return given
        name = first_object(first_object(self.tool_choice).get("function")).get("name")
        if isinstance(dialect, ResponsesDialect):
            return given | ({"tool_choice": {"type": "function", "name": name}} if name else {})
        fields: dict[str, Any] = {}
        if self.stop:
            fields["stop_sequences"] = [self.stop] if isinstance(self.stop, str) else self.stop
        if self._forces_call:
            fields["tool_choice"] = {"type": "tool", "name": name} if name else {"type": "any"}
        if self.tools and self.parallel_tool_calls is False and self.tool_choice != "none":
            choice = fields.get("tool_choice", {"type": "auto"})
            fields["tool_choice"] = choice | {"disable_parallel_tool_use": True}
        return fields

    def prompt(self, limit: int) -> Prompt:
        given, schema = self.model_dump(exclude_unset=True), None
        if (wanted := self.response_format) and wanted.type != "text":
            schema = first_object((wanted.json_schema or {}).get("schema"))
        mode = _MODES.get(self.reasoning_effort, "standard")
        return Prompt(
            given["messages"], mode, limit, given.get("tools") or (), self.tool_choice != "none", schema
        )

    def reply_tokens(self, model: Model) -> int:
        wanted = self.max_completion_tokens or self.max_tokens or _USUAL_REPLY_TOKENS
        return min(wanted, model.window or model.provider.window)
