"""`/api/members/NAME/spending`: this month's cost by stage, and the stages' budgets."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field, RootModel
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from githarness.server.access import Admin, Caller, TheService
from githarness.server.bodies import read_body
from githarness.server.budgets import spent_this_month
from githarness.server.results import storable
from githarness.server.schema import Member

router = APIRouter(prefix="/api/members/{name}")

_Stage = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@router.get("/spending")
def show_spending(name: str, service: TheService, caller: Caller) -> dict[str, Any]:
    if caller.role != "admin" and caller.name != name:
        raise HTTPException(403, "Another member's spending takes an admin's token.")
    with service.database.begin() as session:
        member, by_stage = _member(session, name), spent_this_month(session, name)
    return {
        "spentUsd": sum(by_stage.values()),
        "byStage": by_stage,
        "monthlyBudget": member.monthly_budget,
        "stageBudgets": member.stage_budgets or {},
    }


@router.put("/stage-budgets")
async def set_stage_budgets(
    name: str, request: Request, service: TheService, _admin: Admin
) -> dict[str, float]:
    budgets = (await read_body(request, RootModel[dict[_Stage, _Dollars]], 2**14)).root

    def save() -> None:
        with service.database.begin() as session:
            _member(session, name).stage_budgets = budgets

    await run_in_threadpool(save)
    return budgets


def _member(session: Session, name: str) -> Member:
    if member := session.get(Member, storable(name)):
        return member
    raise HTTPException(404, "There is no such member. Add the member first.")
