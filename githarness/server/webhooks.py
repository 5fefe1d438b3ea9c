"""`/webhooks/github`. Nothing is parsed before its signature has been checked."""

import hmac
import re
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from githarness.server.access import TheService
from githarness.server.bodies import parse_body, read_bytes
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
    body = await read_bytes(request, LARGEST_BODY)
    expected = hmac.digest(secret.get_secret_value().encode(), body, "sha256").hex()
    if not hmac.compare_digest(signature, f"sha256={expected}"):
        raise refusal
    return body


def _queue(service: Service, delivery_id: str, event: str, body: bytes) -> dict[str, Any]:
    payload = parse_body(body, Payload)
    if not service.config.serves(payload.repository):
        return {"runs": [], "note": f"The event is about no repository in {PREFIX}REPOSITORIES."}
    with service.database.begin() as session:
        runs = accept(session, delivery_id, event, payload)
    if runs:
        service.wake()
    return {"runs": runs}
