"""The HTTP API. This module has what its routes share: the service, the caller and request bodies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from githarness.secrets import mask
from githarness.server.config import Config
from githarness.server.db import Database
from githarness.server.db.members import member_with
from githarness.server.db.schema import Member
from githarness.text import shorten

T = TypeVar("T", bound=BaseModel)


@dataclass(frozen=True)
class Service:
    config: Config
    database: Database
    send: Callable[[str], None] = lambda run_id: None  # Call it once a new run is committed.

    def authenticate(self, token: str) -> Member | None:
        if not token:
            return None
        with self.database.begin() as session:
            return member_with(session, token)


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _member(request: Request) -> Member:
    member: Member = request.state.member
    return member


def _admin(request: Request) -> Member:
    if _member(request).role != "admin":
        raise HTTPException(403, "This takes an admin's token.")
    return _member(request)


CurrentService = Annotated[Service, Depends(_service)]
Caller = Annotated[Member, Depends(_member)]
Admin = Annotated[Member, Depends(_admin)]


async def read_bytes(request: Request, most_bytes: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise HTTPException(413, f"The body may have at most {most_bytes:,} bytes.")
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut off.") from None
    return bytes(body)


async def read_body(request: Request, shape: type[T], most_bytes: int) -> T:
    return parse_body(await read_bytes(request, most_bytes), shape)


def json_body(shape: type[BaseModel], most_bytes: int) -> Any:
    """A dependency that reads the body. FastAPI's own has no size limit, and its errors repeat the input."""

    async def read(request: Request) -> BaseModel:
        return await read_body(request, shape, most_bytes)

    return Depends(read)


def parse_body(body: bytes, shape: type[T]) -> T:
    try:
        return shape.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problem = error.errors()[0]
        where = shorten(mask(".".join(map(str, problem["loc"]))), 100) or "The body"
        raise HTTPException(400, f"{where}: {problem['msg']}.") from None
