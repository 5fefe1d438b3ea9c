import sys

import click

from githarness.cli.options import format_option, selects_change
from githarness.cli.output import RENDERERS, progress_line, show
from githarness.git.change import Change
from githarness.report.model import EXIT_CODES
from githarness.workflows.job import Job


@click.command()
@selects_change
@format_option(*RENDERERS)
def gates(change: Change, output: str) -> None:
    """Run the policy's gates, such as your tests.

    They run on a copy of what is staged, unless you name another change. Exits 0 if they pass, 1 if a
    required one fails, 2 on a usage error and 3 if one could not run.
    """
    from githarness.workflows.gates import check_gates  # `--help` imports every command

    with progress_line() as progress:
        report = check_gates(Job.of(change), progress)
    show(report, output)
    sys.exit(EXIT_CODES[report.status])
