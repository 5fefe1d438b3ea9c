"""Rendering the dashboard's pages: no script, one inline style sheet, and every value as text."""

from base64 import b64encode
from functools import cache
from hashlib import sha256

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from githarness.report.wording import money
from githarness.resources import templates
from githarness.server.results import storable
from githarness.text import plural, printable, shorten, split_lines


def page(name: str, status_code: int = 200, /, **values: object) -> HTMLResponse:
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
    response = page("sign_in", 401, destination=destination, problem=problem)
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
    """Escaping leaves in the characters that reorder text, and those that UTF-8 cannot hold."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, split_lines(storable(value))))
    return value


def _phrase(value: object) -> str:
    """A field of an event, without JSON's punctuation."""
    if isinstance(value, dict):
        value = [f"{name}: {_phrase(each)}" for name, each in value.items()]
    return ", ".join(map(_phrase, value)) if isinstance(value, list) else str(value)


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
