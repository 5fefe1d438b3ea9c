"""`approve` and `dismiss`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from githarness.checks.protected_path import ProtectedEdit
from githarness.cli.options import names_a_change, require_person, selects_change
from githarness.errors import UsageError
from githarness.findings import RANK
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.pushing import upcoming
from githarness.git.repository import Repository
from githarness.pipeline.decisions import unapproved_edits
from githarness.pipeline.job import Job
from githarness.pipeline.open_findings import by_start
from githarness.pipeline.tracking import History
from githarness.policy.model import POLICY_FILE
from githarness.policy.writing import policy_with
from githarness.report.terminal import prose, styled
from githarness.secrets import is_secret_file, mask
from githarness.state.decisions import LocalDecisions
from githarness.state.runs import past_runs
from githarness.state.store import Entry, write_atomically
from githarness.text import plural
from githarness.tools.listing import diff_rows, follows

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
    require_person("approve")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("Nothing was approved: a person must run `githarness approve` at a terminal.")
    if not click.confirm(f"Approve exactly this content of {plural(len(edits), 'file')}?"):
        click.echo("Nothing was approved.")
        sys.exit(3)
    decisions = LocalDecisions(change.repository.state_dir)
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
    yield styled(f"{edit.path}: {finding.title}", bold=True)
    if file.old and file.new and file.old.mode != file.new.mode:
        yield f"  Its mode changes from {file.old.mode} to {file.new.mode}."
    if any(map(is_secret_file, file.paths)) or not file.latest.is_text:
        yield styled("  Its content is not shown: it is not text, or may hold credentials.", dim=True)
    elif edit.new and not edit.old:
        yield from (styled(f"  + {line}", fg="green") for line in edit.new.lines)
    elif edit.path == file.path:
        rows = diff_rows(file, [range(each.new.start - 2, each.new.stop + 2) for each in file.edits])
        for index, row in enumerate(rows):
            if index and not follows(row, rows[index - 1]):
                yield styled("  ...", dim=True)
            yield styled(f"  {row.mark} {row.text}", fg=_ROW_STYLES[row.mark])
    yield from prose(finding.detail, "  ", fg="yellow")


@click.command()
@click.argument("finding_id", metavar="ID")
@click.option("--reason", help="Why the finding is wrong or acceptable. Required.")
@click.option("--team", is_flag=True, help=f"Also write it to {POLICY_FILE}, for everyone.")
@click.option("--undo", is_flag=True, help="Show the finding again.")
def dismiss(finding_id: str, reason: str | None, team: bool, undo: bool) -> None:
    """Close a finding that is wrong or intended.

    ID is the eight characters after the finding's file and line, or their start. The finding returns if its
    code changes by more than layout and comments, or if it is graded more severely.
    """
    repository = Repository.find()
    decisions = LocalDecisions(repository.state_dir)
    if undo:
        if team:
            raise UsageError(
                f"To undo the team's dismissal, delete its entry from `dismissed` in {POLICY_FILE}."
            )
        if not (dismissed := by_start(finding_id, {id: id for id in decisions.dismissed})):
            raise UsageError(f"`{finding_id}` is not dismissed in this clone.")
        decisions.restore(dismissed)
        click.echo(f"{dismissed} will be shown again, unless the policy dismisses it.")
        return
    require_person("dismiss")
    if not reason or not reason.strip():
        raise UsageError('Say why, for whoever reads this later: --reason "…".')
    finding = by_start(finding_id, _reported(repository.state_dir))
    if finding is None:
        raise UsageError(f"No run here has reported `{finding_id}`. `githarness findings` lists the ids.")
    if finding["rule"] == "protected-path":
        raise UsageError(
            "A change to a protected file cannot be dismissed. A person can run `githarness approve`."
        )
    entry = {"id": finding["id"], "severity": finding["severity"], "reason": mask(reason)}
    entry |= {"statement": finding["statement"]} if finding.get("statement") else {}
    if team:
        write_atomically(repository.root / POLICY_FILE, policy_with(repository.root / POLICY_FILE, entry))
    decisions.dismiss(finding["id"], finding["severity"], reason, finding.get("statement"), team=team)
    click.echo(styled(f"Dismissed {finding['id']} ({finding['path']}:{finding['line']}) in this clone."))
    if team:
        click.echo(
            f"It is in {POLICY_FILE} too. For the team, stage that, run `githarness approve` and commit."
        )
    else:
        text = styled(json.dumps(entry, ensure_ascii=False))
        click.echo(f"For the whole team, pass --team, or add this to `dismissed` in {POLICY_FILE}:\n  {text}")


def _reported(state_dir: Path) -> dict[str, Entry]:
    """Each finding that this clone has reported, by id, with its statement's id if that is known."""
    events = (event for run in past_runs(state_dir) for event in run.events)
    reports = [
        event for event in events if event["type"] == "finding.reported" and event.get("severity") in RANK
    ]
    found = {event["id"]: event for event in reversed(reports)}
    for record in History.read(state_dir).records:
        found[record.finding.id] = vars(record.finding) | {"statement": record.statement_id}
    return found
