"""Members' budgets. Money is set aside before it is spent, so they hold however many calls are under way."""

from datetime import timedelta
from math import inf
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, delete, func, or_, select
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.llm.prices import price
from githarness.llm.routing import Model
from githarness.server.database import take_turn
from githarness.server.schema import Hold, Member, Run, Spend, now

_ROUNDING_USD = 1e-9


class OverBudget(UsageError):
    pass


class _Balance(NamedTuple):
    name: str
    budget: float
    left: float
    held: float


def spent_this_month(session: Session, member: str) -> dict[str, float]:
    """By stage, of the calls whose price is known."""
    first = now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    query = select(Spend.stage, func.sum(Spend.usd)).where(Spend.member == member, Spend.time >= first)
    return {stage: usd or 0.0 for stage, usd in session.execute(query.group_by(Spend.stage))}


def affordable(session: Session, member: str, stage: str | None, least: float, most: float) -> float:
    """Up to `most`, by what is spent already. Raises `OverBudget` if not even `least` is left."""
    return _affordable(_balances(session, member, stage), member, least, most)


def set_aside(session: Session, hold: Hold, least: float, seconds: float | None = None) -> float | None:
    """Hold `hold.usd`, or what is left of the budget. None: others' holds must settle first.

    Without `seconds`, the hold's id is that of a run, and it lasts while that is running.
    """
    take_turn(session, f"budget {hold.member}")
    session.execute(delete(Hold).where(Hold.member == hold.member, or_(Hold.id == hold.id, ~_is_live())))
    balances = _balances(session, hold.member, hold.stage)
    usd = _affordable(balances, hold.member, least, hold.usd)
    if any(usd > each.left - each.held + _ROUNDING_USD for each in balances):
        return None
    hold.usd, hold.expires = usd, now() + timedelta(seconds=seconds) if seconds else None
    session.add(hold)
    return usd


def settle(session: Session, hold: Hold, spend: Spend | None) -> None:
    take_turn(session, f"budget {hold.member}")
    session.execute(delete(Hold).where(Hold.id == hold.id))
    if spend:
        session.add(spend)


def require_price(member: Member, stage: str | None, model: Model) -> None:
    """An unknown price is not a price of 0."""
    has_budget = member.monthly_budget is not None or stage in (member.stage_budgets or {})
    if has_budget and price(model, 1, 1) is None:
        raise OverBudget(
            f"The price of {model.name} is unknown, so {member.name}'s budget cannot be kept. "
            "Ask an admin for another model, or to lift the budget."
        )


def _affordable(balances: list[_Balance], member: str, least: float, most: float) -> float:
    for each in balances:
        if each.left <= 0 or each.left < least:
            raise OverBudget(
                f"{member} has {max(each.left, 0):.4f} USD left of this month's {each.name} "
                f"({each.budget:g} USD), which is too little. Ask an admin to raise it."
            )
    return min(most, min((each.left for each in balances), default=inf))


def _balances(session: Session, member: str, stage: str | None) -> list[_Balance]:
    terms, balances = session.get_one(Member, member), []
    # Holds are read first: a run that ends in between is then counted twice, not missed.
    holds = session.scalars(select(Hold).where(Hold.member == member, _is_live())).all()
    spent = spent_this_month(session, member)
    if (budget := terms.monthly_budget) is not None:
        held = sum(each.usd for each in holds)
        balances.append(_Balance("budget", budget, budget - sum(spent.values()), held))
    if stage and (budget := (terms.stage_budgets or {}).get(stage)) is not None:
        held = sum(each.usd for each in holds if each.stage == stage)
        balances.append(_Balance(f"budget for `{stage}`", budget, budget - spent.get(stage, 0), held))
    return balances


def _is_live() -> ColumnElement[bool]:
    running = select(Run.id).where(Run.state == "running")
    return or_(and_(Hold.expires.is_not(None), Hold.expires > now()), Hold.id.in_(running))
