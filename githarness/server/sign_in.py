"""The form that turns a token into a cookie. Sent without a token, it signs the browser out."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from githarness.server.access import COOKIE, TheService
from githarness.server.bodies import read_bytes
from githarness.server.members import member_with
from githarness.server.pages import sign_in_page
from githarness.server.service import Service

_LONGEST_FORM = 4096
_OWN_PAGE = re.compile(r"/(runs(/\w+)?|findings|cost)?(\?[\w=&%.+/-]*)?", re.ASCII)

router = APIRouter(include_in_schema=False)


@router.post("/sign-in")
async def sign_in(request: Request, service: TheService) -> Response:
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
    if await run_in_threadpool(_is_live, service, token):
        # Behind a proxy that ends TLS, only the browser knows that the page came by HTTPS.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        response = RedirectResponse(destination, 303)
        response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=secure)
    else:
        response = sign_in_page(destination, "That token is unknown or revoked." if token else "")
        response.delete_cookie(COOKIE)
    return response


def _is_live(service: Service, token: str) -> bool:
    with service.database.begin() as session:
        return member_with(session, token) is not None
