import sys
from collections.abc import Iterator

import click

from githarness.checks.protected_path import ProtectedEdit
from githarness.cli.options import names_a_change, selects_change
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.pushing import upcoming
from githarness.report.terminal import paint, prose
from githarness.review.listing import diff_rows, follows
from githarness.secrets import is_secret_file
from githarness.state.decisions import Decisions
from githarness.text import count
from githarness.workflows.job import Job
from githarness.workflows.judgement import unapproved_edits

_ROW_STYLES = {"+": "green", "-": "red", " ": None}


@click.command()
@selects_change
def approve(change: Change) -> None:
    """Accept a change to protected files, such as the policy.

    Unless you name a change, it takes what is staged, or else what is not pushed yet, or else your unstaged
    edits. It asks at a terminal. The approval holds for that exact content, at the commit and at the push.
    """
    edits = next(filter(None, (unapproved_edits(Job.of(each)) for each in _candidates(change))), [])
    if not edits:
        click.echo("Nothing needs approval. For a range of commits, name it: `githarness approve A..B`.")
        return
    if problem := next((edit.problem for edit in edits if edit.problem), None):
        raise UsageError(f"{problem}\nCorrect it and stage it before it is approved.")
    for edit in edits:
        click.echo("\n".join([*_describe(edit), ""]))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("Nothing was approved: a person must run `githarness approve` at a terminal.")
    if not click.confirm(f"Approve exactly this content of {count(len(edits), 'file')}?"):
        click.echo("Nothing was approved.")
        sys.exit(3)
    decisions = Decisions(change.repository.state_dir)
    for edit in edits:
        decisions.approve(edit.path, edit.content, edit.replaced)
    click.echo("Approved, for the commit and the push. Any further edit needs approval again.")


def _candidates(change: Change) -> Iterator[Change]:
    yield change
    if not names_a_change():
        if push := upcoming(change.repository):
            yield push.change
        yield selectors.worktree(change.repository)  # a `git commit -a` that is stopped leaves nothing staged


def _describe(edit: ProtectedEdit) -> Iterator[str]:
    finding, file = edit.finding, edit.file
    yield paint(f"{edit.path}: {finding.title}", bold=True)
    if file.old and file.new and file.old.mode != file.new.mode:
        yield f"  Its mode changes from {file.old.mode} to {file.new.mode}."
    if any(map(is_secret_file, file.paths)) or not file.latest.is_text:
        yield paint("  Its content is not shown: it is not text, or may hold credentials.", dim=True)
    elif edit.new and not edit.old:
        yield from (paint(f"  + {line}", fg="green") for line in edit.new.lines)
    elif edit.path == file.path:
        rows = diff_rows(file, [range(each.new.start - 2, each.new.stop + 2) for each in file.edits])
        for index, row in enumerate(rows):
            if index and not follows(row, rows[index - 1]):
                yield paint("  ...", dim=True)
            yield paint(f"  {row.mark} {row.text}", fg=_ROW_STYLES[row.mark])
    yield from prose(finding.detail, "  ", fg="yellow")
