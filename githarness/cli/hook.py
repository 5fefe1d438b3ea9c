import os
import shlex
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from githarness.cli.agent_hook import agent_start, agent_stop
from githarness.cli.ui.output import progress_line, progress_listener
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.hooks import environment as probe
from githarness.hooks.environment import in_ci, skipped_parts
from githarness.pipeline.background import RunQueue
from githarness.pipeline.commit import Commit
from githarness.pipeline.decisions import unapproved_edits
from githarness.pipeline.job import Job
from githarness.pipeline.open_findings import News, news_for, start_for_news
from githarness.pipeline.run import Run, running
from githarness.pipeline.sequence import how_to_approve, run_pipeline
from githarness.pipeline.verdict import fails, hook_exit_code
from githarness.report import brief, wording
from githarness.report.model import Report
from githarness.report.terminal import body, closing_line, in_full, styled
from githarness.review.intent import Intent
from githarness.secrets import mask
from githarness.settings import SETTINGS_FILES, load_settings
from githarness.text import printable

if TYPE_CHECKING:
    from githarness.git.pushing import Push
    from githarness.git.remotes import Remote
    from githarness.hooks.push_input import PushInput
    from githarness.pipeline.push import PushedRef


@click.group()
def hook() -> None:
    """What the installed hooks call."""


hook.add_command(agent_start)
hook.add_command(agent_stop)


@hook.command("pre-commit")
def pre_commit() -> None:
    """Review what is about to be committed."""
    started = time.time() - time.process_time()  # start-up counts as waiting
    if probe.answer("pre-commit"):
        return
    job = Job.of(selectors.staged(Repository.find()))
    if not _is_on([job], "pre_commit"):
        return
    start = start_for_news(job.change.repository)
    model_off_by = "GITHARNESS_SKIP" if "model" in skipped_parts() else None
    with progress_listener() as listener, running(job.change, "pre-commit", listener) as run:
        commit = Commit(
            job, run, model_off_by=model_off_by, remembers="at-hook", started=started, in_ci=in_ci()
        )
        run_pipeline(commit, stop_at_failure=True)
        run.report.notes += how_to_approve(job, run.report)
    report, news = run.report, news_for(job, run.report.findings, start.result())
    exit_code, headline = _outcome([job], report, "commit")
    if commit.queued and not exit_code:
        headline = f"{wording.headline(report)}; the review goes on in the background"
    report.next_step = report.next_step or wording.next_step([*news.unseen, *report.findings])
    lines = [styled("From the review of an earlier commit:", bold=True)] if news.unseen else []
    lines += in_full(news.unseen)
    lines += [*_told_of(news), *body(report, report.findings), closing_line(report, headline)]
    click.echo("\n".join([*lines, *brief.progress(0 if exit_code else news.fixed, news.still_open)]))
    if exit_code:
        sys.exit(exit_code)


@hook.command(hidden=True)
@click.argument("state_dir", type=click.Path(path_type=Path))
def background(state_dir: Path) -> None:
    """Carry out the runs that hooks have queued for this process."""
    from githarness.hooks.worker import work

    work(state_dir)


@hook.command("pre-push")
@click.argument("remote", required=False)
@click.argument("url", required=False)
def pre_push(remote: str | None, url: str | None) -> None:
    """Run the gates, the review and the agents on a push."""
    from githarness.git.pushing import for_pushing
    from githarness.hooks import install, push_input

    by_framework = remote is None and "PRE_COMMIT" in os.environ
    if by_framework and install.has_own_push_hook(Repository.find()):
        click.echo("githarness: its own pre-push hook judges this push.")
        return
    if probe.answer("pre-push"):
        return
    repository = Repository.find()
    if by_framework:
        told = push_input.from_framework(for_pushing(repository))
    else:
        lines = [] if sys.stdin.isatty() else map(os.fsdecode, sys.stdin.buffer)
        told = push_input.from_git(for_pushing(repository), remote or "origin", url, lines)
    if not told.updates:
        click.echo("githarness: this push sends no new commit.")
        return
    _judge(told)
    if install.owes_lfs_upload(repository):
        from githarness.git import lfs

        with progress_line() as show_activity:
            show_activity("uploading the files in Git LFS")
            for address in [told.url] if told.url else told.remote.push_urls:
                lfs.upload(repository, told.remote.name or address, address, told.updates)


def _judge(told: "PushInput") -> None:
    """Returns only if git may go on."""
    from githarness.git.destination import Destination
    from githarness.git.pushing import outgoing
    from githarness.pipeline.push import judge_push

    skip = skipped_parts()
    with progress_line() as show_activity:
        show_activity("asking the remote what it has")
        destination = Destination(told.remote, told.url)
        pushes = outgoing(destination, told.updates)
    if not pushes:
        for line in told.gaps or ["this push sends no new commit."]:
            click.echo(f"githarness: {printable(line)}")
        return
    default = destination.default_tip
    jobs = [
        replace(Job.of(push.change, default_branch=default), intent=Intent(branch=push.branch))
        for push in pushes
    ]
    if not _is_on(jobs, "pre_push"):
        return
    start = start_for_news(jobs[0].change.repository)
    with progress_listener() as listener:
        report = judge_push(pushes, jobs, skip, _run_agents, listener)
    report.notes += told.gaps
    if destination.problem:
        report.notes.append(
            "The remote did not say what it has, so commits that are already there may have been judged too. "
            + mask(destination.problem)
        )
    # A proposal is for `githarness apply` to show; nobody reads a diff in the middle of a push.
    report.proposal = report.proposal and replace(report.proposal, diff="")
    exit_code, headline = _outcome(jobs, report, "push")
    blocking = [
        each for each in report.findings if each.needs_approval or any(fails(job, each) for job in jobs)
    ]
    report.next_step = report.next_step or wording.next_step(report.findings)
    click.echo(brief.push(report, blocking, headline))
    news = news_for(jobs[0], report.findings, start.result())
    if lines := [*brief.one_line_each(news.unseen), *_told_of(news), *brief.progress(0, news.still_open)]:
        click.echo("\n".join(lines))
    if exit_code:
        sys.exit(exit_code)
    if command := _draft_command(told.remote, pushes):
        click.echo(f"For a pull request's description: {printable(command)}")


def _run_agents(ref: "PushedRef", run: Run) -> None:
    if in_ci():
        from githarness.agents.push_tasks import after_push

        after_push(ref.job, run, ref.report.findings)
        return
    change = ref.job.change
    queue = RunQueue(change.repository.state_dir)
    # A push that is tried again gives the agents nothing new.
    same = (
        queued
        for queued in queue.all()
        if (queued.kind, queued.base, queued.head) == ("agents", change.base, change.head)
    )
    if all(queued.state == "killed" or (queued.report and queued.report.reasons) for queued in same):
        try:
            queue.start("agents", ref.job, list(change.by_path), ref.report.findings)
        except OSError as error:
            run.report.notes.append(f"The agents could not be started: {error}")
            return
        if any(each.is_worth_proving for each in ref.report.findings):
            run.report.notes.append(
                "In the background, the agents try to reproduce and fix what was found: githarness findings --wait"
            )


def _draft_command(remote: "Remote", pushes: list["Push"]) -> str | None:
    from githarness.git.remotes import current_branch

    default = remote.default_branch
    branches = [push.branch for push in pushes if push.branch not in (None, default) and push.has_new_code]
    if not branches or not default:
        return None
    named = [] if current_branch(remote.repository) in branches else branches[:1]
    return shlex.join(["githarness", "draft", *filter(None, named)])


def _is_on(jobs: list[Job], key: str) -> bool:
    """The repository's settings turn a hook off only from the base, so no edit does so for itself."""
    job = jobs[0]  # all have the working tree's settings, but each has its own base
    if getattr(job.settings.hooks, key) or any(map(unapproved_edits, jobs)):
        return True
    origin = job.settings.origin(f"hooks.{key}")
    if origin in SETTINGS_FILES and not all(_is_off_at_base(other.change, key) for other in jobs):
        where = "committed" if job.change.stage == "commit" else "on the remote's default branch"
        click.echo(f"githarness: {origin} turns this hook off once that is {where}. Until then it runs.")
        return True
    click.echo(f"githarness: not reviewed, since {origin} turns this hook off.")
    return False


def _is_off_at_base(change: Change, key: str) -> bool:
    try:
        return not getattr(load_settings(partial(change.repository.read_file, change.trusted)).hooks, key)
    except UsageError:
        return False  # broken settings turn nothing off


def _outcome(jobs: list[Job], report: Report, action: str) -> tuple[int, str]:
    """The hook's exit code, and the headline that goes with it."""
    exit_code = hook_exit_code(report, any(job.policy.review.require_model for job in jobs))
    if report.status != "BLOCKED" or exit_code:
        return exit_code, wording.headline(report)
    if action == "commit":
        report.notes.append("A push will review what is missing, as will `githarness review HEAD`.")
    found = f" with {wording.severities(report.findings)}" if report.findings else ""
    return 0, f"The review did not finish. The {action} goes ahead{found}"


def _told_of(news: News) -> list[str]:
    paths = [path for queued in news.failures for path in queued.paths]
    lines = brief.missed_reviews(paths, [queued.failure for queued in news.failures])
    return lines + [line for result in news.agents for line in brief.agents_notice(result)]
