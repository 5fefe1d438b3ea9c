import click

from githarness.git.repository import Repository
from githarness.text import printable
from githarness.workflows.draft import draft_for


@click.command()
@click.argument("branch", required=False)
@click.option("--base", metavar="BRANCH", help="The branch to merge into, if not the remote's default.")
@click.option("--open", "opens", is_flag=True, help="Open it on GitHub as a draft pull request.")
def draft(branch: str | None, base: str | None, opens: bool) -> None:
    """Print a title and description for a pull request.

    They come from the branch's commits and the evidence of its last push. No model is asked.
    """
    written = draft_for(Repository.find(), branch, base)
    if opens:
        from githarness.github.opening import open_draft

        click.echo(f"Opened as a draft: {printable(open_draft(written))}")
    else:
        click.echo(f"{written.title}\n\n{written.body}")
