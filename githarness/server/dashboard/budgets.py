"""This month's budgets, beside what has been spent of them."""

from collections.abc import Mapping
from typing import NamedTuple

from githarness.errors import UsageError
from githarness.llm.ledger import Ledger, LedgerError
from githarness.server.api import Service
from githarness.server.dashboard.period import Period
from githarness.server.dashboard.stats import CostTotal, Stats
from githarness.server.db import members
from githarness.server.db.schema import Member
from githarness.settings import load_settings


class MemberBudget(NamedTuple):
    member: Member
    spent: CostTotal
    spent_by_stage: Mapping[str, float]  # only if a stage has a budget


def member_budgets(service: Service, caller: Member) -> list[MemberBudget]:
    """Every member's for an admin, and otherwise the caller's own."""
    with service.database.begin() as session:
        shown = members.active_members(session) if caller.role == "admin" else [caller]
        by_stage = {
            row.name: members.spent_this_month(session, row.name) for row in shown if row.stage_budgets
        }
    spent = Stats(service.database, Period.month()).cost_by_member()
    return [MemberBudget(row, spent.get(row.name, CostTotal()), by_stage.get(row.name, {})) for row in shown]


def worker_budget(service: Service) -> tuple[float, float] | None:
    """What the built-in worker has spent, and its `cost.monthly_budget`. Other workers count on their own disks."""
    if service.config.redis_url:
        return None
    try:
        return Ledger("", None).spent().month, load_settings(lambda _: None).cost.monthly_budget
    except (LedgerError, UsageError):  # Each run reports these itself.
        return None
