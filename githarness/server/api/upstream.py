"""The call to the provider for a member's chat request. No reply holds the provider's key."""

import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import httpx2
from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from githarness.llm.api import Negotiation
from githarness.llm.backend import first_object
from githarness.llm.budget import Tokens
from githarness.llm.chat import ChatDialect
from githarness.llm.connection import client_options, key_of, renew_key, request_headers, without_credentials
from githarness.llm.dialect import Call, Prompt
from githarness.llm.errors import ModelError
from githarness.llm.response import Response
from githarness.llm.routing import Model
from githarness.secrets import mask
from githarness.server.api.chat_request import ChatRequest
from githarness.text import shorten

_FORMATS = {"response_format", "text", "output_config"}
_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_LARGEST_REPLY = 16_000_000
_LARGEST_STREAM = 64_000_000  # every token comes in an envelope of its own
_SHORTEST_KEY = 12  # a shorter one is a placeholder such as `none`, which replies may well contain

_log = logging.getLogger(__name__)


class UpstreamCall:
    """One call to the provider. It learns from refusals on its own, so one member's errors affect no other."""

    def __init__(self, model: Model, chat: ChatRequest, stage: str) -> None:
        self.model, self.chat, self.stage = model, chat, stage
        self._limit = 0
        self._key: str | None = None
        self._reply: httpx2.Response | None = None
        self._whole: Response | None = None
        self._was_sent = False
        self._asks_for_usage = True
        self._written: list[str] = []
        self._usage: dict[str, Any] = {}

    @property
    def used(self) -> Tokens | None:
        """What the call would cost if it ended now."""
        so_far = {"usage": self._usage, "choices": [{"message": {"content": "".join(self._written)}}]}
        response = self._whole or Response(200, json.dumps(so_far).encode())
        used = response.tokens(self.chat.likely_input_tokens) if self._was_sent else None
        if used and not response.data.get("usage"):  # An estimate may exceed what the provider could write.
            return replace(used, output=min(used.output, self._limit))
        return used

    async def start(self, limit: int) -> bytes | None:
        """The whole reply, or None if it is being streamed."""
        self._limit, model = limit, self.model
        prefers_chat = self.chat.prefers_chat_api and model.provider.api != "chat"
        try:
            if prefers_chat:
                await self._negotiate(replace(model, provider=replace(model.provider, api="chat")))
            # Some models lack Chat Completions, and some call tools only in their provider's own API.
            reply = self._whole
            if not prefers_chat or (reply and (reply.status == 404 or (self.chat.tools and reply.blame))):
                await self._negotiate(model)
        except ModelError as problem:
            _log.warning("%s", problem)
            raise HTTPException(424, "The server cannot call its provider. Its log says why.") from None
        if self._whole and self._whole.message is None:
            raise self._refusal(self._whole)
        return self._without_key(self._whole.content) if self._whole else None

    async def _negotiate(self, model: Model) -> None:
        """Send the request, and again for as long as a refusal shows how."""
        negotiation, prompt = Negotiation(model), self.chat.prompt(self._limit)
        while call := _next_call(negotiation, prompt):
            await self._send(call)
            if self._whole is None:
                return
            self._whole = response = negotiation.read(call, self._whole)
            if self.used:  # Only one call has been set aside.
                return
            if self._asks_for_usage and "stream_options" in response.blame:
                self._asks_for_usage = False
            elif response.status == 401 and await run_in_threadpool(renew_key, model, self._key):
                continue
            elif not negotiation.learn(call, response):
                return

    def _body(self, call: Call) -> dict[str, Any]:
        body = call.body | self.chat.restrictions(call.dialect)
        # The dialects make every schema strict, which a member's may not be fit for.
        schema = self.chat.response_format and self.chat.response_format.json_schema
        if schema and "schema" in (wanted := body.get("text", {}).get("format", {})):
            body["text"] = {"format": wanted | {"strict": False} | schema | {"type": "json_schema"}}
        if "json_schema" in body.get("response_format", ()):
            body["response_format"]["json_schema"] = schema
        if not isinstance(call.dialect, ChatDialect):
            return body
        if "temperature" in body and self.chat.temperature is not None:
            body["temperature"] = self.chat.temperature
        if self.chat.stream:
            body["stream"] = True
            if self._asks_for_usage:
                body["stream_options"] = {"include_usage": True}
        return body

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

    async def _send(self, call: Call) -> None:
        client, model = _client(self.model), self.model
        self._key = await run_in_threadpool(key_of, model)
        headers = httpx2.Headers({"Content-Type": "application/json", **call.dialect.headers})
        headers.update(request_headers(model) | {"X-Githarness-Stage": self.stage})
        url, body = model.base_url + call.dialect.path, json.dumps(self._body(call))
        request = client.build_request("POST", url, content=body, headers=headers)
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
        key = self._key or ""
        if len(key) < _SHORTEST_KEY:
            return content
        return re.sub(re.escape(key).replace("/", r"\\?/").encode(), b"[key]", content)

    def _refusal(self, response: Response) -> HTTPException:
        """Only complaints about the request are repeated: the others may quote a part of the key."""
        status = response.status or 502
        if response.is_overflow or response.blame:
            said = shorten(mask(without_credentials(self.model, response.complaint)), 1000)
            return HTTPException(413 if response.is_overflow else 422 if status == 422 else 400, said)
        _log.warning("The provider answered %d for %s.", status, self.model.name)
        if response.is_transient:
            pause = {"Retry-After": f"{min(response.retry_after, 3600):.0f}"}
            return HTTPException(429 if status == 429 else 502, f"The provider answered {status}.", pause)
        return HTTPException(
            424, f"The provider answered the server with {status}. Ask an admin to check its key and credit."
        )


def _next_call(negotiation: Negotiation, prompt: Prompt) -> Call | None:
    """None once the provider has refused the tools, or every way to limit the reply."""
    call = negotiation.call(prompt)
    if (prompt.tools and not call.prompt.tools) or not call.body.keys() & _LIMITS:
        return None
    if prompt.tools and prompt.schema is not None:  # A dialect leaves the reply's format out beside tools.
        without_tools = negotiation.call(replace(prompt, tools=())).body
        call.body.update({name: without_tools[name] for name in _FORMATS & without_tools.keys()})
    return call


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
def _client(model: Model) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        headers={"User-Agent": "githarness"},
        follow_redirects=False,
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_connections=None),
        **client_options(model),
    )
