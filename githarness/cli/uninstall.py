import click

from githarness.git.repository import Repository
from githarness.hooks import installation, scripts
from githarness.text import printable


@click.command()
def uninstall() -> None:
    """Remove the git hooks, and put back any earlier ones.

    Settings, the policy, the workflow and saved runs stay.
    """
    repository = Repository.find()
    notes = [note for hook in scripts.FRAMEWORK_IDS for note in installation.uninstall(repository, hook)]
    for note in notes or ["No githarness hook is installed."]:
        click.echo(printable(note))
