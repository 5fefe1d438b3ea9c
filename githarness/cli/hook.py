import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from githarness.cli.ui.output import progress_listener, show_review
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.hooks import environment as probe
from githarness.hooks.environment import skipped_parts
from githarness.pipeline.decisions import unapproved_edits
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.pipeline.sequence import review_change
from githarness.pipeline.verdict import hook_exit_code
from githarness.report.model import Report
from githarness.text import printable

if TYPE_CHECKING:
    from githarness.git.pushing import Push
    from githarness.git.remotes import Remote
    from githarness.pipeline.push import PushedRef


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
        with progress_listener() as listener:
            report = review_change(job, command="pre-commit", model_off_by=model_off_by, listener=listener)
        _finish([job], report, "The commit goes ahead. `githarness review HEAD` reviews it later.")


@hook.command("pre-push")
@click.argument("remote", required=False)
@click.argument("url", required=False)
def pre_push(remote: str | None, url: str | None) -> None:
    """Run the gates, the review and the agents on a push."""
    if probe.answer("pre-push"):
        return
    from githarness.git.pushing import outgoing
    from githarness.hooks import push_input as handover
    from githarness.pipeline.push import judge_push

    repository, skip = Repository.find().scratch(), skipped_parts()
    if remote is None and "PRE_COMMIT" in os.environ:
        told = handover.from_framework(repository)
    else:
        lines = [] if sys.stdin.isatty() else map(os.fsdecode, sys.stdin.buffer)
        told = handover.from_git(repository, remote or "origin", lines)
    pushes = outgoing(told.remote, told.updates)
    if not pushes:
        for line in told.gaps or ["this push sends no new commit."]:
            click.echo(f"githarness: {printable(line)}")
        return
    jobs = [Job.of(push.change) for push in pushes]
    if not any(map(unapproved_edits, jobs[1:])) and not _is_on(jobs[0], "pre_push"):
        return
    with progress_listener() as listener:
        report = judge_push(pushes, jobs, skip, _run_agents, listener)
    report.notes += told.gaps
    # A proposal is for `githarness apply` to show; nobody reads a diff in the middle of a push.
    report.proposal = report.proposal and replace(report.proposal, diff="")
    _finish(jobs, report, "The push goes ahead.")
    if command := _draft_command(told.remote, pushes):
        click.echo(f"For a pull request's description: {printable(command)}")


def _run_agents(refs: Sequence["PushedRef"], run: Run) -> None:
    from githarness.agents.push_tasks import after_push

    after_push(refs, run)


def _draft_command(remote: "Remote", pushes: list["Push"]) -> str | None:
    from githarness.git.remotes import current_branch

    branches = [push.branch for push in pushes if push.branch and push.branch != remote.default_branch]
    if not branches or not remote.default_branch:
        return None
    named = [] if current_branch(remote.repository) in branches else branches[:1]
    return shlex.join(["githarness", "draft", *named])


def _is_on(job: Job, key: str) -> bool:
    """A change cannot turn a hook off for itself."""
    if getattr(job.settings.hooks, key) or unapproved_edits(job):
        return True
    click.echo(f"githarness: not reviewed, since {job.settings.origin(f'hooks.{key}')} turns this hook off.")
    return False


def _finish(jobs: list[Job], report: Report, going_ahead: str) -> None:
    """Returns only if git may go on."""
    exit_code = hook_exit_code(report, any(job.policy.review.require_model for job in jobs))
    if report.status == "BLOCKED" and exit_code == 0:
        report.notes.append(going_ahead)
    show_review(report)
    if exit_code:
        sys.exit(exit_code)
