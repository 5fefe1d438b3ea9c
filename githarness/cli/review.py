"""`review`, `gates` and `draft`."""

import sys
from dataclasses import replace

import click

from githarness.cli.options import (
    fail_on_option,
    format_option,
    mode_option,
    names_a_change,
    no_model_option,
    selects_change,
)
from githarness.cli.ui.output import RENDERERS, progress_listener, show, show_review
from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.pipeline.exclusions import with_own_exclusions
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.pipeline.sequence import check_gates, review_change
from githarness.report.model import EXIT_CODES
from githarness.settings import Mode
from githarness.text import printable

_PROOF_SECONDS = 600

_approved_option = click.option(
    "--approved", is_flag=True, help="For a range in CI: the code host has a person's approval."
)


@click.command()
@selects_change
@format_option(*RENDERERS)
@fail_on_option
@no_model_option
@click.option("--no-cache", is_flag=True, help="Ask the model again about content that it has reviewed.")
@mode_option
@click.option(
    "--deadline",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="Stop waiting for the model after this long.",
)
@_approved_option
@click.option(
    "--prove", is_flag=True, help="Try to show each Critical or Major finding with a test, in the sandbox."
)
@click.option("--dry-run", is_flag=True, help="Show what would be sent, to whom, at what cost.")
def review(
    change: Change,
    output: str,
    fail_on: Threshold | None,
    no_model: bool,
    no_cache: bool,
    mode: Mode | None,
    deadline: float | None,
    approved: bool,
    prove: bool,
    dry_run: bool,
) -> None:
    """Review a change: what is staged, unless you name another.

    Exits 0 if it passes, 1 if it fails, 2 on a usage error and 3 if it could not be decided.
    """
    job = _under_approval(
        Job.of(change, {"review.mode": mode, "review.deadline": deadline}, fail_on), approved
    )
    if click.get_current_context().params["worktree"]:
        job = with_own_exclusions(job)
    job = replace(job, uses_cache=not no_cache, usual_deadline=_PROOF_SECONDS if prove else None)
    model_off_by = "--no-model" if no_model else None
    if dry_run:
        from githarness.pipeline.dry_run import preview
        from githarness.report import data, terminal

        planned = preview(job, model_off_by)
        planned.notes += _if_empty(change)
        click.echo((data if output == "json" else terminal).render_preview(planned))
        return
    with progress_listener() as listener:
        report = review_change(
            job,
            model_off_by=model_off_by,
            approved=approved,
            after_verdict=_prove if prove else None,
            listener=listener,
        )
    if output == "text" and report.proposal:  # its tests are shown under their findings
        report.proposal.diff = ""
    report.notes += _if_empty(change)
    show_review(report, output)
    sys.exit(EXIT_CODES[report.status])


@click.command()
@selects_change
@format_option(*RENDERERS)
@_approved_option
def gates(change: Change, output: str, approved: bool) -> None:
    """Run the policy's gates, such as your tests.

    They run on a copy of what is staged, unless you name another change. Exits 0 if they pass, 1 if a
    required one fails, 2 on a usage error and 3 if one could not run.
    """
    with progress_listener() as listener:
        report = check_gates(_under_approval(Job.of(change), approved), listener)
    show(report, output)
    sys.exit(EXIT_CODES[report.status])


@click.command()
@click.argument("branch", required=False)
@click.option("--base", metavar="BRANCH", help="The branch to merge into, if not the remote's default.")
@click.option("--open", "opens", is_flag=True, help="Open it on GitHub as a draft pull request.")
def draft(branch: str | None, base: str | None, opens: bool) -> None:
    """Print a title and description for a pull request.

    They come from the branch's commits and the evidence of its last push. No model is asked.
    """
    from githarness.pipeline.draft import draft_for

    written = draft_for(Repository.find(), branch, base)
    if opens:
        from githarness.hosts.github.host import open_draft

        click.echo(f"Opened as a draft: {printable(open_draft(written))}")
    else:
        click.echo(f"{written.title}\n\n{written.body}")


def _under_approval(job: Job, approved: bool) -> Job:
    if approved and job.change.stage != "pr":
        raise UsageError("--approved is for `A..B` and `--base`. For a commit, run `githarness approve`.")
    return job.with_approved_policy() if approved else job


def _if_empty(change: Change) -> list[str]:
    """A pass on an empty change says nothing of the code, which its reader must be told."""
    if change.files:
        return []
    if names_a_change() and not click.get_current_context().params["staged"]:
        return ["This change is empty, so no file was looked at."]
    return [
        "Nothing is staged, so no file was looked at. Add `--worktree` for your edits, or `HEAD` for the last commit."
    ]


def _prove(job: Job, run: Run) -> None:
    from githarness.agents.push_tasks import prove_findings

    prove_findings(job, run)
