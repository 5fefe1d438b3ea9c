"""Showing a task's progress at a terminal, and asking the user there."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import click

from githarness.agents.user_interface import Action, ProposalChoice, UserInterface
from githarness.report import terminal
from githarness.report.model import Report
from githarness.report.terminal import prose, styled
from githarness.report.wording import follow_ups

ACCEPTING = (
    "Accepting writes the proposal to your working tree, unstaged. "
    "`git restore -p` undoes edits; delete new files by hand."
)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def undecided(report: Report) -> list[str]:
    """The report's lines, without those on what to do after the run. The last is its verdict."""
    later = set(map(styled, follow_ups(report)))
    return [line for line in terminal.render(report).split("\n") if line not in later]


def choices(checkpoint: bool) -> dict[str, str]:
    """What the user can choose, by key. The last is the default."""
    if checkpoint:
        return {"g": "go on", "c": "ask for changes", "s": "stop here"}
    return {"a": "accept", "r": "reject", "c": "ask for changes", "l": "decide later"}


def choice_for(key: str, ask_what: Callable[[], str]) -> ProposalChoice:
    if key == "c":
        return ProposalChoice("revise", ask_what())
    return ProposalChoice("accept" if key in "ag" else "reject" if key == "r" else "later")


class NonInteractiveUI(UserInterface):
    """Prints progress, and asks nothing."""

    def tell(self, agent: str, activity: str) -> None:
        click.echo(styled(f"{agent}: {activity}", dim=True), err=True)


class TerminalUI(NonInteractiveUI):
    _read: Report | None = None

    def allows(self, action: Action) -> bool:
        details = [*prose(f"Reach: {action.reach}", "  "), *prose(f"Undo: {action.undo}", "  ")]
        click.echo("\n".join([styled(action.what, bold=True), *details]), err=True)
        return _prompt("Allow it, this once? [y/N]", type=click.BOOL, default=False) == "True"

    def answers(self, questions: Sequence[str]) -> str | None:
        lines = (line for part in "\n".join(questions).split("\n") for line in prose(part, bold=True))
        click.echo("\n".join(lines), err=True)
        return _prompt("Your answer (empty to stop)", default="") or None

    def decides(self, report: Report, *, checkpoint: bool) -> ProposalChoice:
        click.echo("\n".join(["", *undecided(self.unread(report))]), err=True)
        self._read = report
        if not checkpoint:
            click.echo("\n".join(prose(ACCEPTING)), err=True)
        keys = choices(checkpoint)
        question = ", ".join(f"[{key}] {label}" for key, label in keys.items())
        key = _prompt(question, type=click.Choice(list(keys), case_sensitive=False), default=list(keys)[-1])
        return choice_for(key, lambda: _prompt("What should change"))

    def has_read(self, report: Report) -> bool:
        return bool(self._read and (report.stages, report.notes) == (self._read.stages, self._read.notes))

    def unread(self, report: Report) -> Report:
        """Without the stages and the diff that the person was already shown."""
        if not self._read:
            return report
        proposal, before = report.proposal, self._read.proposal
        if proposal and before and proposal.diff == before.diff:
            proposal = replace(proposal, diff="")
        return replace(report, stages=report.stages[len(self._read.stages) :], proposal=proposal)


def _prompt(question: str, **options: Any) -> str:
    try:
        return str(
            click.prompt(question, show_default=False, show_choices=False, err=True, **options)
        ).strip()
    except click.Abort:  # Ctrl-C or Ctrl-D
        click.echo(err=True)
        raise KeyboardInterrupt from None
