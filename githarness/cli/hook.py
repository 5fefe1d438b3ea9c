import sys

import click

from githarness.cli.output import progress_line, show
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.hooks import probe
from githarness.hooks.skip import skipped_parts
from githarness.workflows.job import Job
from githarness.workflows.judgement import unapproved_edits
from githarness.workflows.review import review_change
from githarness.workflows.verdict import hook_exit_code


@click.group()
def hook() -> None:
    """What the installed hooks call."""


@hook.command("pre-commit")
def pre_commit() -> None:
    """Review what is about to be committed."""
    if probe.answer("pre-commit"):
        return
    job = Job.of(selectors.staged(Repository.find()))
    # A change cannot turn the hook off for itself.
    if not job.settings.hooks.pre_commit and not unapproved_edits(job):
        click.echo(
            f"githarness: not reviewed, since {job.settings.origin('hooks.pre_commit')} turns this hook off."
        )
        return
    model_off_by = "GITHARNESS_SKIP" if "model" in skipped_parts() else None
    with progress_line() as progress:
        report = review_change(job, command="pre-commit", model_off_by=model_off_by, progress=progress)
    exit_code = hook_exit_code(report, job.policy.review.require_model)
    if report.status == "BLOCKED" and exit_code == 0:
        report.notes.append("The commit goes ahead. `githarness review HEAD` reviews it later.")
    show(report)
    sys.exit(exit_code)
