"""The dashboard's statistics and charts. The database adds up, so no page loads a row per run or call."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from githarness.server.db import Database, fetch
from githarness.server.db.schema import FindingRow, Patch, RunRow, Spend, now

Grouping = Literal["member", "repository", "agent"]

# Trimming every character but the slash from a path's end leaves its folder, in SQLite and PostgreSQL alike.
AREA = func.rtrim(FindingRow.path, func.replace(FindingRow.path, "/", ""))
COST: tuple[Any, Any, Any] = (
    func.coalesce(func.sum(Spend.usd), 0.0),
    func.count(),
    func.count() - func.count(Spend.usd),
)
_GROUPS = {"member": Spend.member, "repository": Spend.repository, "agent": Spend.stage}
COLOURS = 6
RUN_STATUSES = ("SUCCEEDED", "FAILED", "BLOCKED", "CANCELED", "RUNNING", "QUEUED")


@dataclass(frozen=True)
class CostTotal:
    usd: float = 0.0  # of the calls that have a price
    calls: int = 0
    unpriced: int = 0

    def __add__(self, other: "CostTotal") -> "CostTotal":
        return CostTotal(self.usd + other.usd, self.calls + other.calls, self.unpriced + other.unpriced)


@dataclass
class DecisionCounts:
    findings: int = 0
    dismissible: int = 0  # only in a pull request can anyone dismiss or approve
    dismissed: int = 0
    approvable: int = 0
    approved: int = 0


@dataclass(frozen=True)
class Stats:
    """Statistics of the last `days` UTC days, today included, in one repository or all."""

    database: Database
    days: int
    repository: str = ""

    @property
    def start(self) -> datetime:
        return datetime.combine(now().date() - timedelta(self.days - 1), time())

    @property
    def dates(self) -> list[str]:
        start = self.start
        return [f"{start + timedelta(offset):%Y-%m-%d}" for offset in range(self.days)]

    def covers(self, table: type[RunRow | FindingRow | Spend]) -> ColumnElement[bool]:
        moment = Spend.time if issubclass(table, Spend) else table.created_at
        recent = moment >= self.start
        return recent & (table.repository == self.repository) if self.repository else recent

    def runs_by_day(self) -> dict[str, dict[str, int]]:
        """By status, then date."""
        day = func.date(RunRow.created_at)
        query = select(RunRow.status, RunRow.state, day, func.count()).where(self.covers(RunRow))
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        rows = fetch(self.database, query.group_by(RunRow.status, RunRow.state, day))
        for status, state, date, number in rows:
            counts[status or state.upper()][str(date)] = number
        return dict(counts)

    def cost_by_day(self, by: Grouping, member: str | None = None) -> dict[str | None, dict[str, CostTotal]]:
        """By member, repository or agent, the costliest first; then by date."""
        keys = (func.date(Spend.time), _GROUPS[by])
        costs: dict[str | None, dict[str, CostTotal]] = defaultdict(dict)
        query = select(*keys, *COST).where(self.covers(Spend)).group_by(*keys)
        if member:
            query = query.where(Spend.member == member)
        for date, name, usd, calls, unpriced in fetch(self.database, query):
            costs[name][str(date)] = CostTotal(usd, calls, unpriced)
        return dict(sorted(costs.items(), key=lambda item: (-total(item[1]).usd, item[0] or "")))

    def decisions(self) -> tuple[DecisionCounts, dict[str, DecisionCounts], dict[str, DecisionCounts]]:
        """Count findings and decisions on them: in all, by severity and by rule."""
        keys = (FindingRow.severity, FindingRow.rule, FindingRow.needs_approval, FindingRow.outcome)
        query = select(*keys, func.count(), func.count(FindingRow.number)).where(self.covers(FindingRow))
        whole = DecisionCounts()
        by_severity: dict[str, DecisionCounts] = defaultdict(DecisionCounts)
        by_rule: dict[str, DecisionCounts] = defaultdict(DecisionCounts)
        rows = fetch(self.database, query.group_by(*keys))
        for severity, rule, needs_approval, outcome, number, in_pulls in rows:
            for tally in (whole, by_severity[severity], by_rule[rule]):
                tally.findings += number
                tally.dismissible += in_pulls
                if outcome == "dismissed":
                    tally.dismissed += in_pulls
                if needs_approval:
                    tally.approvable += in_pulls
                    tally.approved += in_pulls if outcome == "approved" else 0
        return whole, dict(by_severity), dict(sorted(by_rule.items(), key=lambda item: -item[1].findings))

    def proposals(self) -> Counter[str | None]:
        """By decision."""
        query = select(Patch.decision, func.count()).join(RunRow).where(self.covers(RunRow))
        return Counter(dict(fetch(self.database, query.group_by(Patch.decision))))

    def busiest_areas(self, limit: int) -> list[tuple[tuple[str, str], Counter[str]]]:
        """Each repository and folder with its findings by severity."""
        keys = (FindingRow.repository, AREA.label("area"), FindingRow.severity)
        query = select(*keys, func.count()).where(self.covers(FindingRow)).group_by(*keys)
        areas: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for repository, area, severity, number in fetch(self.database, query):
            areas[repository, area or "/"][severity] = number
        return sorted(areas.items(), key=lambda item: (-item[1].total(), item[0]))[:limit]

    def run_costs(self, runs: Sequence[RunRow]) -> dict[str, CostTotal]:
        query = select(Spend.run_id, *COST).where(Spend.run_id.in_([run.id for run in runs]))
        rows = fetch(self.database, query.group_by(Spend.run_id))
        return {run_id: CostTotal(*sums) for run_id, *sums in rows}


def total(costs: dict[Any, CostTotal]) -> CostTotal:
    return sum(costs.values(), CostTotal())


@dataclass(frozen=True)
class Series:
    name: str | None
    style: str
    values: Mapping[str, float]  # by date


@dataclass(frozen=True)
class Chart:
    dates: list[str]
    series: list[Series]
    is_money: bool = False
    unpriced: Mapping[str, int] = field(default_factory=dict)  # calls, by date

    @property
    def tallest(self) -> float:
        return max(sum(series.values.get(date, 0) for series in self.series) for date in self.dates)

    @property
    def top(self) -> float:
        """A round number, with a round half, that no bar passes."""
        tallest = max(self.tallest, 0.02 if self.is_money else 2)
        unit = 10.0 ** math.floor(math.log10(tallest))
        return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= tallest)


def run_chart(dates: list[str], counts: Mapping[str, Mapping[str, int]]) -> Chart:
    return Chart(dates, [Series(name.lower(), name, counts[name]) for name in RUN_STATUSES if name in counts])


def cost_chart(dates: list[str], costs: Mapping[str | None, Mapping[str, CostTotal]]) -> Chart:
    """Daily cost. The first `COLOURS` groups get a colour each, and the rest share one."""
    series, unpriced = [], dict.fromkeys(dates, 0)
    rest: dict[str, float] = {}
    for place, (name, days) in enumerate(costs.items()):
        values = {} if place < COLOURS else rest
        for date, cost in days.items():
            values[date] = values.get(date, 0) + cost.usd
            unpriced[date] = unpriced.get(date, 0) + cost.unpriced
        if values is not rest:
            series.append(Series(name, f"series-{place}", values))
    return Chart(dates, [*series, Series("all others", "others", rest)] if rest else series, True, unpriced)
