"""The dashboard's pages and its sign-in form: no script, one inline style sheet, and every value as text."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from sqlalchemy import Select, func, select
from sqlalchemy.orm import defer
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse, RedirectResponse, Response

from githarness.findings import SEVERITIES, Severity
from githarness.report.wording import money
from githarness.resources import templates
from githarness.server.api import Caller, CurrentService, read_bytes
from githarness.server.dashboard.stats import (
    AREA,
    COLOURS,
    RUN_STATUSES,
    CostTotal,
    Grouping,
    Stats,
    cost_chart,
    run_chart,
    total,
)
from githarness.server.db import fetch
from githarness.server.db.schema import EventRow, FindingRow, RunRow, now, storable
from githarness.text import plural, printable, shorten, split_lines

COOKIE = "githarness_token"
PAGE_SIZE = 50
_AREAS = 10
_LONGEST_FORM = 4096
_OWN_PAGE = re.compile(r"/(runs(/\w+)?|findings|cost)?(\?[\w=&%.+/-]*)?", re.ASCII)

router = APIRouter(include_in_schema=False)


@dataclass
class _PageRequest:
    """What every page takes from its request."""

    request: Request
    service: CurrentService
    caller: Caller
    days: Annotated[int, Query(ge=1, le=366)] = 30
    repository: str = ""
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1

    @property
    def stats(self) -> Stats:
        return Stats(self.service.database, self.days, storable(self.repository).strip().lower())

    def rows(self, query: Select[Any], size: int = PAGE_SIZE) -> tuple[Sequence[Any], bool]:
        """This page of `query`, and whether another follows."""
        rows = fetch(self.service.database, query.offset((self.page - 1) * size).limit(size + 1))
        return [row for (row,) in rows[:size]], len(rows) > size

    def link(self, path: str = "", **changes: object) -> str:
        """A link to another page keeps the period and repository. One to this page keeps every filter."""
        kept = ("days", "repository") + (() if path else ("by", "status", "severity", "area"))
        query = {name: self.request.query_params.get(name) for name in kept} | changes
        encoded = urlencode({name: value for name, value in query.items() if value}, safe="/")
        return f"{path or self.request.url.path}?{encoded}".removesuffix("?")

    def show(self, name: str, status_code: int = 200, /, **values: object) -> Response:
        return render_page(name, status_code, view=self, severities=SEVERITIES, now=now(), **values)


CurrentPage = Annotated[_PageRequest, Depends(_PageRequest)]


@router.get("/")
def overview(view: CurrentPage) -> Response:
    counts, costs = view.stats.runs_by_day(), view.stats.cost_by_day("agent")
    return view.show(
        "overview",
        runs={status: sum(counts.get(status, {}).values()) for status in RUN_STATUSES},
        run_chart=run_chart(view.stats.dates, counts),
        cost=sum(map(total, costs.values()), CostTotal()),
        cost_chart=cost_chart(view.stats.dates, costs),
        decided=view.stats.decisions()[0],
        proposals=view.stats.proposals(),
    )


@router.get("/runs")
def runs(view: CurrentPage, status: str = "") -> Response:
    query = select(RunRow).where(view.stats.covers(RunRow))
    query = query.options(defer(RunRow.report), defer(RunRow.payload))
    if status:
        shown_status = func.coalesce(RunRow.status, func.upper(RunRow.state))
        query = query.where(shown_status == storable(status).upper())
    rows, more = view.rows(query.order_by(RunRow.created_at.desc(), RunRow.id))
    statuses = [name.lower() for name in RUN_STATUSES]
    return view.show(
        "runs", runs=rows, more=more, costs=view.stats.run_costs(rows), status=status, statuses=statuses
    )


@router.get("/runs/{run_id}")
def run(view: CurrentPage, run_id: str) -> Response:
    with view.service.database.begin() as session:
        found = session.get(RunRow, storable(run_id))
    if found is None:
        return view.show("missing", 404)
    timeline = select(EventRow).where(EventRow.run_id == found.id).order_by(EventRow.time, EventRow.id)
    events, more = view.rows(timeline, 4 * PAGE_SIZE)
    cost = view.stats.run_costs([found]).get(found.id, CostTotal())
    return view.show("run", run=found, report=found.report or {}, events=events, more=more, cost=cost)


@router.get("/findings")
def findings(view: CurrentPage, severity: Literal[Severity, ""] = "", area: str = "") -> Response:
    query = select(FindingRow).where(view.stats.covers(FindingRow)).order_by(FindingRow.id.desc())
    if severity:
        query = query.where(FindingRow.severity == severity)
    if area:
        query = query.where(AREA.in_(["" if area == "/" else storable(area)]))
    rows, more = view.rows(query)
    _, by_severity, by_rule = view.stats.decisions()
    return view.show(
        "findings",
        findings=rows,
        more=more,
        severity=severity,
        area=area,
        by_severity=by_severity,
        by_rule=by_rule,
        areas=view.stats.busiest_areas(_AREAS),
    )


@router.get("/cost")
def cost(view: CurrentPage, by: Grouping = "repository") -> Response:
    only = view.caller.name if by == "member" and view.caller.role != "admin" else None
    costs = view.stats.cost_by_day(by, only)
    totals = {name: total(days) for name, days in costs.items()}
    first = (view.page - 1) * PAGE_SIZE
    return view.show(
        "cost",
        by=by,
        only=only,
        chart=cost_chart(view.stats.dates, costs),
        total=total(totals),
        groups=list(enumerate(totals.items()))[first : first + PAGE_SIZE],
        more=len(totals) > first + PAGE_SIZE,
        colours=COLOURS,
    )


@router.post("/sign-in")
async def sign_in(request: Request, service: CurrentService) -> Response:
    """Turn a token into a cookie. A form without a token signs the browser out."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        return sign_in_page("/", "That form came from another site. Use this one.")
    try:
        body = await read_bytes(request, _LONGEST_FORM)
    except HTTPException:
        return sign_in_page("/", "That is too long to be a token.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    token, asked = form.get("token", "").strip(), form.get("destination", "")
    destination = asked if _OWN_PAGE.fullmatch(asked) else "/"
    response: Response
    if await run_in_threadpool(service.authenticate, token):
        # Behind a proxy that ends TLS, only the browser knows that the page came by HTTPS.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response = RedirectResponse(destination, 303)
        response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=secure)
    else:
        response = sign_in_page(destination, "That token is unknown or revoked." if token else "")
        response.delete_cookie(COOKIE)
    return response


def render_page(name: str, status_code: int = 200, /, **values: object) -> HTMLResponse:
    html = _environment().get_template(f"dashboard/{name}.html.j2").render(values, style=_style())
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    headers = {
        "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{digest}'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(html, status_code, headers)


def sign_in_page(destination: str, problem: str = "") -> HTMLResponse:
    response = render_page("sign_in", 401, destination=destination, problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


@cache
def _style() -> Markup:
    return Markup(templates().get_template("dashboard/style.css").render())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=templates().loader,
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"money": money, "counted": plural, "shorten": shorten, "duration": _duration}
    environment.filters |= {"number": "{:,}".format, "phrase": _phrase}
    return environment


def _visible(value: object) -> object:
    """Replace what HTML escaping leaves: characters that reorder text, or that UTF-8 cannot hold."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, split_lines(storable(value))))
    return value


def _phrase(value: object) -> str:
    """A field of an event, without JSON's punctuation."""
    if isinstance(value, dict):
        value = [f"{name}: {_phrase(item)}" for name, item in value.items()]
    return ", ".join(map(_phrase, value)) if isinstance(value, list) else str(value)


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
