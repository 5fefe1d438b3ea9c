"""`/webhooks/github`. Nothing is parsed before its signature has been checked."""

import hmac
import re
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from githarness.server.access import TheService
from githarness.server.config import PREFIX
from githarness.server.deliveries import Payload, accept
from githarness.server.service import Service

LARGEST_BODY = 2 * 2**20  # the events that are read hold a few texts of at most 65,536 characters

router = APIRouter()


@router.post("/webhooks/github", status_code=202)
async def receive(request: Request, service: TheService) -> dict[str, Any]:
    body = await _signed_body(request, service)
    event, delivery_id = (request.headers.get(f"x-github-{name}", "") for name in ("event", "delivery"))
    if not all(re.fullmatch(r"[\w-]{1,100}", each) for each in (event, delivery_id)):
        raise HTTPException(400, "A delivery needs the headers X-GitHub-Event and X-GitHub-Delivery.")
    return await run_in_threadpool(_queue, service, delivery_id, event, body)


async def _signed_body(request: Request, service: Service) -> bytes:
    secret, signature = service.config.webhook_secret, request.headers.get("x-hub-signature-256", "")
    refusal = HTTPException(401, f"A delivery must be signed with the secret in {PREFIX}WEBHOOK_SECRET.")
    if not (secret and re.fullmatch(r"sha256=[0-9a-f]{64}", signature)):
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise HTTPException(413, f"A delivery may have at most {LARGEST_BODY:,} bytes.")
    except ClientDisconnect:
        raise refusal from None
    expected = hmac.digest(secret.get_secret_value().encode(), body, "sha256").hex()
    if not hmac.compare_digest(signature, f"sha256={expected}"):
        raise refusal
    return bytes(body)


def _queue(service: Service, delivery_id: str, event: str, body: bytes) -> dict[str, Any]:
    try:
        payload = Payload.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the body"
        raise HTTPException(400, f"This is not a GitHub event in JSON: {where}: {problem['msg']}.") from None
    if not service.config.serves(payload.repository):
        return {"runs": [], "note": f"The event is about no repository in {PREFIX}REPOSITORIES."}
    with service.database.begin() as session:
        runs = accept(session, delivery_id, event, payload)
    if runs:
        service.wake()
    return {"runs": runs}
