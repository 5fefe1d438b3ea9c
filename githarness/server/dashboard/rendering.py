"""What every page takes from its request, and how a template becomes a response."""

import hmac
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, HTTPException, Query, Request
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from sqlalchemy import Select, select
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response

from githarness.findings import SEVERITIES
from githarness.report.wording import money, some_of
from githarness.resources import templates
from githarness.server.api import Caller, CurrentService
from githarness.server.dashboard.period import Period
from githarness.server.dashboard.stats import Stats
from githarness.server.db import fetch
from githarness.server.db.schema import RunRow, now, storable
from githarness.text import plural, printable, shorten, split_lines

COOKIE = "githarness_token"
PAGE_SIZE = 50
_SHARED_FILTERS = ("period", "days", "repository")


@dataclass
class View:
    request: Request
    service: CurrentService
    caller: Caller
    period: str = ""
    days: Annotated[int, Query(ge=1, le=366)] = 30
    repository: str = ""
    page: Annotated[int, Query(ge=1, le=1_000_000)] = 1

    def __post_init__(self) -> None:
        try:
            period = Period.parse(self.period or str(self.days))
        except ValueError:
            problem = (
                "The period must be 1 to 366 days, a month such as 2030-01, or a day such as 2030-01-31."
            )
            raise HTTPException(422, problem) from None
        self.stats = Stats(self.service.database, period, storable(self.repository).strip().lower())

    @cached_property
    def repositories(self) -> list[str]:
        """Those that are configured by name or have runs, and the chosen one."""
        with_runs = {name for (name,) in fetch(self.service.database, select(RunRow.repository).distinct())}
        named = {name for name in self.service.config.repositories if not name.endswith("*")}
        return sorted((with_runs | named | {self.stats.repository}) - {""})

    @cached_property
    def has_runs(self) -> bool:
        return bool(fetch(self.service.database, select(RunRow.id).limit(1)))

    @property
    def own_filters(self) -> dict[str, str]:
        """Those that mean something on this page alone."""
        query = self.request.query_params
        return {
            name: value for name, value in query.items() if value and name not in (*_SHARED_FILTERS, "page")
        }

    @property
    def form_key(self) -> str:
        return form_key(self.request)

    def rows(self, query: Select[Any], size: int = PAGE_SIZE) -> tuple[Sequence[Any], bool]:
        """This page of `query`, and whether another follows."""
        rows = fetch(self.service.database, query.offset((self.page - 1) * size).limit(size + 1))
        return [row for (row,) in rows[:size]], len(rows) > size

    def link(self, path: str = "", /, **changes: object) -> str:
        """A link to another page keeps the period and repository. One to this page keeps every filter."""
        shared = {name: self.request.query_params.get(name) for name in _SHARED_FILTERS}
        query = shared | ({} if path else self.own_filters) | changes
        encoded = urlencode({name: value for name, value in query.items() if value}, safe="/")
        return f"{path or quote(self.request.url.path)}?{encoded}".removesuffix("?")

    def on_host(self, repository: str, *parts: object) -> str:
        path = "/".join(map(str, (repository, *parts)))
        return f"{self.service.config.github_url.rstrip('/')}/{quote(path, errors='replace')}"

    def show(self, name: str, /, **values: object) -> Response:
        return render_page(name, view=self, stats=self.stats, severities=SEVERITIES, now=now(), **values)


CurrentView = Annotated[View, Depends(View)]


def form_key(request: Request) -> str:
    """What each form sends back. Another site can make a browser send the cookie, but cannot work this out."""
    return hmac.new(request.cookies.get(COOKIE, "").encode(errors="replace"), b"form", sha256).hexdigest()


def wants_page(connection: HTTPConnection) -> bool:
    return "text/html" in connection.headers.get("accept", "")


def own_address(asked: str) -> str:
    """`asked` if it is a path on this server, and otherwise the first page's."""
    return asked if re.fullmatch(r"/(?![/\\])[!-~]*", asked) else "/"


def render_page(name: str, status_code: int = 200, /, **values: object) -> HTMLResponse:
    (style, style_hash), (script, script_hash) = _inline("style.css"), _inline("script.js")
    html = _environment().get_template(f"dashboard/{name}.html.j2").render(values, style=style, script=script)
    headers = {
        "Content-Security-Policy": f"default-src 'none'; style-src '{style_hash}'; script-src '{script_hash}'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(html, status_code, headers)


def sign_in_page(destination: str, problem: str = "") -> HTMLResponse:
    response = render_page("sign_in", 401, destination=destination, problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def error_page(request: Request, status_code: int, problem: str) -> HTMLResponse:
    title = "That value cannot be used" if status_code in (400, 422) else HTTPStatus(status_code).phrase
    if problem == title:
        problem = "There is no page at this address."
    # A form's page is where it was sent from. With a wrong value, the same page works without it.
    sent_from = re.sub(r"^https?://[^/]+", "", request.headers.get("referer", ""))
    back = request.url.path if (request.method, status_code) == ("GET", 422) else sent_from
    return render_page("error", status_code, title=title, problem=problem, back=own_address(back))


@cache
def _inline(name: str) -> tuple[Markup, str]:
    """A file's text, and the hash by which the content security policy admits it."""
    text = templates().get_template(f"dashboard/{name}").render()
    return Markup(text), f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"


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
    environment.filters |= {"money": _money, "counted": plural, "shorten": shorten, "duration": _duration}
    environment.filters |= {"number": "{:,}".format, "phrase": _phrase, "some_of": some_of}
    environment.filters |= {"lines": split_lines, "decimals": _decimals}
    return environment


def _visible(value: object) -> object:
    """Replace what HTML escaping leaves: characters that reorder text, or that UTF-8 cannot hold."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, split_lines(storable(value))))
    return value


def _decimals(amounts: Iterable[float | None]) -> int:
    """How many the smallest amount needs. A column shows all its amounts with that many."""
    return max((len(money(usd).partition(".")[2]) for usd in amounts if usd), default=2)


def _money(usd: float, decimals: int = 2) -> str:
    return money(usd) if _decimals([usd]) >= decimals else f"${usd:.{decimals}f}"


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
