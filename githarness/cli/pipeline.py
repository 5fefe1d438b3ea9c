from typing import Any

import click

from githarness.cli.tasks import start, task_options


@click.command()
@task_options
@click.option("--skip", multiple=True, metavar="AGENT", help="Leave a stage out. Repeat it, or use commas.")
@click.option("--checkpoint", is_flag=True, help="Stop after each stage to look, go on or ask for changes.")
def pipeline(**options: Any) -> None:
    """Have all five agents do a task, in turn.

    They are the Scaffolder, Test Engineer, Documenter, Optimizer and Supervisor. Your files change only if
    you accept their proposal.
    """
    start("pipeline", options)
