"""Members and their tokens. A token is random and long, so a plain hash is enough to store it."""

import re
import secrets
from hashlib import sha256
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.server.database import take_turn
from githarness.server.schema import Member, Token, now


def save_member(session: Session, name: str, **terms: Any) -> Member:
    """Add a member, or change the `role` or `monthly_budget` of one. Revoked tokens stay revoked."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,99}", name):
        raise UsageError("A member's name is up to 100 letters, digits and `._@-`.")
    if not 0 <= (terms.get("monthly_budget") or 0) < float("inf"):
        raise UsageError("A budget is a number of dollars, zero or more.")
    take_turn(session, "members")
    if (former := session.get(Member, name)) and former.revoked_at:
        terms = {"role": "member"} | terms
    member = session.merge(Member(name=name, revoked_at=None, **terms))
    session.flush()
    return member


def active_members(session: Session) -> list[Member]:
    return list(session.scalars(select(Member).where(Member.revoked_at.is_(None)).order_by(Member.name)))


def revoke_member(session: Session, name: str) -> None:
    _active(session, name).revoked_at = now()
    live = update(Token).where(Token.member == name, Token.revoked_at.is_(None))
    session.execute(live.values(revoked_at=now()))


def create_token(session: Session, name: str) -> tuple[int, str]:
    """Its id, and the text, which cannot be had again."""
    text = f"gith_{secrets.token_hex(24)}"
    token = Token(member=_active(session, name).name, digest=_digest(text))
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
    """Only a database without any member gets one."""
    take_turn(session, "members")
    if session.scalar(select(Member).limit(1)):
        return None
    return create_token(session, save_member(session, "admin", role="admin").name)[1]


def _active(session: Session, name: str) -> Member:
    member = session.get(Member, name) if name.isprintable() else None
    if member is None or member.revoked_at:
        raise UsageError(f"There is no member `{name}`. Add the member first.")
    return member


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
