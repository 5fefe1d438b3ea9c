"""githarness beside its peers, on the same commits and under the same scripted model.

python benchmarks/compare.py CLONE COMMIT... [--peers DIR] [--only NAMES] [--runs N]
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click
from pydantic import TypeAdapter, ValidationError
from running import import_seconds, isolate, review, table
from staging import Staged, resolve, stage
from tools import GITHARNESS, PEERS, Tool, install, installed

NAMES = [tool.name for tool in (GITHARNESS, *PEERS)]


@dataclass
class Result:
    overhead: float
    waited: float
    calls: int
    tokens: int
    share_sent: float
    largest_mib: float
    together_mib: float
    again: float
    again_tokens: int


SAVED = TypeAdapter(dict[str, dict[str, Result]])  # by commit, then by tool
ROWS = {  # label and format
    "overhead": ("Overhead, s", ".2f"),
    "waited": ("Waited, s", ".1f"),
    "calls": ("Calls", ","),
    "tokens": ("Prompt tokens", ","),
    "share_sent": ("Added lines sent", ".1%"),
    "largest_mib": ("Peak memory, largest process, MiB", ".0f"),
    "together_mib": ("Peak memory, with children, MiB", ".0f"),
    "again": ("Same change again, s", ".2f"),
    "again_tokens": ("Same change again, prompt tokens", ","),
}


def measure(tools: list[Tool], staged: Staged, runs: int) -> tuple[dict[str, Result], float]:
    """The tools and the import take turns, so that a busy moment does not fall on one of them alone."""
    watched = {}
    for tool in tools:
        click.echo(f"  warming up {tool.name}", err=True)
        review(tool, staged)
        watched[tool.name] = review(tool, staged, memory=True)
    imports, rounds = [], defaultdict(list)
    for number in range(1, runs + 1):
        click.echo(f"  run {number} of {runs}", err=True)
        imports.append(import_seconds(staged.folder.parent))
        for tool in tools:
            rounds[tool.name].append(
                (review(tool, staged), review(tool, staged, cold=False), review(tool, staged, paced=True))
            )
    results = {}
    for name, first in watched.items():
        instant, again, paced = zip(*rounds[name], strict=True)
        results[name] = Result(
            overhead=median(run.seconds for run in instant),
            waited=median(run.seconds for run in paced),
            calls=len(first.calls),
            tokens=first.tokens,
            share_sent=staged.share_sent(call.prompt for call in first.calls),
            largest_mib=first.largest_mib,
            together_mib=first.together_mib,
            again=median(run.seconds for run in again),
            again_tokens=max(run.tokens for run in again),
        )
    return results, median(imports)


def comparison(results: dict[str, Result], importing: float) -> str:
    names = [name for name in NAMES if name in results]
    rows = [["", *names, "githarness / best peer"]]
    for key, (label, form) in ROWS.items():
        values = {name: getattr(results[name], key) for name in names}
        rows.append([label, *(format(value, form) for value in values.values()), _ratio(values, key)])
        if key == "tokens" and "pr-agent" in values:
            others = {name: value for name, value in values.items() if name != "pr-agent"}
            rows.append(["Prompt tokens, pr-agent aside", *[""] * len(names), _ratio(others, key)])
    for key, label in (("overhead", "Overhead"), ("again", "Same change again")):
        ratios = (f"{getattr(results[name], key) / importing:.2f}" for name in names)
        rows.append([f"{label} / `import openai` ({importing:.2f} s)", *ratios, ""])
    return table(rows)


def _ratio(values: dict[str, float], key: str) -> str:
    peers = [name for name in values if name != GITHARNESS.name]
    if not peers or GITHARNESS.name not in values:
        return ""
    best = (max if key == "share_sent" else min)(peers, key=values.__getitem__)
    return f"{values[GITHARNESS.name] / values[best]:.2f} ({best})" if values[best] else ""


def _chosen(only: str | None, loading: bool) -> list[str]:
    names = only.split(",") if only else [GITHARNESS.name] if loading else NAMES
    if unknown := set(names) - set(NAMES):
        raise click.UsageError(f"No tool is called {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
    return names


def _loaded(path: Path, commits: list[str]) -> dict[str, dict[str, Result]]:
    try:
        saved = SAVED.validate_json(path.read_bytes())
    except ValidationError:
        raise click.UsageError(f"{path} was not written by --save.") from None
    if missing := [commit[:8] for commit in commits if commit not in saved]:
        raise click.UsageError(f"{path} has nothing on {', '.join(missing)}. Measure the peers with --save.")
    return saved


@click.command()
@click.argument("clone", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("commits", nargs=-1, required=True)
@click.option("--peers", type=click.Path(file_okay=False, path_type=Path), help="Where the peers live.")
@click.option("--install", "installing", is_flag=True, help="First install the peers there.")
@click.option("--only", metavar="NAMES", help=f"Run only some of {','.join(NAMES)}.")
@click.option("--runs", default=3, show_default=True, type=click.IntRange(1), help="Runs per median.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Keep the peers' results here.")
@click.option(
    "--load",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Compare with saved results. Runs githarness alone, unless --only names others.",
)
def main(
    clone: Path,
    commits: tuple[str, ...],
    peers: Path | None,
    installing: bool,
    only: str | None,
    runs: int,
    save: Path | None,
    load: Path | None,
) -> None:
    """Stage each commit on its parent in a scratch clone, and let each tool review it."""
    names = _chosen(only, loading=bool(load))
    ids = [resolve(clone, commit) for commit in commits]
    saved = _loaded(load, ids) if load else {}
    if save and not save.parent.is_dir():
        raise click.UsageError(f"--save: the folder {save.parent} does not exist.")
    tools = [GITHARNESS] if GITHARNESS.name in names else []
    if peers:
        for peer in PEERS if installing else ():
            install(peer, peers)
        tools += [installed(peer, peers) for peer in PEERS if peer.name in names]
    elif installing or names != [GITHARNESS.name]:
        raise click.UsageError("Name the peers' folder with --peers, or pass --only githarness.")
    isolate([argument for argument in sys.argv[1:] if argument != "--install"])

    for commit in ids:
        click.echo(commit[:8], err=True)
        with tempfile.TemporaryDirectory(prefix="githarness-compare-") as scratch:
            stage(clone, commit, Path(scratch, "clone"))
            staged = Staged(Path(scratch, "clone"))
            measured, importing = measure(tools, staged, runs)
        results = saved.get(commit, {}) | measured
        click.echo(f"### {commit[:8]}: {staged.size}\n\n{comparison(results, importing)}\n")
        if earlier := [name for name in results if name not in measured]:
            click.echo(f"From {load}: {', '.join(earlier)}.\n")
        saved[commit] = {name: result for name, result in results.items() if name != GITHARNESS.name}
        if save:
            save.write_bytes(SAVED.dump_json(saved, indent=2))


if __name__ == "__main__":
    main()
