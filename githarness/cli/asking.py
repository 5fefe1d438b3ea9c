"""A person at a terminal."""

import sys
from collections.abc import Sequence

import click

from githarness.agents.person import Action, Choice, Person
from githarness.report import terminal
from githarness.report.model import Report
from githarness.report.terminal import paint, prose


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


class Watcher(Person):
    """Is told what happens, but cannot be asked."""

    def tell(self, agent: str, activity: str) -> None:
        click.echo(paint(f"{agent}: {activity}", dim=True), err=True)


class AtTerminal(Watcher):
    shown: str | None = None  # the diff that the person has already read

    def allows(self, action: Action) -> bool:
        lines = [
            paint(action.what, bold=True),
            *prose(f"Reach: {action.reach}", "  "),
            *prose(f"Undo: {action.undo}", "  "),
        ]
        click.echo("\n".join(lines), err=True)
        return click.confirm("Allow it, this once?", err=True)

    def answers(self, questions: Sequence[str]) -> str | None:
        click.echo("\n".join(line for each in questions for line in prose(each, bold=True)), err=True)
        return (
            str(click.prompt("Your answer (empty to stop)", "", show_default=False, err=True)).strip() or None
        )

    def decides(self, report: Report, *, checkpoint: bool) -> Choice:
        click.echo(terminal.render(report), err=True)
        self.shown = report.proposal.diff if report.proposal else None
        if checkpoint:
            question, keys = "[g]o on, ask for [c]hanges, or [s]top here", "gcs"
        else:
            click.echo(
                "Accepting writes these files to your working tree, unstaged; `git diff` shows it, `git restore` undoes it.",
                err=True,
            )
            question, keys = "[a]ccept, [r]eject, ask for [c]hanges, or decide [l]ater", "arcl"
        key = click.prompt(question, keys[-1], type=click.Choice(list(keys)), show_choices=False, err=True)
        if key == "c":
            return Choice("revise", click.prompt("What should change", err=True))
        return Choice("accept" if key in "ag" else "reject" if key == "r" else "later")
