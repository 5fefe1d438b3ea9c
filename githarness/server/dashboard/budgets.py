"""This month's budgets, beside what has been spent of them."""

from collections.abc import Iterator, Mapping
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


class BudgetLine(NamedTuple):
    name: str
    filters: Mapping[str, str]  # those that list its calls
    spent: CostTotal
    limit: float | None


def budget_lines(service: Service, caller: Member) -> Iterator[BudgetLine]:
    if worker := _worker_budget(service):
        yield worker
    for member, spent, by_stage in member_budgets(service, caller):
        own = {"member": member.name}
        yield BudgetLine(member.name, own, spent, member.monthly_budget)
        for stage, limit in (member.stage_budgets or {}).items():
            in_stage = CostTotal.of_priced(by_stage.get(stage, 0))
            yield BudgetLine(f"{member.name}: {stage}", own | {"agent": stage}, in_stage, limit)


def member_budgets(service: Service, caller: Member) -> list[MemberBudget]:
    """Every member's for an admin, and otherwise the caller's own."""
    with service.database.begin() as session:
        shown = members.active_members(session) if caller.role == "admin" else [caller]
        by_stage = {
            row.name: members.spent_this_month(session, row.name) for row in shown if row.stage_budgets
        }
    spent = Stats(service.database, Period.month()).cost_by_member()
    return [MemberBudget(row, spent.get(row.name, CostTotal()), by_stage.get(row.name, {})) for row in shown]


def _worker_budget(service: Service) -> BudgetLine | None:
    """What the built-in worker has spent, and its `cost.monthly_budget`. Other workers count on their own disks."""
    if service.config.redis_url:
        return None
    try:
        usd, limit = Ledger("", None).spent().month, load_settings(lambda _: None).cost.monthly_budget
    except (LedgerError, UsageError):  # Each run reports these itself.
        return None
    name = "The worker's runs, pull requests included"
    return BudgetLine(name, {"source": "runs"}, CostTotal.of_priced(usd), limit)
