"""How often the review without a model objects to the commits of real projects.

python benchmarks/noise.py CLONE... [--commits N] [--skip K]
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import review_change
from githarness.report.model import Report
from githarness.text import escape_for_log


def reviews(clone: Path, commits: int, skip: int) -> Iterator[tuple[str, Report]]:
    """Reviewed in a borrowed copy, so that run records stay out of the clone and its approvals out of the result."""
    from git.cmd import Git
    from git.exc import GitCommandError

    with tempfile.TemporaryDirectory(prefix="githarness-noise-", ignore_cleanup_errors=True) as folder:
        try:
            Git().clone("--quiet", "--shared", "--no-checkout", "--", clone.resolve(), folder)
        except GitCommandError:
            raise UsageError("This is not the top folder of a git clone.") from None
        repository = Repository.find(Path(folder))
        listing = repository.text(
            "rev-list", "--first-parent", f"--max-count={commits}", f"--skip={skip}", "HEAD"
        )
        for commit in listing.split():
            job = Job.of(selectors.revision(repository, commit))
            yield commit, review_change(job, model_off_by="the noise benchmark")


def measure(clone: Path, commits: int, skip: int) -> Counter[str]:
    tally: Counter[str] = Counter()
    for commit, report in reviews(clone, commits, skip):
        if report.status == "CANCELED":
            raise click.Abort
        stopped = report.status != "SUCCEEDED"
        serious = any(finding.reaches("major") for finding in report.findings)
        tally.update(commits=1, stopped=int(stopped), serious=int(serious))
        if stopped or serious:
            click.echo(f"  {commit[:10]} {report.status} {', '.join(report.reasons)}".rstrip())
            for each in report.findings:
                click.echo(
                    escape_for_log(f"    {each.severity} {each.rule} {each.path}:{each.line} {each.title}")
                )
    return tally


def summary(tally: Counter[str]) -> str:
    stopped, serious = (
        f"{tally[key]} ({tally[key] / (tally['commits'] or 1):.1%})" for key in ("stopped", "serious")
    )
    return f"{tally['commits']} commits, {stopped} stopped, {serious} with a Major or worse"


@click.command()
@click.argument(
    "clones", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--commits", default=100, show_default=True, type=click.IntRange(1), help="Commits per clone.")
@click.option("--skip", default=0, type=click.IntRange(0), help="Leave out this many of the newest commits.")
def main(clones: tuple[Path, ...], commits: int, skip: int) -> None:
    """Review the last first-parent commits of each clone, bare or not, with no model."""
    total: Counter[str] = Counter()
    for clone in clones:
        click.echo(clone)
        try:
            tally = measure(clone, commits, skip)
        except UsageError as error:
            raise click.ClickException(f"{clone}: {error}") from None
        click.echo(f"  {summary(tally)}")
        total += tally
    click.echo(f"Total: {summary(total)}")


if __name__ == "__main__":
    main()
