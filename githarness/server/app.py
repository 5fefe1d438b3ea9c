"""`githarness serve`: starts the web application, and authenticates every request to it."""

import socket

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from githarness import __version__
from githarness.errors import UsageError
from githarness.secrets import mask
from githarness.server.api import Service, embeddings, gateway, members, metrics, runs, webhooks
from githarness.server.config import load_config
from githarness.server.dashboard import forms, pages
from githarness.server.dashboard.rendering import COOKIE, error_page, sign_in_page, wants_page
from githarness.server.db import open_database
from githarness.server.db.members import OverBudget, first_admin_token
from githarness.server.db.schema import Member
from githarness.server.models import server_settings
from githarness.server.worker.github_app import app_auth
from githarness.server.worker.tasks import dispatching

PUBLIC_ROUTES = {("GET", "/healthz"), ("POST", "/sign-in"), ("POST", "/webhooks/github")}


def create_app(service: Service) -> FastAPI:
    # The interactive docs would load their scripts from another host.
    app = FastAPI(title="githarness", version=__version__, docs_url=None, redoc_url=None)
    app.state.service = service
    app.add_middleware(RequireToken, service=service)
    for module in (members, embeddings, gateway, runs, pages, forms, metrics, webhooks):
        app.include_router(module.router)
    app.include_router(forms.sign_in_router)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for kind in (UsageError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _answer_error)
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    """A page for a browser, and JSON for a program."""
    is_page = wants_page(request) and not request.url.path.startswith(("/api/", "/v1/", "/webhooks/"))
    if isinstance(error, RequestValidationError):
        if not is_page:
            return await request_validation_exception_handler(request, error)
        error = HTTPException(422, " ".join(f"{item['loc'][-1]}: {item['msg']}." for item in error.errors()))
    elif isinstance(error, UsageError):
        error = HTTPException(402 if isinstance(error, OverBudget) else 400, mask(str(error)))
    elif not isinstance(error, HTTPException):
        error = HTTPException(500, "The server failed. Its log says why.")
    if is_page:
        return error_page(request, error.status_code, error.detail)
    return await http_exception_handler(request, error)


class RequireToken:
    """Runs before routing, so a new route needs a token unless `PUBLIC_ROUTES` lists it."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (scope.get("method"), scope["path"]) not in PUBLIC_ROUTES:
            connection = HTTPConnection(scope)
            connection.state.member = await run_in_threadpool(self._member, connection)
            if connection.state.member is None:
                return await _unauthorized(connection)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _member(self, connection: HTTPConnection) -> Member | None:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # Another site can make a browser send the cookie, so it writes only through the guarded forms.
            is_form = connection.scope["path"].startswith(f"{forms.PREFIX}/")
            is_accepted = is_form or connection.scope.get("method") == "GET"
            token = connection.cookies.get(COOKIE, "") if is_accepted else ""
        return self._service.authenticate(token.strip())


def _unauthorized(connection: HTTPConnection) -> Response:
    if wants_page(connection):
        path = connection.url.path if connection.scope.get("method") == "GET" else "/"
        return sign_in_page(f"{path}?{connection.url.query}".removesuffix("?"))
    detail = "Send a token as `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def serve(host: str, port: int) -> None:
    config = load_config()
    if config.app_id:
        app_auth(config)  # Reports a bad key now rather than at the first pull request.
    server_settings()  # Likewise for bad settings.
    database = open_database(config)
    # The first token is printed only once, so a busy port must fail before it is created.
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    with dispatching(config, database) as send:
        app = create_app(Service(config, database, send))
        with database.begin() as session:
            if token := first_admin_token(session):
                print(f"Admin token, shown only this once: {token}", flush=True)
        url_host = f"[{host}]" if ":" in host else host
        print(f"Listening on http://{url_host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)).run([listener])
