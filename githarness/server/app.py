"""The web application."""

from importlib import import_module

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from githarness import __version__
from githarness.errors import UsageError
from githarness.secrets import mask
from githarness.server.access import Guard
from githarness.server.service import Service

ROUTERS = (  # modules of this package that have a `router`
    "administration",
    "embeddings",
    "gateway",
    "runs",
    "spending",
    "dashboard",
    "metrics",
    "sign_in",
    "webhooks",
)


def create_app(service: Service) -> FastAPI:
    # The interactive docs would load their scripts from another host.
    app = FastAPI(title="githarness", version=__version__, docs_url=None, redoc_url=None)
    app.state.service = service
    app.add_middleware(Guard, service=service)
    for name in ROUTERS:
        app.include_router(import_module(f"githarness.server.{name}").router)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.exception_handler(UsageError)
    async def bad_request(_request: Request, error: UsageError) -> JSONResponse:
        return JSONResponse({"detail": mask(str(error))}, 400)

    return app
