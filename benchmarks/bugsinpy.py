"""Turn the bugs of BugsInPy into cases for `githarness eval`: the commit that brought each one in.

python benchmarks/bugsinpy.py DATASET CLONES_DIR OUT [--repos OWNER/NAME,...]
"""

import re
from pathlib import Path

import click
from clones import find_clone, size_of

from githarness.evaluation.case import save_case
from githarness.evaluation.history import cases_from
from githarness.settings import Settings
from githarness.text import decode


def value_in(file: Path, key: str) -> str:
    found = re.search(rf'{key}\s*=\s*"([^"]*)"', decode(file.read_bytes()))
    return found[1].strip() if found else ""


@click.command()
@click.argument("dataset", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("clones", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--repos", metavar="OWNER/NAME,...", default="scrapy/scrapy,spotify/luigi", show_default=True)
def main(dataset: Path, clones: Path, out: Path, repos: str) -> None:
    """DATASET is a checkout of soarsmu/BugsInPy."""
    for repository in repos.split(","):
        project = repository.partition("/")[2]
        bugs = sorted((dataset / "projects" / project).glob("bugs/*/bug.info"))
        if not bugs or not (clone := find_clone(clones, repository)):
            raise click.UsageError(f"{repository} needs bugs in {dataset} and a clone in {clones}.")
        fixes = [commit for bug in bugs if (commit := clone.commit(value_in(bug, "fixed_commit_id")))]
        cases = cases_from(clone, dict.fromkeys(fixes), Settings.model_construct())
        for name, case in cases.items():
            save_case(case, out / f"{project}-{name}.toml")
            click.echo(f"{project}-{name}: {size_of(case, clone)}")
        click.echo(
            f"{repository}: {len(bugs)} bugs, {len(bugs) - len(fixes)} with the fix absent, {len(cases)} cases."
        )


if __name__ == "__main__":
    main()
