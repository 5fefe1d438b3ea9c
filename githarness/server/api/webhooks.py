"""`/webhooks/github`: checks a delivery's signature before parsing it, and queues its runs once."""

import hmac
import re
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import AliasPath, BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from githarness.hosts.commands import addresses_bot, parse_commands
from githarness.secrets import mask
from githarness.server.api import CurrentService, Service, parse_body, read_bytes
from githarness.server.config import PREFIX, WEB_ADDRESS
from githarness.server.db import advisory_lock, findings, queue
from githarness.server.db.schema import Delivery, RunRow

_CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
_WEBHOOK_KINDS = ("pull_request", "merge_group")
_NEW_CODE = ("opened", "synchronize", "reopened", "ready_for_review")
LARGEST_BODY = 2 * 2**20  # the events that are read hold a few texts of at most 65,536 characters

router = APIRouter()


def _at(*path: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class _IssuePayload(BaseModel):
    number: int = Field(gt=0, lt=2**31)
    title: str = ""
    head: _CommitId | None = _at("head", "sha")
    pull_request: object = None  # what makes an issue a pull request


class _CommentPayload(BaseModel):
    id: int
    body: str | None = None


class _MergeGroupPayload(BaseModel):
    base_sha: _CommitId
    head_sha: _CommitId
    head_ref: str


class _CheckPayload(BaseModel):
    head_sha: _CommitId
    external_id: str | None = None


class _WebhookPayload(BaseModel):
    """The fields of a delivery that the server reads."""

    action: str = ""
    repository: str = _at("repository", "full_name", default="")
    sender: str = _at("sender", "login", default="ghost")
    sender_type: str = _at("sender", "type", default="User")
    pull_request: _IssuePayload | None = None
    issue: _IssuePayload | None = None
    comment: _CommentPayload | None = None
    review_state: str | None = _at("review", "state")
    former_body: str | None = _at("changes", "body", "from")
    former_base: object = _at("changes", "base")
    merge_group: _MergeGroupPayload | None = None
    check_run: _CheckPayload | None = None
    check_suite: _CheckPayload | None = None


@router.post("/webhooks/github", status_code=202)
async def receive(request: Request, service: CurrentService) -> dict[str, Any]:
    body = await _signed_body(request, service)
    event, delivery_id = (request.headers.get(f"x-github-{name}", "") for name in ("event", "delivery"))
    if not all(re.fullmatch(r"[\w-]{1,100}", value) for value in (event, delivery_id)):
        raise HTTPException(400, "A delivery needs the headers X-GitHub-Event and X-GitHub-Delivery.")
    address = service.config.public_url or str(request.base_url).rstrip("/")
    return await run_in_threadpool(_handle, service, delivery_id, event, body, address)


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


def _handle(service: Service, delivery_id: str, event: str, body: bytes, address: str) -> dict[str, Any]:
    payload = parse_body(body, _WebhookPayload)
    if not service.config.serves(payload.repository):
        return {"runs": [], "note": f"The event is about no repository in {PREFIX}REPOSITORIES."}
    with service.database.begin() as session:
        runs = _queue_delivery(session, delivery_id, event, payload, address)
    for run_id in runs:
        service.send(run_id)
    return {"runs": runs}


def _queue_delivery(
    session: Session, delivery_id: str, event: str, payload: _WebhookPayload, address: str
) -> list[str]:
    """Queue the delivery's runs and return their ids. A redelivery queues nothing new."""
    advisory_lock(session, "queue")
    if seen := session.get(Delivery, delivery_id):
        return [seen.run_id]
    repository = payload.repository.lower()
    if event == "pull_request" and payload.pull_request and payload.action in ("closed", "reopened"):
        findings.set_closed(session, repository, payload.pull_request.number, payload.action == "closed")
    link = {"address": address} if re.fullmatch(WEB_ADDRESS, address) else {}  # The check links back to it.
    runs = [
        _queue_run(session, repository, wanted | {"payload": wanted["payload"] | link})
        for wanted in _runs_called_for(session, event, payload)
    ]
    if runs:
        session.add(Delivery(id=delivery_id, event=event, run_id=runs[0].id))
    return [run.id for run in runs]


def _runs_called_for(session: Session, event: str, payload: _WebhookPayload) -> list[dict[str, Any]]:
    action, group, rerun = payload.action, payload.merge_group, payload.check_run or payload.check_suite
    if event in ("check_run", "check_suite") and action == "rerequested" and rerun:
        return _reruns(session, payload.repository.lower(), rerun)
    if event == "merge_group" and action == "checks_requested" and group:
        details = {"base": group.base_sha, "ref": group.head_ref}
        return [{"number": None, "title": group.head_ref, "head": group.head_sha, "payload": details}]
    issue = payload.issue if payload.issue and payload.issue.pull_request else None
    subject = payload.pull_request or issue
    if subject is None:
        return []
    about = {"number": subject.number, "title": subject.title}
    if event == "pull_request" and (action in _NEW_CODE or (action == "edited" and payload.former_base)):
        return [about | {"head": subject.head, "payload": {}}]
    if _calls_for_reply_or_decision(event, payload):
        comment = payload.comment.id if payload.comment and action == "created" else None
        return [about | {"head": None, "payload": {"speaker": payload.sender, "comment": comment}}]
    return []


def _calls_for_reply_or_decision(event: str, payload: _WebhookPayload) -> bool:
    if event in ("issue_comment", "pull_request_review_comment") and payload.comment:
        if payload.action == "created":
            return payload.sender_type != "Bot" and addresses_bot(payload.comment.body or "")
        # Editing or deleting a command withdraws its decision.
        texts = filter(None, [payload.comment.body, payload.former_body])
        return any(parse_commands(text) and addresses_bot(text) for text in texts)
    if event == "pull_request_review":
        return payload.action != "edited" and (payload.review_state or "").lower() != "commented"
    return event == "pull_request_review_thread"


def _reruns(session: Session, repository: str, rerun: _CheckPayload) -> list[dict[str, Any]]:
    """The runs to repeat, from the database: GitHub names no pull request for a fork's commit."""
    same = (RunRow.repository == repository, RunRow.head == rerun.head_sha, RunRow.kind.in_(_WEBHOOK_KINDS))
    runs = session.scalars(select(RunRow).where(*same).order_by(RunRow.created_at))
    latest = {run.lane: run for run in runs}
    return [
        {
            "number": run.number,
            "title": run.title,
            "head": None if run.number else run.head,  # an old commit's re-run must not supersede a newer one
            "payload": ({} if run.number else run.payload) | {"again": True},
        }
        for lane, run in latest.items()
        if (rerun.external_id or f"{lane} ").startswith(f"{lane} ")
    ]


def _queue_run(session: Session, repository: str, wanted: dict[str, Any]) -> RunRow:
    number, head = wanted["number"], wanted["head"]
    lane, duplicate = f"{repository}#{number or head}", None
    for run in session.scalars(select(RunRow).where(RunRow.lane == lane, RunRow.state != "finished")).all():
        if head and run.head not in (None, head):
            queue.cancel(session, run.id, "superseded")
        elif (run.state, run.head, run.payload) == ("queued", head, wanted["payload"]):
            duplicate = run
    columns = wanted | {"title": mask(wanted["title"] or ""), "lane": lane}
    kind = "pull_request" if number else "merge_group"
    return duplicate or queue.submit(session, kind, repository, **columns)
