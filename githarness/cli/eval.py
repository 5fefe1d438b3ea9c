import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from githarness.cli.options import format_option, mode_option
from githarness.cli.ui.output import progress_line
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.report.model import EXIT_CODES
from githarness.settings import Mode, Settings, files_in, load_settings
from githarness.text import escape_for_log, plural

if TYPE_CHECKING:
    from githarness.evaluation.case import Case

_USUAL_LIMIT = 20
# A reviewer's name becomes a key of the JSON results.
_TAKEN_NAMES = (
    *("model", "baseline", "checks", "version", "cases", "reviewedBy", "judgedBy", "notes", "f1Gain"),
    *("f1GainInterval", "judgeUsage", "seconds", "problems", "results", "case", "tags", "expected"),
)


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@format_option("text", "json")
@click.option("--baseline", is_flag=True, help="Also score a one-call, diff-only review by the same model.")
@click.option(
    "--compare",
    metavar="NAME=FOLDER",
    multiple=True,
    help="Also score another reviewer, from one JSON report for each case.",
)
@click.option(
    "--judge", metavar="MODEL", help="The provider's model that judges findings. By default, the reviewer."
)
@mode_option
@click.option("--only", metavar="TEXT", multiple=True, help="Cases with this in their name, or as a tag.")
@click.option(
    "--deadline",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help="Stop waiting for each review, and for the judge, after this long.",
)
@click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Reviews to run at once. By default, up to 4."
)
@click.option("--from-history", is_flag=True, help="Build cases from this repository's fixes.")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help=f"Cases to build. By default, {_USUAL_LIMIT}."
)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Save the cases built in this folder."
)
@click.option("--dry-run", is_flag=True, help="List the cases without scoring them.")
def eval(
    folder: Path | None,
    output: str,
    baseline: bool,
    compare: tuple[str, ...],
    judge: str | None,
    mode: Mode | None,
    only: tuple[str, ...],
    deadline: float | None,
    jobs: int | None,
    from_history: bool,
    limit: int | None,
    out: Path | None,
    dry_run: bool,
) -> None:
    """Score the model and prompts on changes with known defects.

    The cases are those in FOLDER, or else the bundled ones. Exits 3 if one could not be run or judged.
    """
    from githarness.evaluation.case import BUNDLED, chosen, load_cases
    from githarness.evaluation.render import as_json, as_text, listing
    from githarness.evaluation.run import Evaluation

    if folder and from_history:
        raise UsageError("Name a FOLDER or use --from-history, not both. --out saves the cases built.")
    if (limit or out) and not from_history:
        raise UsageError("--limit and --out are for --from-history.")
    home, flags = _home(), {"review.mode": mode, "review.deadline": deadline}
    settings = load_settings(files_in(home), flags)
    with progress_line() as progress:
        progress("collecting cases")
        every = (
            _built(settings, limit or _USUAL_LIMIT, out) if from_history else load_cases(folder or BUNDLED)
        )
        cases = chosen(every, only)
        judge_settings = load_settings(files_in(home), flags | {"models.supervise": judge})
        results = (
            None
            if dry_run
            else Evaluation(home, settings, judge_settings, baseline, jobs, dict(map(_peer, compare))).run(
                cases, progress
            )
        )
    if results is None:
        click.echo(listing(cases, output))
        return
    click.echo(as_json(results) if output == "json" else as_text(results))
    sys.exit(EXIT_CODES["BLOCKED" if results.problems else "SUCCEEDED"])


def _peer(given: str) -> tuple[str, Path]:
    name, _, folder = given.partition("=")
    if not re.fullmatch(r"[\w.-]+", name) or not folder or not Path(folder).is_dir():
        raise UsageError(f"--compare takes NAME=FOLDER, with a folder that exists; got `{given}`.")
    if name in _TAKEN_NAMES:
        raise UsageError(f"--compare: the results already use the name `{name}`. Choose another.")
    return name, Path(folder)


def _home() -> Path:
    try:
        return Repository.find().root
    except UsageError:
        return Path.cwd()


def _built(settings: Settings, limit: int, out: Path | None) -> dict[str, "Case"]:
    from githarness.evaluation.case import load_case, save_case
    from githarness.evaluation.history import cases_from, fixes_in, portable

    repository = Repository.find()
    cases = cases_from(repository, fixes_in(repository), settings, limit)
    if not cases:
        raise UsageError(
            "No fix in this history blames a small commit. In a shallow clone, run `git fetch --unshallow`."
        )
    if out is None:
        return dict(cases)
    files = {name: out / f"{name}.toml" for name in cases}
    new = [name for name in cases if not files[name].exists()]  # the others may hold corrected labels
    for name in new:
        save_case(portable(cases[name], out), files[name])
    click.echo(escape_for_log(f"Saved {plural(len(new), 'new case')} in {out}."), err=True)
    return {name: load_case(file) for name, file in files.items()}
