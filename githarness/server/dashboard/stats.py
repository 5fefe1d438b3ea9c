"""The dashboard's statistics. The database adds up, so no page loads a row per run or call."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, CompoundSelect, and_, func, select, true, tuple_, union_all

from githarness.server.dashboard.period import Period
from githarness.server.db import Database, fetch
from githarness.server.db.schema import (
    RUN_DAY,
    SPEND_DAY,
    UNTRACKED,
    FindingRow,
    Patch,
    PullRequestRow,
    RunRow,
    Spend,
)

Grouping = Literal["repository", "member", "agent"]
CostSource = Literal["runs", "gateway"]

# Trimming every character but the slash from a path's end leaves its folder, in SQLite and PostgreSQL alike.
AREA = func.rtrim(FindingRow.path, func.replace(FindingRow.path, "/", ""))
COST: tuple[Any, Any, Any] = (
    func.coalesce(func.sum(Spend.usd), 0.0),
    func.count(),
    func.count() - func.count(Spend.usd),
)
FROM_SOURCE = {"runs": Spend.repository.is_not(None), "gateway": Spend.repository.is_(None)}
NO_AUTHOR = "-"  # No account on a code host has this name.
_GROUPS: dict[Grouping, tuple[Any, ...]] = {
    "member": (Spend.member, Spend.author),
    "repository": (Spend.repository,),
    "agent": (Spend.stage,),
}


@dataclass(frozen=True)
class CostTotal:
    usd: float = 0.0  # of the calls that have a price
    calls: int = 0
    unpriced: int = 0

    @classmethod
    def of_priced(cls, usd: float) -> "CostTotal":
        """A sum that leaves out unknown prices. At zero it shows as nothing, since such calls are not free."""
        return cls(usd, calls=1 if usd else 0)

    def __add__(self, other: "CostTotal") -> "CostTotal":
        return CostTotal(self.usd + other.usd, self.calls + other.calls, self.unpriced + other.unpriced)


class Group(NamedTuple):
    """Some of the calls, with the filter that lists them."""

    label: str
    filter: str
    value: str


class FindingCount(NamedTuple):
    state: str
    severity: str
    rule: str
    needs_approval: bool
    outcome: str | None
    number: int


@dataclass(frozen=True)
class Stats:
    """Statistics of a period, in one repository or all."""

    database: Database
    period: Period
    repository: str = ""

    def in_repository(self, table: type[RunRow | FindingRow | Spend | PullRequestRow]) -> ColumnElement[bool]:
        return table.repository == self.repository if self.repository else true()

    def covers(self, table: type[RunRow | Spend]) -> ColumnElement[bool]:
        moment = Spend.time if issubclass(table, Spend) else table.created_at
        return and_(moment >= self.period.start, moment < self.period.end, self.in_repository(table))

    def covers_findings(self, state: str) -> ColumnElement[bool]:
        """Open findings count whatever their age, and the others if they were first seen in the period."""
        is_recent = and_(FindingRow.created_at >= self.period.start, FindingRow.created_at < self.period.end)
        is_open = FindingRow.state == "open"
        # With OR, SQLite reads every row rather than one index.
        is_either = ~(~is_open & ~is_recent) & (FindingRow.state != UNTRACKED)
        chosen = {"open": is_open, "all": is_either}.get(state, (FindingRow.state == state) & is_recent)
        return chosen & self.in_repository(FindingRow)

    def _on_days(self, day: Any) -> ColumnElement[bool]:
        """The period, in the form that the daily indexes serve."""
        return and_(day >= self.period.first, day < self.period.first + timedelta(self.period.days))

    def runs_by_day(self) -> dict[str, dict[str, int]]:
        """By outcome, or by state until there is one; then by date."""
        keys = (RUN_DAY, RunRow.outcome, RunRow.state)
        covered = self.covers(RunRow) if self.repository else true()
        query = select(*keys, func.count()).where(self._on_days(RUN_DAY), covered).group_by(*keys)
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        for date, outcome, state, number in fetch(self.database, query):
            counts[outcome or state][str(date)] = number
        return dict(counts)

    def holding_runs(self) -> CompoundSelect[Any]:
        """For each open pull request whose check has not passed, the run under way or else its last verdict."""
        is_under_way = and_(RunRow.state.in_(("queued", "running")), RunRow.number.is_not(None))
        pull = (RunRow.repository, RunRow.number)
        running = func.min(RunRow.id).filter(RunRow.state == "running")
        under_way = select(func.coalesce(running, func.min(RunRow.id))).where(is_under_way).group_by(*pull)
        held = select(PullRequestRow.run_id).filter_by(is_held=True, is_closed=False)
        key = tuple_(PullRequestRow.repository, PullRequestRow.number)
        return union_all(
            under_way.having(self.in_repository(RunRow)),
            held.where(self.in_repository(PullRequestRow), key.not_in(select(*pull).where(is_under_way))),
        )

    def held_pull_requests(self) -> int:
        [(number,)] = fetch(self.database, select(func.count()).select_from(self.holding_runs().subquery()))
        return int(number)

    def cost(self, *conditions: ColumnElement[bool]) -> CostTotal:
        query = select(*COST).where(self._on_days(SPEND_DAY), self.in_repository(Spend), *conditions)
        return CostTotal(*fetch(self.database, query)[0])

    def cost_by_member(self) -> dict[str | None, CostTotal]:
        query = select(Spend.member, *COST).where(self._on_days(SPEND_DAY), Spend.member.is_not(None))
        costs: dict[str | None, CostTotal] = defaultdict(CostTotal)
        for name, *sums in fetch(self.database, query.group_by(SPEND_DAY, Spend.member)):
            costs[name] += CostTotal(*sums)
        return dict(costs)

    def cost_by_source(self, whole: CostTotal) -> dict[CostSource, CostTotal]:
        """Split the period's cost. Subtracting saves adding up every run's calls again."""
        gateway = self.cost(FROM_SOURCE["gateway"])
        usd = round(whole.usd - gateway.usd, 8)
        runs = CostTotal(abs(usd), whole.calls - gateway.calls, whole.unpriced - gateway.unpriced)
        return {"gateway": gateway, "runs": runs}

    def cost_by_day(self, by: Grouping) -> dict[Group, dict[str, CostTotal]]:
        """By member, repository or agent, the costliest first; then by date."""
        keys = (SPEND_DAY, *_GROUPS[by])
        query = select(*COST, *keys).where(self._on_days(SPEND_DAY), self.in_repository(Spend))
        costs: dict[tuple[Any, ...], dict[str, CostTotal]] = defaultdict(dict)
        for usd, calls, unpriced, date, *names in fetch(self.database, query.group_by(*keys)):
            costs[tuple(names)][str(date)] = CostTotal(usd, calls, unpriced)
        groups = [(_group(by, *names), days) for names, days in costs.items()]
        return dict(sorted(groups, key=lambda item: (-sum(cost.usd for cost in item[1].values()), item[0])))

    @cached_property
    def _finding_counts(self) -> list[FindingCount]:
        keys = [getattr(FindingRow, name) for name in FindingCount._fields[:-1]]
        query = select(*keys, func.count()).where(self.covers_findings("all")).group_by(*keys)
        return [FindingCount(*row) for row in fetch(self.database, query)]

    def findings(self, **wanted: object) -> int:
        """Count the findings that have these fields of `FindingCount`. An empty text, or `all`, takes any."""
        fields = {name: value for name, value in wanted.items() if value not in ("", "all")}
        return sum(row.number for row in self._finding_counts if fields.items() <= row._asdict().items())

    def rules(self) -> list[str]:
        rules = {row.rule for row in self._finding_counts}
        return sorted(rules, key=lambda rule: (-self.findings(rule=rule), rule))

    def proposals(self) -> Counter[str]:
        """By decision."""
        query = (
            select(Patch.decision, func.count())
            .join(RunRow)
            .where(RunRow.kind == "task", self.covers(RunRow))
        )
        rows = fetch(self.database, query.group_by(Patch.decision))
        return Counter({decision or "waiting": number for decision, number in rows})

    def busiest_areas(self, state: str, limit: int) -> list[tuple[tuple[str, str], Counter[str]]]:
        """Each repository and folder with its findings by severity."""
        keys = (FindingRow.repository, AREA.label("area"), FindingRow.severity)
        query = select(*keys, func.count()).where(self.covers_findings(state)).group_by(*keys)
        areas: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for repository, area, severity, number in fetch(self.database, query):
            areas[repository, area or "/"][severity] = number
        return sorted(areas.items(), key=lambda item: (-item[1].total(), item[0]))[:limit]

    def run_costs(self, runs: Sequence[RunRow]) -> dict[str, CostTotal]:
        query = select(Spend.run_id, *COST).where(Spend.run_id.in_([run.id for run in runs]))
        rows = fetch(self.database, query.group_by(Spend.run_id))
        return {run_id: CostTotal(*sums) for run_id, *sums in rows}


def _group(by: Grouping, name: str | None, author: str | None = None) -> Group:
    if name is not None:
        return Group(name, by, name)
    if by == "repository":
        return Group("Gateway calls", "source", "gateway")
    if author:
        return Group(f"Pull requests by {author}", "author", author)
    return Group("Merge queues, and pull requests of no recorded author", "author", NO_AUTHOR)


def total(costs: dict[Any, CostTotal]) -> CostTotal:
    return sum(costs.values(), CostTotal())
