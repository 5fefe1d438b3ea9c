"""`/api/members` and `/api/tokens`. Admins manage everyone; a member sees their own tokens and spending."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, RootModel
from sqlalchemy.orm import Session

from githarness.server.api import Admin, Caller, CurrentService, json_body
from githarness.server.db import members
from githarness.server.db.schema import Member, MemberRole, storable

Stage = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_StageBudgets = RootModel[dict[Stage, Dollars]]
_LARGEST_BODY = 2**14

router = APIRouter(prefix="/api")


class _MemberBody(BaseModel, extra="forbid"):
    role: MemberRole = "member"
    monthly_budget: float | None = Field(default=None, alias="monthlyBudget")


@router.get("/members")
def list_members(service: CurrentService, _admin: Admin) -> list[dict[str, Any]]:
    with service.database.begin() as session:
        return list(map(_member_json, members.active_members(session)))


@router.put("/members/{name}")
def save_member(
    name: str,
    service: CurrentService,
    _admin: Admin,
    body: Annotated[_MemberBody, json_body(_MemberBody, _LARGEST_BODY)],
) -> dict[str, Any]:
    with service.database.begin() as session:
        return _member_json(members.save_member(session, name, **body.model_dump(exclude_unset=True)))


@router.delete("/members/{name}", status_code=204)
def revoke_member(name: str, service: CurrentService, _admin: Admin) -> None:
    with service.database.begin() as session:
        members.revoke_member(session, name)


@router.post("/members/{name}/tokens", status_code=201)
def create_token(name: str, service: CurrentService, _admin: Admin) -> dict[str, Any]:
    with service.database.begin() as session:
        token_id, text = members.create_token(session, name)
    return {"id": token_id, "member": name, "token": text}


@router.get("/tokens")
def list_tokens(service: CurrentService, caller: Caller) -> list[dict[str, Any]]:
    with service.database.begin() as session:
        tokens = members.live_tokens(session, _limited_to(caller))
    return [{"id": row.id, "member": row.member, "createdAt": f"{row.created_at:%FT%TZ}"} for row in tokens]


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(token_id: int, service: CurrentService, caller: Caller) -> None:
    with service.database.begin() as session:
        members.revoke_token(session, token_id, _limited_to(caller))


@router.get("/members/{name}/spending")
def show_spending(name: str, service: CurrentService, caller: Caller) -> dict[str, Any]:
    if caller.role != "admin" and caller.name != name:
        raise HTTPException(403, "Another member's spending takes an admin's token.")
    with service.database.begin() as session:
        member, by_stage = _find_member(session, name), members.spent_this_month(session, name)
    return {
        "spentUsd": sum(by_stage.values()),
        "byStage": by_stage,
        "monthlyBudget": member.monthly_budget,
        "stageBudgets": member.stage_budgets or {},
    }


@router.put("/members/{name}/stage-budgets")
def set_stage_budgets(
    name: str,
    service: CurrentService,
    _admin: Admin,
    body: Annotated[_StageBudgets, json_body(_StageBudgets, _LARGEST_BODY)],
) -> dict[str, float]:
    with service.database.begin() as session:
        _find_member(session, name).stage_budgets = body.root
    return body.root


def _find_member(session: Session, name: str) -> Member:
    if member := session.get(Member, storable(name)):
        return member
    raise HTTPException(404, "There is no such member. Add the member first.")


def _limited_to(caller: Member) -> str | None:
    return None if caller.role == "admin" else caller.name


def _member_json(member: Member) -> dict[str, Any]:
    return {"name": member.name, "role": member.role, "monthlyBudget": member.monthly_budget}
