import os
import sys
from dataclasses import replace

import click

from githarness.cli.output import progress_line, show
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.hooks import probe
from githarness.hooks.skip import skipped_parts
from githarness.report.model import Report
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
    if _is_on(job, "pre_commit"):
        model_off_by = "GITHARNESS_SKIP" if "model" in skipped_parts() else None
        with progress_line() as progress:
            report = review_change(job, command="pre-commit", model_off_by=model_off_by, progress=progress)
        _finish(job, report, "The commit goes ahead. `githarness review HEAD` reviews it later.")


@hook.command("pre-push")
@click.argument("remote", required=False)
@click.argument("url", required=False)
def pre_push(remote: str | None, url: str | None) -> None:
    """Judge what is about to be pushed, and have the agents look at it."""
    from githarness.git.pushing import outgoing
    from githarness.hooks import handover
    from githarness.workflows.push import judge_push

    if probe.answer("pre-push"):
        return
    if remote is None and "PRE_COMMIT" in os.environ:
        told = handover.from_framework()
    else:
        told = handover.from_git(
            remote or "origin", [] if sys.stdin.isatty() else map(os.fsdecode, sys.stdin.buffer)
        )
    repository = Repository.find().scratch()
    sent = filter(None, (outgoing(repository, told.remote, update) for update in told.updates))
    pushes = list({(push.change.base, push.change.head): push for push in reversed(list(sent))}.values())[
        ::-1
    ]
    gaps = list(filter(None, [told.gap]))
    if not pushes:
        click.echo("\n".join([*gaps, "githarness: this push sends no new commit."]))
        return
    jobs = [Job.of(push.change) for push in pushes]
    if any(_is_on(job, "pre_push") for job in jobs):
        with progress_line() as progress:
            report = judge_push(pushes, jobs, skipped_parts(), progress)
        # A proposal is for `githarness apply` to show; nobody reads a diff in the middle of a push.
        proposal = report.proposal and replace(report.proposal, diff="")
        _finish(
            jobs[0], replace(report, notes=report.notes + gaps, proposal=proposal), "The push goes ahead."
        )


def _is_on(job: Job, key: str) -> bool:
    """A change cannot turn a hook off for itself."""
    if getattr(job.settings.hooks, key) or unapproved_edits(job):
        return True
    click.echo(f"githarness: not reviewed, since {job.settings.origin(f'hooks.{key}')} turns this hook off.")
    return False


def _finish(job: Job, report: Report, going_ahead: str) -> None:
    exit_code = hook_exit_code(report, job.policy.review.require_model)
    if report.status == "BLOCKED" and exit_code == 0:
        report.notes.append(going_ahead)
    show(report)
    sys.exit(exit_code)
