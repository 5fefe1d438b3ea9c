"""The reasons that people gave for dismissing findings, kept for the reviews of later pull requests."""

from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from githarness.review.precedents import Precedent
from githarness.server.db.schema import PrecedentRow, storable

_MOST = 200


def replace(session: Session, repository: str, number: int, items: Sequence[Precedent]) -> None:
    pull = {"repository": repository, "number": number}
    gone = PrecedentRow.finding_id.not_in([item.id for item in items])
    session.execute(delete(PrecedentRow).filter_by(**pull).where(gone))
    for item in items:
        texts = {name: storable(text) for name, text in vars(item).items()}
        session.merge(PrecedentRow(finding_id=texts.pop("id"), **texts, **pull))


def earlier(session: Session, repository: str, number: int) -> list[Precedent]:
    """Those of the repository's other pull requests, newest first."""
    query = select(PrecedentRow).filter_by(repository=repository).where(PrecedentRow.number != number)
    rows = session.scalars(query.order_by(PrecedentRow.created_at.desc()).limit(_MOST))
    return [Precedent(row.finding_id, row.path, row.title, row.reason, row.author) for row in rows]
