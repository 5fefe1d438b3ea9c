"""`hook agent-start` and `hook agent-stop`. Every commit imports this, so the work is imported when called."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from githarness.errors import UsageError

if TYPE_CHECKING:
    from githarness.hooks.agent_turn import HookAnswer, Session

_agent_option = click.option("--agent", metavar="NAME", help="Whose settings file holds this hook.")


@click.command("agent-start")
@_agent_option
def agent_start(agent: str | None) -> None:
    """Note where a coding agent's turn starts."""
    _answer(agent, lambda session: session.start_turn())


@click.command("agent-stop")
@_agent_option
def agent_stop(agent: str | None) -> None:
    """Review a coding agent's work, and send it back with findings."""
    _answer(agent, lambda session: session.end_turn())


def _answer(agent: str | None, step: Callable[["Session"], "HookAnswer | None"]) -> None:
    from githarness.hooks.agent_install import AGENTS
    from githarness.hooks.agent_review import not_reviewed
    from githarness.hooks.agent_turn import Event, Session

    try:
        event = Event.parse(b"" if sys.stdin.isatty() else sys.stdin.buffer.read())
        # Cursor runs Claude Code's hooks as well as its own.
        is_repeat = event.is_cursor and agent == "claude" and AGENTS["cursor"].has_hook(event.folder)
        if not (is_repeat or event.is_aborted) and (answer := step(Session(event))):
            click.echo(answer.as_json(is_cursor=event.is_cursor))
    except UsageError as problem:
        click.echo(not_reviewed(problem), err=True)
        sys.exit(1)  # the usual 2 would send the agent back, again and again
