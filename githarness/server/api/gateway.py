"""`/v1/chat/completions` and `/v1/models`: the server's models, paid for from members' budgets."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from functools import cache
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from githarness.agents.personas import load_personas
from githarness.llm.budget import SMALLEST_REPLY
from githarness.llm.prices import highest_price, listed_window, price
from githarness.llm.routing import Model
from githarness.llm.self_hosted import Window
from githarness.server.api import Caller, CurrentService, read_body
from githarness.server.api.chat_request import ChatRequest
from githarness.server.api.upstream import UpstreamCall
from githarness.server.db import Database, members
from githarness.server.db.schema import Hold, Member, Spend
from githarness.server.models import configured_models, server_settings

LARGEST_BODY = 8 * 2**20
_CALL_SECONDS = 1800
_WAITING_SECONDS = 120  # for the member's other calls to settle

router = APIRouter(prefix="/v1")


@router.get("/models")
def list_models() -> dict[str, Any]:
    listed = [
        {"id": name, "object": "model", "max_model_len": _window_of(model)}
        for name, model in _allowed_models().items()
    ]
    return {"object": "list", "data": listed}


@router.post("/chat/completions")
async def complete(request: Request, service: CurrentService, caller: Caller) -> Response:
    try:
        chat = await read_body(request, ChatRequest, LARGEST_BODY)
        call = UpstreamCall(_model_named(chat.model), chat, _stage_of(request, caller))
    except HTTPException as refusal:
        return _refused(refusal)
    return _Relay(service.database, caller, call, request)


class _Relay(Response):
    """Calls the provider while responding, so that the call is charged however the response ends."""

    def __init__(self, database: Database, member: Member, call: UpstreamCall, request: Request) -> None:
        super().__init__()
        self._database, self._member, self._call, self._request = database, member, call, request
        self._hold: Hold | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await (await self._response())(scope, receive, send)
        finally:
            await self._end()

    async def _response(self) -> Response:
        try:
            limit = await self._reply_limit()
            self._deadline = asyncio.get_running_loop().time() + _CALL_SECONDS
            async with asyncio.timeout_at(self._deadline):
                whole = await self._call.start(limit)
            if self._call.chat.stream:
                return StreamingResponse(self._events(), media_type="text/event-stream")
            response = Response(whole, media_type="application/json")
        except members.OverBudget as refusal:
            response = _refused(HTTPException(402, str(refusal)))
        except HTTPException as refusal:
            response = _refused(refusal)
        except TimeoutError:
            response = _refused(_too_slow())
        await self._end()  # Charge first, since the member may send the next request at once.
        return response

    async def _events(self) -> AsyncIterator[str]:
        chunks, last = self._call.chunks(), "[DONE]"
        try:
            while True:
                async with asyncio.timeout_at(self._deadline):
                    chunk = await anext(chunks, None)
                if chunk is None:
                    break
                yield f"data: {json.dumps(chunk)}\n\n"
        except HTTPException as refusal:
            last = json.dumps(_error(refusal))
        except TimeoutError:
            last = json.dumps(_error(_too_slow()))
        await self._end()
        yield f"data: {last}\n\n"

    async def _reply_limit(self) -> int:
        deadline = time.monotonic() + _WAITING_SECONDS
        while (limit := await run_in_threadpool(self._reserve)) is None:
            await asyncio.sleep(0.2)
            if time.monotonic() > deadline or await self._request.is_disconnected():
                raise HTTPException(429, "What is left of your budget is set aside for work under way.")
        return limit

    def _reserve(self) -> int | None:
        """The longest reply that can be paid for, or None while other calls must settle first."""
        call, most = self._call, self._call.chat.reply_tokens(self._call.model)
        members.require_price(self._member, call.stage, call.model)
        input_usd = highest_price(call.model, call.chat.most_input_tokens, 0) or 0.0
        per_token = (highest_price(call.model, call.chat.most_input_tokens, 1) or 0.0) - input_usd
        worst = input_usd + most * per_token
        hold = Hold(id=uuid4().hex, member=self._member.name, stage=call.stage, usd=worst)
        least = input_usd + min(most, SMALLEST_REPLY) * per_token
        try:
            with self._database.begin() as session:
                usd = members.reserve(session, hold, least, _CALL_SECONDS + 60)
        except members.OverBudget as refusal:
            needed = f" This call needs {least:.4f} USD set aside, at a token for each byte." if least else ""
            raise members.OverBudget(f"{refusal}{needed}") from None
        if usd is None:
            return None
        self._hold = hold
        return most if usd == worst else max(1, int((usd - input_usd) / per_token))

    async def _end(self) -> None:
        await run_in_threadpool(self._settle)
        await self._call.close()

    def _settle(self) -> None:
        call, spend = self._call, None
        if self._hold is None:
            return
        if used := call.used:
            spend = Spend(
                member=self._member.name,
                stage=call.stage,
                model=call.model.label,
                input_tokens=min(used.input, 2**31 - 1),
                output_tokens=min(used.output, 2**31 - 1),
                usd=price(call.model, used.input, used.output, used.cached, used.written),
            )
        with self._database.begin() as session:
            members.settle(session, self._hold, spend)
        self._hold = None


@cache
def _allowed_models() -> dict[str, Model]:
    return {model.name: model for model in configured_models(server_settings()) if model.base_url}


def _window_of(model: Model) -> int:
    return model.window or listed_window(model) or _window(model).tokens


@cache
def _window(model: Model) -> Window:
    return Window(model, 0.2)


def _model_named(name: str) -> Model:
    if not (models := _allowed_models()):
        raise HTTPException(424, "The server has no model to offer. Ask an admin to set its provider's key.")
    if name not in models:
        raise HTTPException(403, f"This server allows only {', '.join(models)}. Set GITHARNESS_MODEL to one.")
    return models[name]


def _stage_of(request: Request, member: Member) -> str:
    """The header is the member's own text, so only known names are kept or passed on."""
    stage = request.headers.get("x-githarness-stage", "")
    return stage if stage in _built_in_stages() or stage in (member.stage_budgets or {}) else "other"


@cache
def _built_in_stages() -> set[str]:
    return {"critique", "reflection", "answer", "route", "compact", *load_personas(lambda _: None)}


def _too_slow() -> HTTPException:
    return HTTPException(504, f"The provider did not finish within {_CALL_SECONDS} seconds.")


def _error(refusal: HTTPException) -> dict[str, Any]:
    return {"error": {"message": refusal.detail, "code": refusal.status_code}}


def _refused(refusal: HTTPException) -> Response:
    return JSONResponse(_error(refusal), refusal.status_code, refusal.headers)
