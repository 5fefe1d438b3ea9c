import json

import click

from githarness.errors import UsageError
from githarness.findings import RANK
from githarness.git.repository import Repository
from githarness.policy.model import POLICY_FILE
from githarness.report.terminal import paint
from githarness.secrets import mask
from githarness.state.decisions import Decisions
from githarness.state.runs import past_runs


@click.command()
@click.argument("finding_id", metavar="ID")
@click.option("--reason", help="Why the finding is wrong or acceptable. Required.")
@click.option("--undo", is_flag=True, help="Show the finding again.")
def dismiss(finding_id: str, reason: str | None, undo: bool) -> None:
    """Silence a finding in this clone.

    ID is the eight characters after the finding's file and line. The finding returns if its code changes
    or it is graded more severely.
    """
    state_dir, finding_id = Repository.find().state_dir, finding_id.lower()
    decisions = Decisions(state_dir)
    if undo:
        if finding_id not in decisions.dismissed:
            raise UsageError(f"`{finding_id}` is not dismissed in this clone.")
        decisions.restore(finding_id)
        click.echo(f"{finding_id} will be shown again.")
        return
    if not reason or not reason.strip():
        raise UsageError('Say why, for whoever reads this later: --reason "…".')
    reports = (
        event for run in past_runs(state_dir) for event in run.events if event["type"] == "finding.reported"
    )
    finding = next((event for event in reports if event.get("id") == finding_id), None)
    if finding is None or finding.get("severity") not in RANK:
        raise UsageError(
            f"No run here has reported `{finding_id}`. Run `githarness review`, and copy the id from it."
        )
    if finding["rule"] == "protected-path":
        raise UsageError(
            "A change to a protected file cannot be dismissed. A person can run `githarness approve`."
        )
    decisions.dismiss(finding_id, finding["severity"], reason)
    entry = json.dumps(
        {"id": finding_id, "severity": finding["severity"], "reason": mask(reason)}, ensure_ascii=False
    )
    click.echo(paint(f"Dismissed {finding_id} ({finding['path']}:{finding['line']}) in this clone."))
    click.echo(f"For the whole team, add this to `dismissed` in {POLICY_FILE}:\n  {paint(entry)}")
