"""The pages. Every member sees every run, finding and cost; a budget is shown to its member and to admins."""

from typing import Literal, get_args

from fastapi import APIRouter, HTTPException
from sqlalchemy import func, select
from sqlalchemy.orm import defer
from starlette.responses import Response

from githarness.findings import Rule, Severity
from githarness.hosts.publishing import WAIVABLE
from githarness.server.api import runs as run_api
from githarness.server.dashboard.budgets import budget_lines, member_budgets
from githarness.server.dashboard.charts import COLOURS, RUN_STATUSES, cost_chart, run_chart
from githarness.server.dashboard.period import Period
from githarness.server.dashboard.rendering import PAGE_SIZE, CurrentView, View
from githarness.server.dashboard.reports import obstacles, unreviewed_files
from githarness.server.dashboard.setup import needs
from githarness.server.dashboard.stats import (
    AREA,
    FROM_SOURCE,
    NO_AUTHOR,
    CostSource,
    CostTotal,
    Grouping,
    total,
)
from githarness.server.db import members
from githarness.server.db.findings import branch_of
from githarness.server.db.schema import (
    EventRow,
    FindingRow,
    FindingState,
    Patch,
    PullRequestRow,
    RunRow,
    Spend,
    storable,
)

_AREAS = 8

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(view: CurrentView) -> Response:
    config, counts, costs = view.service.config, view.stats.runs_by_day(), view.stats.cost_by_day("agent")
    address = config.public_url or str(view.request.base_url).rstrip("/")
    return view.show(
        "overview",
        needs=needs(config),
        webhook=f"{address}/webhooks/github",
        runs={status: sum(counts.get(status, {}).values()) for status in RUN_STATUSES},
        run_chart=run_chart(counts),
        cost=sum(map(total, costs.values()), CostTotal()),
        cost_chart=cost_chart(costs),
    )


@router.get("/runs")
def runs(
    view: CurrentView, status: str = "", proposal: Literal["waiting", "accepted", "rejected", ""] = ""
) -> Response:
    status = status.lower()
    if status not in ("", "holding", *RUN_STATUSES):
        raise HTTPException(422, f"The status must be one of: holding, {', '.join(RUN_STATUSES)}.")
    if status == "holding":
        query = select(RunRow).where(RunRow.id.in_(view.stats.holding_runs()))
    else:
        query = select(RunRow).where(view.stats.covers(RunRow)).options(defer(RunRow.report))
        if status:
            query = query.where(
                (RunRow.state if status in ("queued", "running") else RunRow.outcome) == status
            )
    if proposal:
        query = query.join(Patch).where(
            RunRow.kind == "task", Patch.decision == (None if proposal == "waiting" else proposal)
        )
    rows, more = view.rows(query.options(defer(RunRow.payload)).order_by(RunRow.created_at.desc()))
    return view.show(
        "runs",
        runs=rows,
        more=more,
        costs=view.stats.run_costs(rows),
        status=status,
        statuses=RUN_STATUSES,
        obstacles=obstacles,
    )


@router.get("/runs/{run_id}")
def run(view: CurrentView, run_id: str) -> Response:
    with view.service.database.begin() as session:
        if (found := session.get(RunRow, storable(run_id))) is None:
            raise HTTPException(404, "There is no such run. Old runs are deleted.")
        patch, branch = run_api.proposal_of(session, found), branch_of(found.kind, found.payload)
        same = select(FindingRow).filter_by(repository=found.repository, number=found.number, branch=branch)
        tracked = {row.finding_id: row for row in session.scalars(same)} if found.number or branch else {}
        pull = session.get(PullRequestRow, (found.repository, found.number)) if found.number else None
    timeline = select(EventRow).where(EventRow.run_id == found.id).order_by(EventRow.time, EventRow.id)
    events, more = view.rows(timeline, 4 * PAGE_SIZE)
    return view.show(
        "run",
        run=found,
        report=found.report or {},
        obstacles=list(obstacles(found.report)) if found.report else [],
        unreviewed=unreviewed_files(found.report or {}),
        tracked=tracked,
        pull=pull,
        waivable=WAIVABLE,
        patch=patch,
        may_decide=run_api.may_decide(view.caller, found),
        events=events,
        more=more,
        cost=view.stats.run_costs([found]).get(found.id, CostTotal()),
    )


@router.get("/findings")
def findings(
    view: CurrentView,
    state: Literal[FindingState, "all"] = "open",
    severity: Literal[Severity, ""] = "",
    rule: Literal[Rule, ""] = "",
    decision: Literal["dismissed", "approved", ""] = "",
    area: str = "",
) -> Response:
    wanted = {"severity": severity, "rule": rule, "outcome": decision}
    query = select(FindingRow).filter_by(**{name: value for name, value in wanted.items() if value})
    if area:
        query = query.where(AREA.in_(["" if area == "/" else storable(area)]))
    rows, more = view.rows(query.where(view.stats.covers_findings(state)).order_by(FindingRow.id.desc()))
    return view.show(
        "findings",
        findings=rows,
        more=more,
        state=state,
        states=(*get_args(FindingState), "all"),
        areas=view.stats.busiest_areas(state, _AREAS),
    )


@router.get("/cost")
def cost(view: CurrentView, by: Grouping = "repository") -> Response:
    costs = view.stats.cost_by_day(by)
    totals = {group: total(days) for group, days in costs.items()}
    first = (view.page - 1) * PAGE_SIZE
    return view.show(
        "cost",
        by=by,
        chart=cost_chart(costs),
        total=total(totals),
        groups=list(enumerate(totals.items()))[first : first + PAGE_SIZE],
        more=len(totals) > first + PAGE_SIZE,
        colours=COLOURS,
        month=Period.month(),
        budgets=list(budget_lines(view.service, view.caller)),
    )


@router.get("/calls")
def calls(
    view: CurrentView,
    member: str = "",
    author: str = "",
    agent: str = "",
    source: Literal[CostSource, ""] = "",
) -> Response:
    conditions = [
        column == storable(value) for column, value in ((Spend.member, member), (Spend.stage, agent)) if value
    ]
    if author == NO_AUTHOR:
        conditions.append(func.coalesce(Spend.member, Spend.author).is_(None))
    elif author:
        conditions.append(Spend.author == storable(author))
    if source:
        conditions.append(FROM_SOURCE[source])
    query = select(Spend).where(view.stats.covers(Spend), *conditions)
    rows, more = view.rows(query.order_by(Spend.time.desc()))
    return view.show("calls", calls=rows, more=more, total=view.stats.cost(*conditions))


@router.get("/members")
def member_list(view: CurrentView) -> Response:
    return members_page(view)


def members_page(view: View, new_token: tuple[str, str] | None = None) -> Response:
    """`new_token` is a member's name and the token just made for them."""
    with view.service.database.begin() as session:
        tokens = members.live_tokens(session)
    budgets = member_budgets(view.service, view.caller)
    return view.show("members", budgets=budgets, tokens=tokens, month=Period.month(), new_token=new_token)
