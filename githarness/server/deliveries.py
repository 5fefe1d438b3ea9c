"""Which of GitHub's events call for a run, and queueing that run once."""

from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from githarness.hosts.decisions import commands_in
from githarness.secrets import mask
from githarness.server import jobs
from githarness.server.database import take_turn
from githarness.server.schema import Delivery, Run

_Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
_KINDS = ("pull_request", "merge_group")
_NEW_CODE = ("opened", "synchronize", "reopened", "ready_for_review")


def _at(*path: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class Subject(BaseModel):
    number: int = Field(gt=0, lt=2**31)
    title: str = ""
    head: _Commit | None = _at("head", "sha")
    pull_request: object = None  # what makes an issue a pull request


class Comment(BaseModel):
    id: int
    body: str | None = None


class Group(BaseModel):
    base_sha: _Commit
    head_sha: _Commit
    head_ref: str


class Rerun(BaseModel):
    head_sha: _Commit
    external_id: str | None = None


class Payload(BaseModel):
    """The little that is read of a delivery."""

    action: str = ""
    repository: str = _at("repository", "full_name", default="")
    sender: str = _at("sender", "login", default="ghost")
    pull_request: Subject | None = None
    issue: Subject | None = None
    comment: Comment | None = None
    review_state: str | None = _at("review", "state")
    former_body: str | None = _at("changes", "body", "from")
    former_base: object = _at("changes", "base")
    merge_group: Group | None = None
    check_run: Rerun | None = None
    check_suite: Rerun | None = None


def accept(session: Session, delivery_id: str, event: str, payload: Payload) -> list[str]:
    """The ids of the runs for this delivery: none if it calls for no work."""
    take_turn(session, "queue")
    if seen := session.get(Delivery, delivery_id):
        return [seen.run_id]
    runs = [_queued(session, payload.repository.lower(), each) for each in _wanted(session, event, payload)]
    if runs:
        session.add(Delivery(id=delivery_id, event=event, run_id=runs[0].id))
    return [run.id for run in runs]


def _wanted(session: Session, event: str, payload: Payload) -> list[dict[str, Any]]:
    action, group, rerun = payload.action, payload.merge_group, payload.check_run or payload.check_suite
    if event in ("check_run", "check_suite") and action == "rerequested" and rerun:
        return _again(session, payload.repository.lower(), rerun)
    if event == "merge_group" and action == "checks_requested" and group:
        details = {"base": group.base_sha, "ref": group.head_ref}
        return [{"number": None, "title": group.head_ref, "head": group.head_sha, "payload": details}]
    subject = payload.pull_request or (
        payload.issue if payload.issue and payload.issue.pull_request else None
    )
    if subject is None:
        return []
    about = {"number": subject.number, "title": subject.title}
    if event == "pull_request" and (action in _NEW_CODE or (action == "edited" and payload.former_base)):
        return [about | {"head": subject.head, "payload": {}}]
    if _may_decide_something(event, payload):
        comment = payload.comment.id if payload.comment and action == "created" else None
        return [about | {"head": None, "payload": {"speaker": payload.sender, "comment": comment}}]
    return []


def _may_decide_something(event: str, payload: Payload) -> bool:
    if event in ("issue_comment", "pull_request_review_comment") and payload.comment:
        texts = filter(None, [payload.comment.body, payload.former_body])
        return any(commands_in({"body": each}) and not each.startswith("<!-- githarness:") for each in texts)
    if event == "pull_request_review":
        return payload.action != "edited" and (payload.review_state or "").lower() != "commented"
    return event == "pull_request_review_thread"


def _again(session: Session, repository: str, rerun: Rerun) -> list[dict[str, Any]]:
    """From our own records, since GitHub names no pull request for a fork's commit."""
    same = (Run.repository == repository, Run.head == rerun.head_sha, Run.kind.in_(_KINDS))
    latest = {run.lane: run for run in session.scalars(select(Run).where(*same).order_by(Run.created_at))}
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


def _queued(session: Session, repository: str, wanted: dict[str, Any]) -> Run:
    number, head = wanted["number"], wanted["head"]
    lane, twin = f"{repository}#{number or head}", None
    for run in session.scalars(select(Run).where(Run.lane == lane, Run.state != "finished")).all():
        if head and run.head not in (None, head):
            jobs.cancel(session, run.id, "superseded")
        elif (run.state, run.head, run.payload) == ("queued", head, wanted["payload"]):
            twin = run
    columns = wanted | {"title": mask(wanted["title"] or ""), "lane": lane}
    return twin or jobs.submit(session, "pull_request" if number else "merge_group", repository, **columns)
