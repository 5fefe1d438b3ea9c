"""`/api/members` and `/api/tokens`. Admins manage everyone; a member lists and revokes their own tokens."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from githarness.server import members
from githarness.server.access import Admin, Caller, TheService
from githarness.server.bodies import read_body
from githarness.server.schema import Member, Role

router = APIRouter(prefix="/api")


class Terms(BaseModel, extra="forbid"):
    role: Role = "member"
    monthly_budget: float | None = Field(default=None, alias="monthlyBudget")


@router.get("/members")
def list_members(service: TheService, _admin: Admin) -> list[dict[str, Any]]:
    with service.database.begin() as session:
        return list(map(_shown, members.active_members(session)))


@router.put("/members/{name}")
async def save_member(name: str, request: Request, service: TheService, _admin: Admin) -> dict[str, Any]:
    terms = await read_body(request, Terms, 2**14)

    def save() -> Member:
        with service.database.begin() as session:
            return members.save_member(session, name, **terms.model_dump(exclude_unset=True))

    return _shown(await run_in_threadpool(save))


@router.delete("/members/{name}", status_code=204)
def revoke_member(name: str, service: TheService, _admin: Admin) -> None:
    with service.database.begin() as session:
        members.revoke_member(session, name)


@router.post("/members/{name}/tokens", status_code=201)
def create_token(name: str, service: TheService, _admin: Admin) -> dict[str, Any]:
    with service.database.begin() as session:
        token_id, text = members.create_token(session, name)
    return {"id": token_id, "member": name, "token": text}


@router.get("/tokens")
def list_tokens(service: TheService, caller: Caller) -> list[dict[str, Any]]:
    with service.database.begin() as session:
        tokens = members.live_tokens(session, _limited_to(caller))
    return [
        {"id": each.id, "member": each.member, "createdAt": f"{each.created_at:%FT%TZ}"} for each in tokens
    ]


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(token_id: int, service: TheService, caller: Caller) -> None:
    with service.database.begin() as session:
        members.revoke_token(session, token_id, _limited_to(caller))


def _limited_to(caller: Member) -> str | None:
    return None if caller.role == "admin" else caller.name


def _shown(member: Member) -> dict[str, Any]:
    return {"name": member.name, "role": member.role, "monthlyBudget": member.monthly_budget}
