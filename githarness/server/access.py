"""Who is asking. The guard stands before routing, so a new route is closed until it is listed here."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from githarness.server.members import member_with
from githarness.server.pages import sign_in_page
from githarness.server.schema import Member
from githarness.server.service import Service

COOKIE = "githarness_token"
OPEN = {("GET", "/healthz"), ("POST", "/sign-in"), ("POST", "/webhooks/github")}


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (scope.get("method"), scope["path"]) not in OPEN:
            connection = HTTPConnection(scope)
            connection.state.member = await run_in_threadpool(self._member, connection)
            if connection.state.member is None:
                return await refusal(connection)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _member(self, connection: HTTPConnection) -> Member | None:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # A cookie only reads, so that another site cannot make a browser change anything.
            token = connection.cookies.get(COOKIE, "") if connection.scope.get("method") == "GET" else ""
        if not token:
            return None
        with self._service.database.begin() as session:
            return member_with(session, token.strip())


def refusal(connection: HTTPConnection) -> Response:
    if "text/html" in connection.headers.get("accept", ""):
        return sign_in_page(f"{connection.url.path}?{connection.url.query}".removesuffix("?"))
    detail = "Send a token as `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _member(request: Request) -> Member:
    member: Member = request.state.member
    return member


def _admin(request: Request) -> Member:
    if _member(request).role != "admin":
        raise HTTPException(403, "This takes an admin's token.")
    return _member(request)


TheService = Annotated[Service, Depends(_service)]
Caller = Annotated[Member, Depends(_member)]
Admin = Annotated[Member, Depends(_admin)]
