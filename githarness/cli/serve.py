from importlib.util import find_spec

import click

from githarness.errors import UsageError


def require_server_extra() -> None:
    if not all(map(find_spec, ("alembic", "celery", "fastapi", "psycopg", "redis", "sqlalchemy", "uvicorn"))):
        raise UsageError("The server's packages are missing. Install githarness with its `server` extra.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
def serve(host: str, port: int) -> None:
    """Serve a team: webhooks, API and dashboard. Reads GITHARNESS_SERVER_* variables."""
    require_server_extra()
    from githarness.server import serving

    serving.serve(host, port)
