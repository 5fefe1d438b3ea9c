"""What a browser may change. Each form does what the API does, once it is known to come from a page of ours."""

import hmac
from typing import Annotated, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from githarness.server.api import Admin, CurrentService, read_bytes
from githarness.server.api import members as member_api
from githarness.server.api import runs as run_api
from githarness.server.dashboard.pages import members_page
from githarness.server.dashboard.rendering import COOKIE, CurrentView, form_key, own_address, sign_in_page
from githarness.server.db import members
from githarness.server.db.schema import Member, MemberRole, storable

PREFIX = "/forms"
_LONGEST_FORM = 4096


def _is_from_elsewhere(request: Request) -> bool:
    # Browsers send this header only over HTTPS and to loopback, so it cannot be the only guard.
    return request.headers.get("sec-fetch-site", "same-origin") != "same-origin"


async def _fields(request: Request) -> dict[str, str]:
    body = await read_bytes(request, _LONGEST_FORM)
    return {name: value.strip() for name, value in parse_qsl(body.decode(errors="replace"))}


async def _own_form(request: Request) -> dict[str, str]:
    fields = await _fields(request)
    if _is_from_elsewhere(request) or not hmac.compare_digest(
        fields.get("key", "").encode(), form_key(request).encode()
    ):
        raise HTTPException(
            403, "That form came from another site, or an earlier sign-in. Nothing was changed."
        )
    return fields


Form = Annotated[dict[str, str], Depends(_own_form)]

sign_in_router = APIRouter(include_in_schema=False)
router = APIRouter(prefix=PREFIX, include_in_schema=False, dependencies=[Depends(_own_form)])


@sign_in_router.post("/sign-in")
async def sign_in(request: Request, service: CurrentService) -> Response:
    """Turn a token into a cookie. A form without a token signs the browser out."""
    if _is_from_elsewhere(request):
        return sign_in_page("/", "That form came from another site. Use this one.")
    try:
        form = await _fields(request)
    except HTTPException:
        return sign_in_page("/", "That is too long to be a token.")
    token, destination = form.get("token", ""), own_address(form.get("destination", ""))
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


@router.post("/runs/{run_id}/{action}")
def decide(view: CurrentView, run_id: str, action: Literal["accept", "reject", "cancel"]) -> Response:
    act = {"accept": run_api.accept, "reject": run_api.reject, "cancel": run_api.cancel}[action]
    run = act(run_id, view.service, view.caller)
    return RedirectResponse(view.link(f"/runs/{run['id']}"), 303)


class _Terms(BaseModel):
    role: MemberRole
    monthly_budget: member_api.Dollars | None
    stage_budgets: dict[member_api.Stage, member_api.Dollars]


def _terms(form: dict[str, str]) -> _Terms:
    pairs = (item.partition("=") for item in form.get("stages", "").split(",") if item.strip())
    stages = {stage.strip(): usd.strip() for stage, _, usd in pairs}
    try:
        return _Terms.model_validate(
            {"role": form.get("role"), "monthly_budget": form.get("budget") or None, "stage_budgets": stages}
        )
    except ValidationError as error:
        problems = {
            "role": "A role is admin or member.",
            "monthly_budget": "A budget is a number of dollars, zero or more.",
            "stage_budgets": "Write the budgets of stages in dollars, as in: scaffolder=20, critique=5",
        }
        raise HTTPException(400, problems[str(error.errors()[0]["loc"][0])]) from None


@router.post("/members")
def add_member(view: CurrentView, form: Form, _admin: Admin) -> Response:
    name, terms = form.get("name", ""), _terms(form)
    with view.service.database.begin() as session:
        if (known := session.get(Member, storable(name))) and not known.revoked_at:
            raise HTTPException(409, f"{name} is a member already.")
        members.save_member(session, name, **terms.model_dump())
        token = members.create_token(session, name)[1]
    return members_page(view, (name, token))


@router.post("/members/{name}")
def change_member(view: CurrentView, name: str, form: Form, admin: Admin) -> Response:
    terms = _terms(form)
    if terms.role != "admin":
        _refuse_own(name, admin)
    with view.service.database.begin() as session:
        members.save_member(session, members.active_member(session, name).name, **terms.model_dump())
    return RedirectResponse(view.link("/members"), 303)


@router.post("/members/{name}/remove")
def remove_member(view: CurrentView, name: str, admin: Admin) -> Response:
    _refuse_own(name, admin)
    member_api.revoke_member(name, view.service, admin)
    return RedirectResponse(view.link("/members"), 303)


@router.post("/members/{name}/tokens")
def create_token(view: CurrentView, name: str, admin: Admin) -> Response:
    return members_page(view, (name, member_api.create_token(name, view.service, admin)["token"]))


@router.post("/tokens/{token_id}/revoke")
def revoke_token(view: CurrentView, token_id: int) -> Response:
    with view.service.database.begin() as session:
        own = [token.id for token in members.live_tokens(session, view.caller.name)]
    if view.caller.role == "admin" and own == [token_id]:
        raise HTTPException(409, "That is your last token. Make a new one first.")
    member_api.revoke_token(token_id, view.service, view.caller)
    return RedirectResponse(view.link("/members"), 303)


def _refuse_own(name: str, admin: Member) -> None:
    if name == admin.name:
        raise HTTPException(409, "That would end your own access as an admin. Ask another admin to do it.")
