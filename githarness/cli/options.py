"""Options and guards that several commands share."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

import click

from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.settings import Mode

CommandFunction = Callable[..., None]

# What Claude Code, Codex and Cursor set for the commands that their agents run.
AGENT_VARIABLES = ("CLAUDE_CODE_CHILD_SESSION", "CODEX_THREAD_ID", "CURSOR_AGENT", "CLAUDECODE")

fail_on_option = click.option(
    "--fail-on", type=click.Choice(get_args(Threshold)), help="Fail on findings of this severity or worse."
)
no_model_option = click.option("--no-model", is_flag=True, help="Run only the built-in checks.")
mode_option = click.option(
    "--mode", type=click.Choice(get_args(Mode)), help="How long the model may think. By default, think."
)


def selects_change(command: CommandFunction) -> CommandFunction:
    """Add the change selectors, and pass the command the `change` that they name."""

    @click.argument("revision", required=False, metavar="[REV | A..B]")
    @click.option("--staged", is_flag=True, help="What `git commit` would record. The default.")
    @click.option("--worktree", is_flag=True, help="Everything not committed yet, new files included.")
    @click.option(
        "--base", metavar="REF", help="What HEAD adds to REF, as a pull request. --worktree adds your edits."
    )
    @wraps(command)
    def select(revision: str | None, staged: bool, worktree: bool, base: str | None, **options: Any) -> None:
        if staged + (revision is not None) + (worktree or base is not None) > 1:
            raise UsageError(
                "Name one change: --staged, --worktree, REV, A..B, --base REF or --base REF --worktree."
            )
        repository = Repository.find()
        if revision is not None:
            change = selectors.named(repository, revision)
        elif base is not None and worktree:
            change = selectors.branch_with_edits(selectors.worktree(repository), base)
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


def require_person(command: str) -> None:
    """Refuse a command that a coding agent runs, even in a terminal of its own."""
    for variable in filter(os.environ.get, AGENT_VARIABLES):
        # An editor's extension sets CLAUDECODE in the person's terminal too.
        if variable != "CLAUDECODE" or not sys.stdin.isatty():
            raise UsageError(
                f"Only a person may {command}, and this is a coding agent's shell. "
                f"Tell the user, who can run `githarness {command}` in their own terminal."
            )


def format_option(*formats: str) -> Callable[[CommandFunction], CommandFunction]:
    return click.option(
        "--format",
        "output",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="How to print the result.",
    )
