"""The dashboard's routes. Each query has a transaction of its own, since in SQLite workers wait for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request
from sqlalchemy import Select, func, select
from sqlalchemy.orm import defer
from starlette.responses import Response

from githarness.findings import SEVERITIES, Severity
from githarness.server import charts, figures
from githarness.server.access import Caller, TheService
from githarness.server.figures import Cost, Grouping, Scope
from githarness.server.pages import page
from githarness.server.results import storable
from githarness.server.schema import Event, Finding, Run, Spend, now

PAGE_SIZE = 50
_AREAS = 10
_T = TypeVar("_T")

router = APIRouter(include_in_schema=False)


@dataclass
class _View:
    """What every page takes from its request."""

    request: Request
    service: TheService
    caller: Caller
    days: Annotated[int, Query(ge=1, le=366)] = 30
    repository: str = ""
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1

    @property
    def scope(self) -> Scope:
        return Scope(self.days, storable(self.repository).strip().lower())

    def ask(self, figure: Callable[..., _T], *arguments: object) -> _T:
        with self.service.database.begin() as session:
            return figure(session, self.scope, *arguments)

    def rows(self, query: Select[Any], size: int = PAGE_SIZE) -> tuple[Sequence[Any], bool]:
        """This page of `query`, and whether another follows."""
        with self.service.database.begin() as session:
            rows = session.scalars(query.offset((self.page - 1) * size).limit(size + 1)).all()
        return rows[:size], len(rows) > size

    def run_costs(self, runs: Sequence[Run]) -> dict[str, Cost]:
        query = select(Spend.run_id, *figures.COST).where(Spend.run_id.in_([run.id for run in runs]))
        with self.service.database.begin() as session:
            rows = session.execute(query.group_by(Spend.run_id))
            return {str(run_id): Cost(usd, calls, unpriced) for run_id, usd, calls, unpriced in rows}

    def link(self, path: str = "", **changes: object) -> str:
        """Another page keeps the period and repository, and this one all its filters."""
        kept = ("days", "repository") + (() if path else ("by", "status", "severity", "area"))
        query = {name: self.request.query_params.get(name) for name in kept} | changes
        encoded = urlencode({name: value for name, value in query.items() if value}, safe="/")
        return f"{path or self.request.url.path}?{encoded}".removesuffix("?")

    def show(self, name: str, status_code: int = 200, /, **values: object) -> Response:
        return page(name, status_code, view=self, severities=SEVERITIES, now=now(), **values)


View = Annotated[_View, Depends(_View)]


@router.get("/")
def overview(view: View) -> Response:
    counts, costs = view.ask(figures.runs_by_day), view.ask(figures.cost_by_day, "agent")
    return view.show(
        "overview",
        runs={status: sum(counts.get(status, {}).values()) for status in charts.RUN_STATUSES},
        run_chart=charts.run_chart(view.scope.dates, counts),
        cost=sum(map(figures.total, costs.values()), Cost()),
        cost_chart=charts.cost_chart(view.scope.dates, costs),
        decided=view.ask(figures.decisions)[0],
        proposals=view.ask(figures.proposals),
    )


@router.get("/runs")
def runs(view: View, status: str = "") -> Response:
    query = select(Run).options(defer(Run.report), defer(Run.payload)).where(view.scope.covers(Run))
    if status:
        query = query.where(func.coalesce(Run.status, func.upper(Run.state)) == storable(status).upper())
    rows, more = view.rows(query.order_by(Run.created_at.desc(), Run.id))
    statuses = [each.lower() for each in charts.RUN_STATUSES]
    return view.show(
        "runs", runs=rows, more=more, costs=view.run_costs(rows), status=status, statuses=statuses
    )


@router.get("/runs/{run_id}")
def run(view: View, run_id: str) -> Response:
    with view.service.database.begin() as session:
        found = session.get(Run, storable(run_id))
    if found is None:
        return view.show("missing", 404)
    timeline = select(Event).where(Event.run_id == found.id).order_by(Event.time, Event.id)
    events, more = view.rows(timeline, 4 * PAGE_SIZE)
    cost = view.run_costs([found]).get(found.id, Cost())
    return view.show("run", run=found, report=found.report or {}, events=events, more=more, cost=cost)


@router.get("/findings")
def findings(view: View, severity: Literal[Severity, ""] = "", area: str = "") -> Response:
    query = select(Finding).where(view.scope.covers(Finding)).order_by(Finding.id.desc())
    if severity:
        query = query.where(Finding.severity == severity)
    if area:
        query = query.where(figures.AREA.in_(["" if area == "/" else storable(area)]))
    rows, more = view.rows(query)
    _, by_severity, by_rule = view.ask(figures.decisions)
    return view.show(
        "findings",
        findings=rows,
        more=more,
        severity=severity,
        area=area,
        by_severity=by_severity,
        by_rule=by_rule,
        areas=view.ask(figures.busiest_areas, _AREAS),
    )


@router.get("/cost")
def cost(view: View, by: Grouping = "repository") -> Response:
    only = view.caller.name if by == "member" and view.caller.role != "admin" else None
    costs = view.ask(figures.cost_by_day, by, only)
    totals = {name: figures.total(days) for name, days in costs.items()}
    first = (view.page - 1) * PAGE_SIZE
    return view.show(
        "cost",
        by=by,
        only=only,
        chart=charts.cost_chart(view.scope.dates, costs),
        total=figures.total(totals),
        groups=list(enumerate(totals.items()))[first : first + PAGE_SIZE],
        more=len(totals) > first + PAGE_SIZE,
        colours=charts.COLOURS,
    )
