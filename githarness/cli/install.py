import click

from githarness.git.repository import Repository
from githarness.hooks import installation
from githarness.text import printable


@click.command()
def install() -> None:
    """Add the git hook that reviews each commit. Existing hooks keep running."""
    for note in installation.install(Repository.find(), "pre-commit"):
        click.echo(printable(note))
