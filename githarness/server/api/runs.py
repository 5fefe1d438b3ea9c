"""`/api/runs`. Every member sees every run; its owner or an admin cancels it and decides on its proposal."""

import asyncio
import time
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy import select
from sqlalchemy.orm import Session, defer
from starlette.concurrency import run_in_threadpool

from githarness.server.api import Caller, CurrentService, Service, json_body
from githarness.server.config import PREFIX
from githarness.server.db import members, outcomes, queue
from githarness.server.db.queue import AnyRunRequest, TaskRequest
from githarness.server.db.schema import EventRow, Member, Patch, RunRow, State, storable
from githarness.text import collapse_whitespace, shorten

_EVENTS_PER_PAGE = 500

router = APIRouter(prefix="/api/runs")


@router.post("", status_code=202)
def submit(
    service: CurrentService, caller: Caller, body: Annotated[AnyRunRequest, json_body(AnyRunRequest, 2**19)]
) -> dict[str, Any]:
    request = body.root
    if not service.config.serves(request.repository):
        raise HTTPException(403, f"That repository is not served here. Add it to {PREFIX}REPOSITORIES.")
    title = request.goal if isinstance(request, TaskRequest) else f"Review of {request.head}"
    with service.database.begin() as session:
        members.require_budget(session, caller.name)
        run = queue.submit(
            session,
            request.kind,
            request.repository,
            member=caller.name,
            title=shorten(collapse_whitespace(title), 200),
            payload=request.model_dump(by_alias=True, exclude_none=True),
            depends_on=request.depends_on,
        )
    service.send(run.id)
    return _summary(run)


@router.get("")
def list_runs(
    service: CurrentService,
    repository: str = "",
    member: str = "",
    state: State | None = None,
    before: str = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> list[dict[str, Any]]:
    filters = {"repository": repository.lower(), "member": member, "state": state}
    query = select(RunRow).filter_by(**{name: storable(value) for name, value in filters.items() if value})
    with service.database.begin() as session:
        if before:
            query = query.where(RunRow.created_at < _find_run(session, before).created_at)
        query = query.options(defer(RunRow.report)).order_by(RunRow.created_at.desc()).limit(limit)
        return list(map(_summary, session.scalars(query)))


@router.get("/{run_id}")
def show(run_id: str, service: CurrentService) -> dict[str, Any]:
    with service.database.begin() as session:
        return _details(session, _find_run(session, run_id))


@router.get("/{run_id}/events")
async def follow(
    run_id: str,
    service: CurrentService,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
) -> dict[str, Any]:
    deadline = time.monotonic() + wait
    while True:
        page = await run_in_threadpool(_events, service, run_id, after)
        if page["events"] or page["done"] or time.monotonic() >= deadline:
            return page
        await asyncio.sleep(0.25)


@router.post("/{run_id}/cancel", status_code=202)
def cancel(run_id: str, service: CurrentService, caller: Caller) -> dict[str, Any]:
    with service.database.begin() as session:
        run = _owned_run(session, run_id, caller)
        if run.state == "finished" and run.status != "CANCELED":
            raise HTTPException(409, f"The run has ended already, as {run.status}.")
        queue.cancel(session, run.id)
    return _summary(run)


@router.post("/{run_id}/accept")
def accept(run_id: str, service: CurrentService, caller: Caller) -> dict[str, Any]:
    return _decide(service, run_id, caller, "accepted")


@router.post("/{run_id}/reject")
def reject(run_id: str, service: CurrentService, caller: Caller) -> dict[str, Any]:
    return _decide(service, run_id, caller, "rejected")


@router.get("/{run_id}/patch")
def download(run_id: str, service: CurrentService, caller: Caller) -> Response:
    with service.database.begin() as session:
        patch = _patch_of(session, _owned_run(session, run_id, caller))
        if patch.decision != "accepted":
            raise HTTPException(409, "Only an accepted proposal has a patch.")
        headers = {"Content-Disposition": f'attachment; filename="{patch.run_id}.patch"'}
        return Response(patch.content, headers=headers, media_type="application/octet-stream")


def _events(service: Service, run_id: str, after: int) -> dict[str, Any]:
    with service.database.begin() as session:
        run = _find_run(session, run_id)
        query = select(EventRow).where(EventRow.run_id == run.id, EventRow.id > after).order_by(EventRow.id)
        events = session.scalars(query.limit(_EVENTS_PER_PAGE)).all()
    return {
        "events": [{"time": _time(row.time), "type": row.type, "data": row.data} for row in events],
        "after": events[-1].id if events else after,
        "done": run.state == "finished" and len(events) < _EVENTS_PER_PAGE,
    }


def _decide(service: Service, run_id: str, caller: Member, decision: str) -> dict[str, Any]:
    with service.database.begin() as session:
        run = _owned_run(session, run_id, caller)
        patch = _patch_of(session, run)
        if patch.decision not in (None, decision):
            raise HTTPException(409, f"The proposal is {patch.decision} already.")
        if patch.decision is None:
            patch.decision = decision
            if decision == "rejected":
                patch.content = b""
            assert run.report
            run.report = run.report | {"proposal": run.report["proposal"] | {"state": decision}}
            run.outcome = outcomes.outcome_of(run.kind, run.report)
            data = {"decision": decision, "member": caller.name}
            session.add(EventRow(run_id=run.id, type="proposal.decided", data=data))
        return _details(session, run)


def _find_run(session: Session, run_id: str) -> RunRow:
    if run := session.get(RunRow, storable(run_id)):
        return run
    raise HTTPException(404, "There is no such run. GET /api/runs lists them.")


def may_decide(caller: Member, run: RunRow) -> bool:
    return caller.role == "admin" or run.member == caller.name


def _owned_run(session: Session, run_id: str, caller: Member) -> RunRow:
    run = queue.locked(session, run_id) or _find_run(session, run_id)
    if not may_decide(caller, run):
        raise HTTPException(403, "Only the member who submitted this run, or an admin, may do that.")
    return run


def proposal_of(session: Session, run: RunRow) -> Patch | None:
    # An attempt that was cut off may have left a patch which the report does not describe.
    return session.get(Patch, run.id) if run.report and run.report["proposal"] else None


def _patch_of(session: Session, run: RunRow) -> Patch:
    if patch := proposal_of(session, run):
        return patch
    raise HTTPException(409, "This run has no proposal to decide on. See its state and its report.")


def _summary(run: RunRow) -> dict[str, Any]:
    return {
        "id": run.id,
        "kind": run.kind,
        "repository": run.repository,
        "member": run.member,
        "title": run.title,
        "head": run.head,
        "dependsOn": run.depends_on,
        "state": run.state,
        "status": run.status,
        "createdAt": _time(run.created_at),
        "startedAt": _time(run.started_at),
        "finishedAt": _time(run.finished_at),
    }


def _details(session: Session, run: RunRow) -> dict[str, Any]:
    patch = session.get(Patch, run.id)
    return _summary(run) | {"decision": patch and patch.decision, "report": run.report}


def _time(moment: datetime | None) -> str | None:
    return f"{moment.isoformat(timespec='milliseconds')}Z" if moment else None
