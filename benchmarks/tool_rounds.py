"""What a round of the reviewer's tools costs, with a model that answers at once.

python benchmarks/tool_rounds.py [--files N] [--runs N]
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

import click
import generated
from running import execute, isolate, table
from scripted import ScriptedModel
from tools import GITHARNESS

from tests.support.model import calling

ROUNDS = 6


def calls_of(number: int) -> list[tuple[str, dict[str, str]]]:
    """Each round asks about other modules, so that none is served from an earlier one's files."""
    return [
        ("find_symbol", {"name": f"total_{number * 7 + 100}_0"}),
        ("grep", {"pattern": rf"total_{number * 7 + 300}_\d\("}),
        ("read_file", {"path": generated.path_of(number * 7 + 500)}),
    ]


def round_seconds(folder: Path, home: Path) -> list[float]:
    """The time from each request of one review to the next."""
    times: list[float] = []

    def critique(request: object) -> object:
        times.append(time.perf_counter())
        return calling(*calls_of(len(times)))(request) if len(times) <= ROUNDS else {"findings": []}

    with ScriptedModel() as model:
        model.script["critique"] = critique
        variables = {name: value.replace("{url}", model.url) for name, value in GITHARNESS.variables.items()}
        run = execute([*GITHARNESS.command, "--no-cache"], folder, variables | {"HOME": str(home)})
        if run.exit_code or model.requests[-1].text.count("defines `total_") < ROUNDS:
            raise click.ClickException(f"The tools did not answer every round.\n{run.output}")
    return [later - earlier for earlier, later in pairwise(times)]


@click.command(help=__doc__)
@click.option("--files", type=click.IntRange(600), default=5000, show_default=True)
@click.option("--runs", default=5, show_default=True)
def main(files: int, runs: int) -> None:
    isolate(sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "repository")
        generated.repository(folder, files)
        generated.typical_change(folder)
        reviews = [round_seconds(folder, Path(scratch)) for _ in range(runs)]
    figures = {
        "First round": median(rounds[0] for rounds in reviews),
        "Later rounds": median(mean(rounds[1:]) for rounds in reviews),
        f"Mean of all {ROUNDS}": median(map(mean, reviews)),
    }
    click.echo(table([["", "ms"], *([label, f"{seconds * 1000:.0f}"] for label, seconds in figures.items())]))


if __name__ == "__main__":
    main()
