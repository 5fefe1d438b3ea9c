"""githarness beside its peers, on the same commits and under the same scripted model.

python benchmarks/compare.py CLONE COMMIT... [CLONE COMMIT...]... [--peers DIR] [--only NAMES] [--runs N]
"""

import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
from pydantic import TypeAdapter, ValidationError
from running import Run, import_seconds, isolate, review, table
from scripted import BenchmarkModel
from staging import Staged, resolve, stage
from tools import GITHARNESS, PEERS, Tool, install, installed

NAMES = [tool.name for tool in (GITHARNESS, *PEERS)]
CLOSEST = "open-code-review"  # the peer that finds as much as githarness does


class Commit(NamedTuple):
    clone: Path
    id: str

    def staged(self, scratch: Path) -> Staged:
        """In a new clone, so that no two runs share state."""
        folder = Path(tempfile.mkdtemp(dir=scratch), "clone")
        stage(self.clone, self.id, folder)
        return Staged(folder)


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
    tool_rounds: int


SAVED = TypeAdapter(dict[str, dict[str, Result]])  # by commit, then by tool
ROWS = {  # label and format
    "overhead": ("Overhead, s", ".2f"),
    "waited": ("Waited, s", ".1f"),
    "calls": ("Calls", ","),
    "tool_rounds": ("Calls that are tool rounds", ","),
    "tokens": ("Prompt tokens", ","),
    "share_sent": ("Added lines sent", ".1%"),
    "largest_mib": ("Peak memory, largest process, MiB", ".0f"),
    "together_mib": ("Peak memory, with children, MiB", ".0f"),
    "again": ("Same change again, s", ".2f"),
    "again_tokens": ("Same change again, prompt tokens", ","),
}


class Trial(NamedTuple):
    tool: Tool
    commit: Commit
    runs: int


def instant_result(trial: Trial, staged: Staged) -> Result:
    """Everything but the wait. The run that watches memory also warms the file system's cache."""
    with BenchmarkModel(investigates=True) as model:
        run = partial(review, trial.tool, staged, model)
        first = run(memory=True)
        instant, again = zip(*((run(), run(cold=False)) for _ in range(trial.runs)), strict=True)
    return Result(
        overhead=median(run.seconds for run in instant),
        waited=0,
        calls=len(first.calls),
        tokens=first.tokens,
        share_sent=staged.share_sent(call.prompt for call in first.calls),
        largest_mib=first.largest_mib,
        together_mib=first.together_mib,
        again=median(run.seconds for run in again),
        again_tokens=max(run.tokens for run in again),
        tool_rounds=sum(call.kind == "look-up" for call in first.calls),
    )


def waits(trials: list[Trial], scratch: Path, overlap: bool) -> list[float]:
    """With `overlap`, a run starts once the one before has started up and is waiting for the model."""
    with ExitStack() as models, ThreadPoolExecutor(sum(trial.runs for trial in trials)) as pool:
        started: list[list[Future[Run]]] = []
        for trial in trials:
            started.append([])
            for _ in range(trial.runs):
                staged = trial.commit.staged(scratch)
                model = models.enter_context(BenchmarkModel(paced=True, investigates=True))
                run = pool.submit(review, trial.tool, staged, model)
                run.add_done_callback(lambda _, model=model: model.was_asked.set())
                model.was_asked.wait() if overlap else run.result()
                started[-1].append(run)
        return [median(run.result().seconds for run in runs) for runs in started]


def comparison(results: dict[str, Result], importing: float) -> str:
    names = [name for name in NAMES if name in results]
    rows = [["", *names, "githarness / best peer", f"githarness / {CLOSEST}"]]
    for key, (label, form) in ROWS.items():
        values = {name: getattr(results[name], key) for name in names}
        peers = sorted(set(names) - {GITHARNESS.name}, key=values.__getitem__, reverse=key == "share_sent")
        best = _ratio(values, peers[0]) if peers else ""
        ratios = [best and f"{best} ({peers[0]})", _ratio(values, CLOSEST)]
        rows.append([label, *(format(value, form) for value in values.values()), *ratios])
    for key, label in (("overhead", "Overhead"), ("again", "Same change again")):
        shares = (f"{getattr(results[name], key) / importing:.2f}" for name in names)
        rows.append([f"{label} / `import openai` ({importing:.2f} s)", *shares, "", ""])
    return table(rows)


def _ratio(values: dict[str, float], peer: str) -> str:
    if GITHARNESS.name not in values or not values.get(peer):
        return ""
    return f"{values[GITHARNESS.name] / values[peer]:.2f}"


def _commits(arguments: tuple[str, ...]) -> list[Commit]:
    """Each commit belongs to the last folder before it."""
    commits, clone = [], None
    for argument in arguments:
        if Path(argument).is_dir():
            clone = Path(argument)
        elif clone:
            commits.append(Commit(clone, resolve(clone, argument)))
        else:
            raise click.UsageError(f"{argument} is not a folder. Name a clone first.")
    if not commits:
        raise click.UsageError("Name at least one commit after the clone.")
    return commits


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
@click.argument("arguments", metavar="CLONE COMMIT... [CLONE COMMIT...]...", nargs=-1, required=True)
@click.option("--peers", type=click.Path(file_okay=False, path_type=Path), help="Where the peers live.")
@click.option("--install", "installing", is_flag=True, help="First install the peers there.")
@click.option("--only", metavar="NAMES", help=f"Run only some of {','.join(NAMES)}.")
@click.option("--runs", default=3, show_default=True, type=click.IntRange(1), help="Runs per median.")
@click.option("--peer-runs", type=click.IntRange(1), help="Another number of runs for the peers.")
@click.option("--overlap", is_flag=True, help="Let runs wait for the model at the same time.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Keep the peers' results here.")
@click.option(
    "--load",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Compare with saved results. Runs githarness alone, unless --only names others.",
)
def main(
    arguments: tuple[str, ...],
    peers: Path | None,
    installing: bool,
    only: str | None,
    runs: int,
    peer_runs: int | None,
    overlap: bool,
    save: Path | None,
    load: Path | None,
) -> None:
    """Stage each commit on its parent in a scratch clone, and let each tool review it."""
    names = _chosen(only, loading=bool(load))
    commits = _commits(arguments)
    saved = _loaded(load, [commit.id for commit in commits]) if load else {}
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

    trials = [
        Trial(tool, commit, runs if tool is GITHARNESS else peer_runs or runs)
        for commit in commits
        for tool in tools
    ]
    with tempfile.TemporaryDirectory(prefix="githarness-compare-") as folder:
        scratch, sizes, measured = Path(folder), {}, []
        importing = median(import_seconds(scratch) for _ in range(runs + 2))
        for trial in trials:
            click.echo(f"{trial.commit.id[:8]} {trial.tool.name}", err=True)
            staged = trial.commit.staged(scratch)
            sizes[trial.commit.id] = staged.size
            measured.append((trial, instant_result(trial, staged)))
        click.echo("Timing the waits", err=True)
        measured.sort(key=lambda pair: -pair[1].tokens)  # The longest waits start first.
        waited = waits([trial for trial, _ in measured], scratch, overlap)
    for (trial, result), seconds in zip(measured, waited, strict=True):
        saved.setdefault(trial.commit.id, {})[trial.tool.name] = replace(result, waited=seconds)
    for commit, size in sizes.items():
        click.echo(f"### {commit[:8]}: {size}\n\n{comparison(saved[commit], importing)}\n")
        if earlier := [name for name in saved[commit] if name not in names]:
            click.echo(f"From {load}: {', '.join(earlier)}.\n")
        saved[commit].pop(GITHARNESS.name, None)
    if save:
        save.write_bytes(SAVED.dump_json(saved, indent=2))


if __name__ == "__main__":
    main()
