"""`findings` and `ask`."""

import math
import sys
from dataclasses import replace

import click

from githarness.cli.options import format_option
from githarness.cli.ui.output import RENDERERS, progress_line, show
from githarness.git.remotes import current_branch
from githarness.git.repository import Repository
from githarness.pipeline.background import RunQueue
from githarness.pipeline.open_findings import mark_seen, open_findings
from githarness.report import brief, wording
from githarness.report.model import EXIT_CODES
from githarness.report.terminal import heading, styled


@click.command()
@click.argument("finding_id", required=False, metavar="[ID]")
@click.option("--wait", is_flag=True, help="First wait for the reviews and agents that are running.")
@format_option(*RENDERERS)
def findings(finding_id: str | None, wait: bool, output: str) -> None:
    """List what is open on this branch.

    A finding stays open until it is fixed or dismissed. It also says which reviews are running or have failed,
    and exits 3 if one has.
    """
    repository = Repository.find()
    queue = RunQueue(repository.state_dir)
    if wait:
        with progress_line() as show_activity:
            show_activity("waiting for the work in the background")
            queue.wait(lambda queued: queue.working_tree(queued) == repository.root, math.inf)
    branch = current_branch(repository)
    ended = {
        queued.id for queued in queue.all() if queued.result and queued.was_made_on(repository.root, branch)
    }
    listing = open_findings(repository)
    report = listing.report
    if finding_id:
        report = replace(report, findings=[listing.named(finding_id)])
    else:
        queue.mark(ended, is_seen=True)
    mark_seen(repository, {finding.id for finding in report.findings})
    report.next_step = wording.next_step(each for each in report.findings if each.id not in listing.edited)
    if output == "text":
        click.echo(brief.open_findings(report, listing.findings))
    else:
        show(report, output)
    sys.exit(EXIT_CODES["BLOCKED"] if report.reasons == ["model-failed"] else 0)


@click.command()
@click.argument("finding_id", metavar="ID")
@click.argument("question", nargs=-1, required=True)
def ask(finding_id: str, question: tuple[str, ...]) -> None:
    """Ask the reviewer about a finding.

    It reads the code as it now is, with its tools. Exits 3 if the model fails.
    """
    from githarness.llm.errors import ModelError
    from githarness.pipeline import answer

    listing = open_findings(Repository.find())
    finding = listing.named(finding_id)
    try:
        with progress_line() as show_activity:
            show_activity("asking the reviewer")
            answered = answer.ask(listing.job, finding, " ".join(question))
    except ModelError as error:
        click.echo(f"githarness: no answer. {styled(str(error))}", err=True)
        sys.exit(EXIT_CODES["BLOCKED"])
    click.echo(f"{heading(finding)}  {styled(finding.title)}\n", err=True)
    click.echo("\n".join(map(styled, answered.text.split("\n"))))
