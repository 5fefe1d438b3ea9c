"""Finishing the checks that runs left pending: given up, superseded after a kill, or moved on to a newer head."""

import logging
from datetime import timedelta

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.hosts.github.api import ApiError
from githarness.server.check_run import CheckRun, is_pending
from githarness.server.config import Config
from githarness.server.database import Database, take_turn
from githarness.server.installation import installation_on
from githarness.server.schema import OpenCheck, Run, now

_GIVEN_UP = "The review could not be finished; the server's dashboard says why. Re-run this check."

_log = logging.getLogger(__name__)


def owe(session: Session, run: Run, head: str) -> None:
    session.merge(OpenCheck(lane=run.lane, head=head, run_id=run.id))


def settle(session: Session, run: Run, head: str) -> None:
    session.execute(delete(OpenCheck).filter_by(head=head, run_id=run.id))


def finish_abandoned(config: Config, database: Database) -> None:
    """What GitHub does not take now is tried again a lease later."""
    while True:
        with database.begin() as session:
            if not (check := _claim(session, config.lease_seconds)):
                return
            run = session.get_one(Run, check.run_id)
        try:
            _finish(config, run, check.head)
        except (UsageError, ApiError) as error:
            if isinstance(error, ApiError) and error.status not in (404, 422):
                raise
            _log.warning("The check of run %s cannot be finished. %s", run.id, error)
        with database.begin() as session:
            settle(session, run, check.head)


def _claim(session: Session, seconds: float) -> OpenCheck | None:
    """Only in an idle lane, which it then holds: a run there may give the same check a verdict."""
    take_turn(session, "queue")
    busy = select(Run.lane).where(Run.state.in_(("queued", "running")), Run.lane.is_not(None))
    is_free = or_(OpenCheck.held_until.is_(None), OpenCheck.held_until <= now())
    due = select(OpenCheck).where(is_free, OpenCheck.lane.not_in(busy))
    if check := session.scalar(due.order_by(OpenCheck.held_until.nulls_first()).limit(1)):
        check.held_until = now() + timedelta(seconds=seconds)
    return check


def _finish(config: Config, run: Run, head: str) -> None:
    app = installation_on(config, run.repository)
    if (run.status, run.head) == ("BLOCKED", head):
        if not (check := CheckRun(app, run, head)).has_verdict:
            check.finish(app, "BLOCKED", _GIVEN_UP)
    elif is_pending(app, run, head):
        CheckRun(app, run, head).finish(app, "CANCELED", "The run was canceled.")
