"""Members, their tokens and their budgets.

Money is reserved before it is spent, so a budget holds however many calls are under way.
"""

import re
import secrets
from datetime import timedelta
from hashlib import sha256
from math import inf
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, delete, func, or_, select, update
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.llm.prices import price
from githarness.llm.routing import Model
from githarness.server.db import advisory_lock
from githarness.server.db.schema import Hold, Member, RunRow, Spend, Token, now

_ROUNDING_USD = 1e-9


class OverBudget(UsageError):
    pass


class _Balance(NamedTuple):
    name: str
    budget: float
    left: float
    held: float


def save_member(session: Session, name: str, **columns: Any) -> Member:
    """Add a member, or change the `role` or `monthly_budget` of one. Revoked tokens stay revoked."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,99}", name):
        raise UsageError("A member's name is up to 100 letters, digits and `._@-`.")
    if not 0 <= (columns.get("monthly_budget") or 0) < float("inf"):
        raise UsageError("A budget is a number of dollars, zero or more.")
    advisory_lock(session, "members")
    if (former := session.get(Member, name)) and former.revoked_at:
        columns = {"role": "member"} | columns
    member = session.merge(Member(name=name, revoked_at=None, **columns))
    session.flush()
    return member


def active_members(session: Session) -> list[Member]:
    return list(session.scalars(select(Member).where(Member.revoked_at.is_(None)).order_by(Member.name)))


def revoke_member(session: Session, name: str) -> None:
    active_member(session, name).revoked_at = now()
    live = update(Token).where(Token.member == name, Token.revoked_at.is_(None))
    session.execute(live.values(revoked_at=now()))


def create_token(session: Session, name: str) -> tuple[int, str]:
    """Return a new token's id and text. The text is long and random, so a plain hash stores it safely."""
    text = f"gith_{secrets.token_hex(24)}"
    token = Token(member=active_member(session, name).name, digest=_digest(text))
    session.add(token)
    session.flush()
    return token.id, text


def revoke_token(session: Session, token_id: int, owner: str | None = None) -> None:
    token = session.get(Token, token_id) if 0 < token_id < 2**31 else None
    if token is None or owner not in (None, token.member):
        raise UsageError(f"There is no token {token_id}. List the tokens to see their ids.")
    token.revoked_at = token.revoked_at or now()


def live_tokens(session: Session, owner: str | None = None) -> list[Token]:
    query = select(Token).where(Token.revoked_at.is_(None)).order_by(Token.id)
    return list(session.scalars(query.where(Token.member == owner) if owner else query))


def member_with(session: Session, token: str) -> Member | None:
    live = (Token.revoked_at.is_(None), Member.revoked_at.is_(None))
    return session.scalar(select(Member).join(Token).where(Token.digest == _digest(token), *live))


def first_admin_token(session: Session) -> str | None:
    """Create an admin and return their token, if the database has no member yet."""
    advisory_lock(session, "members")
    if session.scalar(select(Member).limit(1)):
        return None
    return create_token(session, save_member(session, "admin", role="admin").name)[1]


def active_member(session: Session, name: str) -> Member:
    member = session.get(Member, name) if name.isprintable() else None
    if member is None or member.revoked_at:
        raise UsageError(f"There is no member `{name}`. Add the member first.")
    return member


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def spent_this_month(session: Session, member: str) -> dict[str, float]:
    """USD by stage, of the calls whose price is known."""
    first = now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    query = select(Spend.stage, func.sum(Spend.usd)).where(Spend.member == member, Spend.time >= first)
    return {stage: usd or 0.0 for stage, usd in session.execute(query.group_by(Spend.stage))}


def require_budget(session: Session, member: str) -> None:
    """Raise `OverBudget` if the member has nothing left this month."""
    _affordable(_balances(session, member, None), member, 0, 0)


def reserve(session: Session, hold: Hold, least: float, seconds: float | None = None) -> float | None:
    """Reserve `hold.usd`, or what is left of the budget. Return None if other holds must settle first.

    Without `seconds`, the hold's id is that of a run, and it lasts while that is running.
    """
    advisory_lock(session, f"budget {hold.member}")
    session.execute(delete(Hold).where(Hold.member == hold.member, or_(Hold.id == hold.id, ~_is_live())))
    balances = _balances(session, hold.member, hold.stage)
    usd = _affordable(balances, hold.member, least, hold.usd)
    if any(usd > balance.left - balance.held + _ROUNDING_USD for balance in balances):
        return None
    hold.usd, hold.expires = usd, now() + timedelta(seconds=seconds) if seconds else None
    session.add(hold)
    return usd


def settle(session: Session, hold: Hold, spend: Spend | None) -> None:
    advisory_lock(session, f"budget {hold.member}")
    session.execute(delete(Hold).where(Hold.id == hold.id))
    if spend:
        session.add(spend)


def require_price(member: Member, stage: str | None, model: Model) -> None:
    """Refuse a model of unknown price if the member has a budget to keep."""
    has_budget = member.monthly_budget is not None or stage in (member.stage_budgets or {})
    if has_budget and price(model, 1, 1) is None:
        raise OverBudget(
            f"The price of {model.name} is unknown, so {member.name}'s budget cannot be kept. "
            "Ask an admin for another model, or to lift the budget."
        )


def _affordable(balances: list[_Balance], member: str, least: float, most: float) -> float:
    for balance in balances:
        if balance.left <= 0 or balance.left < least:
            raise OverBudget(
                f"{member} has {max(balance.left, 0):.4f} USD left of this month's {balance.name} "
                f"({balance.budget:g} USD), which is too little. Ask an admin to raise it."
            )
    return min(most, min((balance.left for balance in balances), default=inf))


def _balances(session: Session, member: str, stage: str | None) -> list[_Balance]:
    row, balances = session.get_one(Member, member), []
    # Holds are read first: a run that ends in between is then counted twice, not missed.
    holds = session.scalars(select(Hold).where(Hold.member == member, _is_live())).all()
    spent = spent_this_month(session, member)
    if (budget := row.monthly_budget) is not None:
        held = sum(hold.usd for hold in holds)
        balances.append(_Balance("budget", budget, budget - sum(spent.values()), held))
    if stage and (budget := (row.stage_budgets or {}).get(stage)) is not None:
        held = sum(hold.usd for hold in holds if hold.stage == stage)
        balances.append(_Balance(f"budget for `{stage}`", budget, budget - spent.get(stage, 0), held))
    return balances


def _is_live() -> ColumnElement[bool]:
    running = select(RunRow.id).where(RunRow.state == "running")
    return or_(and_(Hold.expires.is_not(None), Hold.expires > now()), Hold.id.in_(running))
