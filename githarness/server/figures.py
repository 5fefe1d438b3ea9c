"""The dashboard's sums. The database adds up, so that no page loads a row for each run, finding or call."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from githarness.server.schema import Finding, Patch, Run, Spend, now

Grouping = Literal["member", "repository", "agent"]

# Trimming every character but the slash from a path's end leaves its folder, in SQLite and PostgreSQL alike.
AREA = func.rtrim(Finding.path, func.replace(Finding.path, "/", ""))
COST: tuple[Any, Any, Any] = (
    func.coalesce(func.sum(Spend.usd), 0.0),
    func.count(),
    func.count() - func.count(Spend.usd),
)
_GROUPS = {"member": Spend.member, "repository": Spend.repository, "agent": Spend.stage}


@dataclass(frozen=True)
class Scope:
    """The last `days` UTC days, today included, in one repository or all."""

    days: int
    repository: str = ""

    @property
    def start(self) -> datetime:
        return datetime.combine(now().date() - timedelta(self.days - 1), time())

    @property
    def dates(self) -> list[str]:
        start = self.start
        return [f"{start + timedelta(offset):%Y-%m-%d}" for offset in range(self.days)]

    def covers(self, table: type[Run | Finding | Spend]) -> ColumnElement[bool]:
        moment = Spend.time if issubclass(table, Spend) else table.created_at
        recent = moment >= self.start
        return recent & (table.repository == self.repository) if self.repository else recent


@dataclass(frozen=True)
class Cost:
    usd: float = 0.0  # of the calls that have a price
    calls: int = 0
    unpriced: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.usd + other.usd, self.calls + other.calls, self.unpriced + other.unpriced)


@dataclass
class Decisions:
    findings: int = 0
    dismissible: int = 0  # only in a pull request can anyone dismiss or approve
    dismissed: int = 0
    approvable: int = 0
    approved: int = 0


def runs_by_day(session: Session, scope: Scope) -> dict[str, dict[str, int]]:
    """By status, then date."""
    day = func.date(Run.created_at)
    query = select(Run.status, Run.state, day, func.count()).where(scope.covers(Run))
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for status, state, date, number in session.execute(query.group_by(Run.status, Run.state, day)):
        counts[status or state.upper()][str(date)] = number
    return dict(counts)


def cost_by_day(
    session: Session, scope: Scope, by: Grouping, member: str | None = None
) -> dict[str | None, dict[str, Cost]]:
    """By member, repository or agent, the dearest first; then by date."""
    keys = (func.date(Spend.time), _GROUPS[by])
    costs: dict[str | None, dict[str, Cost]] = defaultdict(dict)
    query = select(*keys, *COST).where(scope.covers(Spend)).group_by(*keys)
    if member:
        query = query.where(Spend.member == member)
    for date, name, usd, calls, unpriced in session.execute(query):
        costs[name][str(date)] = Cost(usd, calls, unpriced)
    return dict(sorted(costs.items(), key=lambda item: (-total(item[1]).usd, item[0] or "")))


def total(costs: dict[Any, Cost]) -> Cost:
    return sum(costs.values(), Cost())


def decisions(session: Session, scope: Scope) -> tuple[Decisions, dict[str, Decisions], dict[str, Decisions]]:
    """In all, by severity and by rule."""
    keys = (Finding.severity, Finding.rule, Finding.needs_approval, Finding.outcome)
    query = select(*keys, func.count(), func.count(Finding.number)).where(scope.covers(Finding))
    whole = Decisions()
    by_severity: dict[str, Decisions] = defaultdict(Decisions)
    by_rule: dict[str, Decisions] = defaultdict(Decisions)
    for severity, rule, needs_approval, outcome, number, in_pulls in session.execute(query.group_by(*keys)):
        for tally in (whole, by_severity[severity], by_rule[rule]):
            tally.findings += number
            tally.dismissible += in_pulls
            tally.dismissed += in_pulls * (outcome == "dismissed")
            tally.approvable += in_pulls * needs_approval
            tally.approved += in_pulls * (needs_approval and outcome == "approved")
    return whole, dict(by_severity), dict(sorted(by_rule.items(), key=lambda item: -item[1].findings))


def proposals(session: Session, scope: Scope) -> Counter[str | None]:
    """By decision."""
    query = select(Patch.decision, func.count()).join(Run).where(scope.covers(Run)).group_by(Patch.decision)
    return Counter(dict(session.execute(query).all()))


def busiest_areas(session: Session, scope: Scope, limit: int) -> list[tuple[tuple[str, str], Counter[str]]]:
    """Each repository and folder with its findings by severity."""
    keys = (Finding.repository, AREA.label("area"), Finding.severity)
    query = select(*keys, func.count()).where(scope.covers(Finding)).group_by(*keys)
    areas: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for repository, area, severity, number in session.execute(query):
        areas[repository, area or "/"][severity] = number
    return sorted(areas.items(), key=lambda item: (-item[1].total(), item[0]))[:limit]
