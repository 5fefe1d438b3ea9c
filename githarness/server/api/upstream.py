"""A member's chat request, and the call to the provider for it. No reply holds the provider's key."""

import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

import httpx2
from fastapi import HTTPException
from pydantic import BaseModel, Field, PositiveInt

from githarness.llm.backend import first_object
from githarness.llm.budget import Tokens, estimate_tokens
from githarness.llm.chat import Dialect, Response
from githarness.llm.routing import Model, is_loopback
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten

_USUAL_REPLY_TOKENS = 8_192
_MODES: dict[str | None, Mode] = {"medium": "think", "high": "think_max", "xhigh": "think_max"}
_PASSED_ON = {"tool_choice", "parallel_tool_calls", "stop"}
_LARGEST_REPLY = 16_000_000
_LARGEST_STREAM = 64_000_000  # every token comes in an envelope of its own
_SHORTEST_KEY = 12  # a shorter one is a placeholder such as `none`, which replies may well contain

_log = logging.getLogger(__name__)


class _ChatFunction(BaseModel):
    name: str
    arguments: str


class _ChatToolCall(BaseModel, extra="allow"):
    function: _ChatFunction


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _ChatMessage(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart] | None = None
    tool_calls: list[_ChatToolCall] | None = None


class _ChatTool(BaseModel):
    type: Literal["function"]  # a provider's own tools are billed apart from tokens
    function: dict[str, Any]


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

    @property
    def input_tokens(self) -> int:
        return estimate_tokens(json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False))

    def reply_tokens(self, model: Model) -> int:
        wanted = self.max_completion_tokens or self.max_tokens or _USUAL_REPLY_TOKENS
        return min(wanted, model.window or model.provider.window)


class _GatewayDialect(Dialect):
    """Adapts one request to the provider. It is not shared, so one member's errors affect no other."""

    def request_body(self, chat: ChatRequest, limit: int) -> dict[str, Any] | None:
        """The body to send, or None if the provider has refused every way to limit the reply."""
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


class UpstreamCall:
    """One call to the provider. `used` is what it would cost if it ended now."""

    def __init__(self, model: Model, chat: ChatRequest, stage: str) -> None:
        self.model, self.chat, self.stage = model, chat, stage
        self.input_tokens = chat.input_tokens
        self._reply: httpx2.Response | None = None
        self._whole: Response | None = None
        self._was_sent = False
        self._written: list[str] = []
        self._usage: dict[str, Any] = {}

    @property
    def used(self) -> Tokens | None:
        if self._whole:
            return self._whole.tokens(self.input_tokens)
        so_far = {"usage": self._usage, "choices": [{"message": {"content": "".join(self._written)}}]}
        return (
            Response(200, json.dumps(so_far).encode()).tokens(self.input_tokens) if self._was_sent else None
        )

    async def start(self, limit: int) -> bytes | None:
        """The whole reply, or None if it is being streamed."""
        dialect = _GatewayDialect(self.model)
        while body := dialect.request_body(self.chat, limit):
            await self._send(body)
            if self._whole is None:
                return None
            if self._whole.message is not None:
                return self._without_key(self._whole.content)
            if self._whole.is_overflow or not dialect.learn(body, self._whole.blame):
                break
        assert self._whole
        raise self._refusal(self._whole)

    async def chunks(self) -> AsyncIterator[dict[str, Any]]:
        """The reply as the chunks of a stream, also if the provider sent it whole."""
        if self._whole:
            yield _as_chunk(self._parsed(self._whole.content))
            return
        pending = bytearray()
        async for received in self._received(_LARGEST_STREAM):
            pending += received
            if b"\n" not in received:
                continue
            *lines, pending = pending.split(b"\n")
            for data in (bytes(line[5:].strip()) for line in lines if line.startswith(b"data:")):
                if data == b"[DONE]":
                    return
                if chunk := self._read_chunk(data):
                    yield chunk
        raise HTTPException(502, "The provider's stream broke off.")

    async def close(self) -> None:
        if self._reply:
            await self._reply.aclose()

    async def _send(self, body: dict[str, Any]) -> None:
        client, model = _client(is_loopback(self.model.base_url)), self.model
        headers = {"X-Githarness-Stage": self.stage, "Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {model.key}"} if model.key else {}
        url = f"{model.base_url}/chat/completions"
        request = client.build_request("POST", url, content=json.dumps(body), headers=headers)
        self._whole, self._was_sent = None, True
        try:
            self._reply = reply = await client.send(request, stream=True)
        except httpx2.HTTPError as error:
            self._was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise _broken(error) from None
        is_stream = reply.headers.get("content-type", "").startswith("text/event-stream")
        if not (self.chat.stream and reply.status_code == 200 and is_stream):
            content = b"".join([part async for part in self._received(_LARGEST_REPLY)])
            self._whole = Response(reply.status_code, content, reply.headers)

    async def _received(self, most: int) -> AsyncIterator[bytes]:
        assert self._reply
        try:
            async for received in self._reply.aiter_bytes():
                if (most := most - len(received)) < 0:
                    raise HTTPException(502, "The provider's reply did not end.")
                yield received
        except httpx2.HTTPError as error:
            raise _broken(error) from None

    def _read_chunk(self, data: bytes) -> dict[str, Any]:
        chunk = self._parsed(data)
        choice = first_object(chunk.get("choices"))
        self._usage = first_object(chunk.get("usage")) or self._usage
        self._written += (str(value) for value in first_object(choice.get("delta")).values() if value)
        if chunk.get("error") or choice.get("error"):
            raise self._refusal(Response(200, data))
        wants_usage = self.chat.stream_options and self.chat.stream_options.include_usage
        return chunk if choice or wants_usage else {}

    def _parsed(self, data: bytes) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            return first_object(json.loads(self._without_key(data)))
        return {}

    def _without_key(self, content: bytes) -> bytes:
        key = self.model.key or ""
        if len(key) < _SHORTEST_KEY:
            return content
        return re.sub(re.escape(key).replace("/", r"\\?/").encode(), b"[key]", content)

    def _refusal(self, response: Response) -> HTTPException:
        """Only complaints about the request are repeated: the others may quote a part of the key."""
        status, key = response.status or 502, self.model.key
        if response.is_overflow or status in (400, 422):
            said = response.complaint.replace(key, "[key]") if key else response.complaint
            return HTTPException(413 if response.is_overflow else status, shorten(mask(said), 1000))
        _log.warning("The provider answered %d for %s.", status, self.model.name)
        if response.is_transient:
            pause = {"Retry-After": f"{min(response.retry_after, 3600):.0f}"}
            return HTTPException(429 if status == 429 else 502, f"The provider answered {status}.", pause)
        return HTTPException(
            424, f"The provider answered the server with {status}. Ask an admin to check its key and credit."
        )


def _as_chunk(completion: dict[str, Any]) -> dict[str, Any]:
    choice = first_object(completion.get("choices"))
    delta = first_object(choice.pop("message", None))
    if isinstance(calls := delta.get("tool_calls"), list):
        delta["tool_calls"] = [first_object(call) | {"index": index} for index, call in enumerate(calls)]
    return completion | {"object": "chat.completion.chunk", "choices": [choice | {"delta": delta}]}


def _broken(error: httpx2.HTTPError) -> HTTPException:
    _log.warning("The connection to the provider failed: %s.", type(error).__name__)
    return HTTPException(502, f"The server's connection to the provider failed ({type(error).__name__}).")


@cache
def _client(is_on_loopback: bool) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers={"User-Agent": "githarness"},
        follow_redirects=False,
        trust_env=not is_on_loopback,  # a proxy would carry local prompts away
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_connections=None),
    )
