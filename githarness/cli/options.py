"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository

Command = Callable[..., None]


def selects_change(command: Command) -> Command:
    """Add the change selectors, and pass the command the `change` that they name."""

    @click.argument("revision", required=False, metavar="[REV | A..B]")
    @click.option("--staged", is_flag=True, help="What `git commit` would record. The default.")
    @click.option("--worktree", is_flag=True, help="Everything not committed yet, new files included.")
    @click.option("--base", metavar="REF", help="What HEAD adds to REF, judged as a pull request.")
    @wraps(command)
    def select(revision: str | None, staged: bool, worktree: bool, base: str | None, **options: Any) -> None:
        if staged + worktree + (revision is not None) + (base is not None) > 1:
            raise UsageError("Name one change: --staged, --worktree, REV, A..B or --base REF.")
        repository = Repository.find()
        if revision is not None:
            change = selectors.named(repository, revision)
        elif base is not None:
            change = selectors.branch(repository, base)
        else:
            change = selectors.worktree(repository) if worktree else selectors.staged(repository)
        command(change=change, **options)

    return select


def names_a_change() -> bool:
    """Whether a selector was given, and not left to the default."""
    given = click.get_current_context().params
    return any(given[name] for name in ("revision", "staged", "worktree", "base"))


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "output",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="How to print the result.",
    )
