from typing import Any

import click

from githarness.cli.tasks import start, task_options


@click.command()
@task_options
def run(**options: Any) -> None:
    """Have one agent do a task. It hands back a proposal; your files change only if you accept it."""
    start("run", options)
