"""`fix`."""

import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os.path import relpath

import click

from githarness.cli.search_model import offer_search_model
from githarness.cli.ui.output import progress_line, progress_listener
from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.llm.errors import NoModel
from githarness.llm.routing import choose_route
from githarness.pipeline.background import QueuedRun, RunQueue
from githarness.pipeline.fixes import apply_suggestions
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.open_findings import agents_result, open_findings
from githarness.pipeline.run import running
from githarness.report import brief
from githarness.report.terminal import prose, render, styled
from githarness.report.wording import location, spent
from githarness.review.suggestions import APPLIED, CHANGED

_AGENT_SECONDS = 600
# The Scaffolder may not see a secret, and may not edit tests, CI or protected files.
_RULES_FOR_AGENT = ("model", "broken-reference")


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--agent", is_flag=True, help="Have the Scaffolder propose a fix where no suggestion applies.")
@click.option("--dry-run", is_flag=True, help="Show the suggested fixes, and change nothing.")
def fix(ids: tuple[str, ...], agent: bool, dry_run: bool) -> None:
    """Put the suggested fixes of open findings into your files.

    It takes every open finding, or those whose ids start as given. It needs no model, and stages nothing.
    Exits 1 if a finding that you named is not fixed, or if --agent has nothing to propose.
    """
    if agent and dry_run:
        raise UsageError("--dry-run asks no model, so it cannot go with --agent.")
    repository = Repository.find()
    findings, left = _chosen(repository, ids)
    if not findings:
        click.echo("githarness: Nothing to fix. No finding is open in your files.")
        return
    wanted = [finding for finding in findings if finding.id not in left]
    left |= apply_suggestions(repository, wanted, dry_run=dry_run)
    rest = [
        finding.id
        for finding in findings
        if finding.rule in _RULES_FOR_AGENT and left.get(finding.id) not in (None, APPLIED, CHANGED)
    ]
    if agent:
        findings = [finding for finding in findings if finding.id not in rest]
    if findings:
        click.echo("\n".join(_outcomes(repository, findings, left, dry_run)))
    if rest and not agent:
        click.echo(" ".join(["To have the rest proposed: githarness fix --agent", *(rest if ids else [])]))
    is_proposed = not (rest and agent) or _propose(repository, rest)
    is_fixed = not ids or all(left.get(finding.id) in (None, APPLIED) for finding in findings)
    sys.exit(0 if is_fixed and is_proposed else 1)


def _chosen(repository: Repository, ids: Sequence[str]) -> tuple[list[Finding], dict[str, str]]:
    """The findings to fix, at their lines in the working tree, and by id why one cannot be tried."""
    on_disk = {finding.id: finding for finding in open_findings(repository, worktree=True).findings}
    if not ids:
        unverified = (id for id, finding in on_disk.items() if finding.evidence == "unverified")
        return list(on_disk.values()), dict.fromkeys(
            unverified, "it is unverified, so it is fixed only by id"
        )
    listed = open_findings(repository)
    named = {finding.id: finding for finding in map(listed.named, ids)}
    chosen = [on_disk.get(id, finding) for id, finding in named.items()]
    edited = [finding for id, finding in named.items() if id not in on_disk]
    obstacles = apply_suggestions(repository, edited, dry_run=True)
    return chosen, {
        finding.id: APPLIED if obstacles.get(finding.id) == APPLIED else CHANGED for finding in edited
    }


def _outcomes(
    repository: Repository, findings: Sequence[Finding], left: Mapping[str, str], dry_run: bool
) -> Iterator[str]:
    done = "Would fix" if dry_run else "Fixed"
    for finding in findings:
        why = left.get(finding.id)
        label = styled("Left" if why else done, fg="yellow" if why else "green", bold=True)
        yield f"{label}  {styled(location(finding), bold=True)}  {styled(finding.id, dim=True)}"
        yield from prose(finding.title, "  ")
        if why:
            yield from prose(f"{why[0].upper()}{why[1:]}.", "  ", fg="yellow")
        elif finding.excerpt and finding.suggestion:
            yield from (styled(f"  - {line.expandtabs(4)}", fg="red") for line in finding.excerpt.code)
            yield from (
                styled(f"  + {line.expandtabs(4)}", fg="green") for line in finding.suggestion.split("\n")
            )
        yield ""
    fixed = [finding for finding in findings if finding.id not in left]
    counts = f"{done} {len(fixed)} of {len(findings)}"
    is_edited = fixed and not dry_run
    yield f"githarness: {styled(counts, bold=True)} · {'nothing is staged' if is_edited else 'no file changed'}"
    if is_edited:
        paths = sorted({relpath(repository.root / finding.path) for finding in fixed})
        yield styled(f"Test it, then: git add -- {shlex.join(paths)} && git commit")


def _proposed_after_push(repository: Repository, ids: Collection[str]) -> set[str]:
    """Wait for the agents that a push gave these findings. Show their proposal, and return the ids that it is for."""
    queue, proposed = RunQueue(repository.state_dir), set[str]()

    def has_them(queued: QueuedRun) -> bool:
        return any(finding["id"] in ids for finding in queued.findings)

    with progress_line() as show_activity:
        show_activity("waiting for the agents that your push started")
        queue.wait(has_them, _AGENT_SECONDS)
    if not (runs := list(filter(has_them, reversed(queue.all())))):
        return proposed
    edits = selectors.worktree(repository)
    for queued in runs:
        report = agents_result(queued, edits, edits.head)
        if not (report and report.proposal):
            continue
        files, entry = report.proposal.files, edits.repository.file_entry
        still_fits = all(entry(queued.head, path) == entry(edits.head, path) for path in files)
        fixed = {
            finding.id
            for finding in report.findings
            if finding.proof and finding.proof.has_fix and finding.proof.fix_passes_gates is not False
        }
        if still_fits and (fixed := fixed.intersection(ids) - proposed):
            click.echo("\n".join(brief.agents_notice(report)))
            proposed |= fixed
    return proposed


def _propose(repository: Repository, ids: Collection[str]) -> bool:
    """Have the agents prove and fix these findings in the files as they now are. False if no proposal came."""
    from githarness.agents.after_review import run_agents

    if not (ids := set(ids) - _proposed_after_push(repository, ids)):
        return True
    current = open_findings(repository, worktree=True)
    job = replace(current.job, usual_deadline=_AGENT_SECONDS)
    try:
        choose_route(job.settings, "scaffold")
    except NoModel as absence:
        raise UsageError(str(absence)) from None
    offer_search_model(job.settings)
    visibility = ModelReview.of(job).scope
    with progress_listener() as listener, running(job.change, "fix", listener) as run:
        report = run.report
        for finding in (finding for finding in current.findings if finding.id in ids):
            paths = [finding.path, *(place.path for place in finding.related)]
            if withheld := next(filter(None, map(visibility.withheld_reason, paths)), None):
                report.notes.append(f"No agent may see the code of {finding.id}: {withheld[1]}.")
            else:
                report.findings.append(finding)
        if report.findings:
            run_agents(job, run, {}, list(report.findings))
    if report.status == "CANCELED":
        raise KeyboardInterrupt
    # A report ends with its verdict on a change, which this command does not give.
    details = render(report).rpartition("\n")[0]
    headline = styled("Proposed" if report.proposal else "No fix proposed", bold=True)
    figures = styled(f" · {report.seconds:.1f} s · {spent(report.usage)}", dim=True)
    click.echo(f"{details}\ngitharness: {headline}{figures if report.usage.calls else ''}")
    return report.proposal is not None
