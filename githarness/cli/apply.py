import click

from githarness.agents import saved
from githarness.agents.proposal import diff_of
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.report.terminal import diff_lines, paint
from githarness.report.wording import some_of
from githarness.workflows import applying


@click.command()
@click.argument("proposal_id", metavar="[ID]", required=False)
@click.option("--only", multiple=True, metavar="AGENT|PATH", help="Apply only this part. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@click.option("--reject", is_flag=True, help="Turn the proposal down.")
def apply(proposal_id: str | None, only: tuple[str, ...], dry_run: bool, reject: bool) -> None:
    """Put an agent's saved proposal into the working tree.

    Without ID it takes the newest that is waiting. Nothing is staged or committed.
    """
    repository = Repository.find()
    chosen = saved.load(repository.state_dir, proposal_id)
    if reject:
        if chosen.decision == "accepted":
            raise UsageError(
                f"Proposal {chosen.id} is already applied. To undo it, restore its files with git."
            )
        applying.settle(repository, chosen, "rejected")
        click.echo(f"Rejected proposal {chosen.id}.")
        return
    proposal = applying.rebuilt(repository, chosen, only)
    if not proposal.change.files:
        click.echo(f"Nothing to apply: your files already hold this work of proposal {chosen.id}.")
        if not (only or dry_run or chosen.decision):
            applying.settle(repository, chosen, "accepted")
        return
    click.echo("\n".join(diff_lines(diff_of(proposal.change))))
    if chosen.status != "SUCCEEDED":
        click.echo(
            paint(f"This proposal is {chosen.status}: the work may be incomplete or wrong.", fg="yellow")
        )
    if chosen.decision == "rejected":
        click.echo(paint("You rejected this proposal earlier.", fg="yellow"))
    if not dry_run:
        paths = applying.accept(proposal, chosen, whole=not only)
        click.echo(paint(f"Applied proposal {chosen.id} to {some_of(paths)}. Nothing is staged."))
