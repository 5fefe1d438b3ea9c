import click

from githarness.git.repository import Repository
from githarness.hooks import installation
from githarness.text import printable


@click.command()
def uninstall() -> None:
    """Remove the git hook, and put back any that was there before."""
    for note in installation.uninstall(Repository.find(), "pre-commit") or [
        "No githarness hook is installed."
    ]:
        click.echo(printable(note))
