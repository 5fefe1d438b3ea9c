"""One call to the provider, on a member's behalf. Nothing that comes back holds the provider's key."""

import json
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2
from fastapi import HTTPException

from githarness.llm.budget import Tokens
from githarness.llm.responses import Response, first_object
from githarness.llm.routing import Model, is_loopback
from githarness.secrets import mask
from githarness.server.chat_request import ChatRequest, Translation
from githarness.text import shorten

_LARGEST_REPLY = 16_000_000
_LARGEST_STREAM = 64_000_000  # every token comes in an envelope of its own
_SHORTEST_KEY = 12  # a shorter one is a placeholder such as `none`, which replies may well contain

_log = logging.getLogger(__name__)


class Call:
    """`used` is at every moment what the call has cost, should it end there."""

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
        translation = Translation(self.model)
        while body := translation.of(self.chat, limit):
            await self._send(body)
            if self._whole is None:
                return None
            if self._whole.message is not None:
                return self._without_key(self._whole.content)
            if self._whole.is_overflow or not translation.learn(body, self._whole.blame):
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
                if chunk := self._noted(data):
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
            content = b"".join([each async for each in self._received(_LARGEST_REPLY)])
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

    def _noted(self, data: bytes) -> dict[str, Any]:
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
