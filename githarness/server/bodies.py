"""Reading a request's body: bounded, and with errors that repeat none of it."""

from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from githarness.secrets import mask
from githarness.text import shorten

T = TypeVar("T", bound=BaseModel)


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


def parse_body(body: bytes, shape: type[T]) -> T:
    try:
        return shape.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problem = error.errors()[0]
        where = shorten(mask(".".join(map(str, problem["loc"]))), 100) or "The body"
        raise HTTPException(400, f"{where}: {problem['msg']}.") from None
