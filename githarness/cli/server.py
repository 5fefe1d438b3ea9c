"""`serve`, `worker` and `members`."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from githarness.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


def require_server_extra() -> None:
    packages = ("alembic", "celery", "fastapi", "psycopg", "redis", "sqlalchemy", "uvicorn")
    if not all(find_spec(name) for name in packages):
        raise UsageError("The server's packages are missing. Install githarness with its `server` extra.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
def serve(host: str, port: int) -> None:
    """Serve a team: webhooks, API and dashboard. Reads GITHARNESS_SERVER_* variables."""
    require_server_extra()
    from githarness.server import app

    app.serve(host, port)


@click.command()
def worker() -> None:
    """Carry out a server's runs. Reads the same GITHARNESS_SERVER_* variables as `serve`."""
    require_server_extra()
    from githarness.server.worker.tasks import work

    work()


def _transaction() -> "AbstractContextManager[Session]":
    require_server_extra()
    from githarness.server.config import load_config
    from githarness.server.db import open_database

    return open_database(load_config()).begin()


@click.group()
def members() -> None:
    """Manage a server's members and their tokens. Reads GITHARNESS_SERVER_* variables."""


@members.command("list")
def list_members() -> None:
    """Show each member's role, budget and tokens' ids."""
    with _transaction() as session:
        from githarness.server.db.members import active_members, live_tokens

        for member in active_members(session):
            budget = (
                "no budget" if member.monthly_budget is None else f"${member.monthly_budget:,.2f} a month"
            )
            tokens = ", ".join(str(token.id) for token in live_tokens(session, member.name)) or "none"
            click.echo(f"{member.name}  {member.role}  {budget}  tokens: {tokens}")


@members.command("set")
@click.argument("name")
@click.option("--role", type=click.Choice(["member", "admin"]), help="A new member's is `member`.")
@click.option("--budget", type=float, help="USD a month. A new member has no limit.")
@click.option("--no-budget", is_flag=True, help="Lift the limit.")
def set_member(name: str, role: str | None, budget: float | None, no_budget: bool) -> None:
    """Add a member, or change the role or budget of one."""
    if no_budget and budget is not None:
        raise click.UsageError("Give either --budget or --no-budget.")
    columns: dict[str, object] = {"role": role} if role else {}
    if no_budget or budget is not None:
        columns["monthly_budget"] = budget
    with _transaction() as session:
        from githarness.server.db.members import save_member

        save_member(session, name, **columns)
    click.echo(f"Saved. `githarness members token {name}` makes a token.")


@members.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for a member. It cannot be shown again."""
    with _transaction() as session:
        from githarness.server.db.members import create_token

        _, text = create_token(session, name)
    click.echo(text)


@members.command()
@click.argument("name")
@click.option("--token", "token_id", type=int, help="Revoke only the token with this id.")
def revoke(name: str, token_id: int | None) -> None:
    """Revoke a member and all their tokens."""
    with _transaction() as session:
        from githarness.server.db.members import revoke_member, revoke_token

        if token_id is None:
            revoke_member(session, name)
        else:
            revoke_token(session, token_id, name)
    click.echo("Revoked.")
