import click

from githarness.git.repository import Repository
from githarness.hooks import installation
from githarness.text import printable


@click.command()
@click.option("--pre-push", is_flag=True, help="Also add the hook that judges each push.")
def install(pre_push: bool) -> None:
    """Add the git hook that reviews each commit. Existing hooks keep running."""
    repository = Repository.find()
    hooks = ["pre-commit", "pre-push"] if pre_push else ["pre-commit"]
    for note in dict.fromkeys(note for hook in hooks for note in installation.install(repository, hook)):
        click.echo(printable(note))
