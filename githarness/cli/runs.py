"""`runs`: the run records of this clone."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import islice

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.report.data import dump
from githarness.report.terminal import Cell, styled, table
from githarness.report.wording import money
from githarness.state.runs import PastRun, find_run, past_runs
from githarness.state.store import Entry

_ENVELOPE = ("time", "runId", "type", "version", "pid")
_BUDGET_HITS = {"budget-spent", "deadline", "max-steps"}


@click.command()
@click.argument("run_id", required=False, metavar="[ID | last]")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many runs to list.")
@click.option("--stats", is_flag=True, help="Show rates and times over all kept runs, by command.")
@format_option("text", "json")
def runs(run_id: str | None, limit: int, stats: bool, output: str) -> None:
    """List this clone's runs, or show one as a timeline."""
    state_dir = Repository.find().state_dir
    if stats:
        if run_id:
            raise UsageError("--stats covers all runs. Leave out the id, or --stats.")
        figures = _statistics(past_runs(state_dir))
        click.echo(dump(figures) if output == "json" else _statistics_table(figures))
        return
    if run_id:
        run = find_run(state_dir, run_id)
        click.echo(dump(_summary(run) | {"events": run.events}) if output == "json" else _timeline(run))
        return
    recent = list(islice(past_runs(state_dir), limit))
    click.echo(dump([_summary(run) for run in recent]) if output == "json" else _table(recent))


def _summary(run: PastRun) -> Entry:
    figures = {key: value for key, value in run.end.items() if key not in _ENVELOPE}
    return {
        "runId": run.id,
        "time": run.start["time"],
        "command": run.start["command"],
        **figures,
        "status": run.status,
    }


def _table(recent: list[PastRun]) -> str:
    if not recent:
        return "No runs yet."
    titles = ("Run", "Started", "Command", "Status", "Findings", "Time", "Cost")
    return "\n".join(table(titles, map(_row, recent), right=range(4, 7)))


def _row(run: PastRun) -> list[Cell]:
    started, figures = datetime.fromisoformat(run.start["time"]).astimezone(), ["", "", ""]
    if end := run.end:
        cost = "unknown" if end["costUsd"] is None else money(end["costUsd"])
        figures = [str(end["findings"]), f"{end['ms'] / 1000:.1f} s", cost]
    return [run.id, f"{started:%Y-%m-%d %H:%M}", run.start["command"], (run.status, _colour(run)), *figures]


def _statistics(kept: Iterable[PastRun]) -> Entry:
    ended = [run for run in kept if run.status != "RUNNING"]
    by_command = defaultdict(list)
    for run in ended:
        by_command[run.start["command"]].append(run)
    commands = [{"command": name} | _rates(by_command[name]) for name in sorted(by_command)]
    return {"version": 1, **_rates(ended), "commands": commands}


def _rates(ended: list[PastRun]) -> Entry:
    times = sorted(run.end["ms"] for run in ended if "ms" in run.end)
    decisions = [decision for run in ended if (decision := _decision(run))]
    return {
        "runs": len(ended),
        "successRate": _share([run.status == "SUCCEEDED" for run in ended]),
        "proposalsDecided": len(decisions),
        "approvalRate": _share([decision == "accepted" for decision in decisions]),
        "budgetHitRate": _share([not _BUDGET_HITS.isdisjoint(run.end.get("reasons", ())) for run in ended]),
        "p95Seconds": times[math.ceil(len(times) * 95 / 100) - 1] / 1000 if times else None,
    }


def _decision(run: PastRun) -> str | None:
    """The latest decision on the run's proposal."""
    decided = (event for event in reversed(run.events) if event["type"] == "proposal.decided")
    return next((event.get("decision") for event in decided), None)


def _share(outcomes: list[bool]) -> float | None:
    return sum(outcomes) / len(outcomes) if outcomes else None


def _statistics_table(figures: Entry) -> str:
    if not figures["runs"]:
        return "No runs yet."
    rows = []
    for row in [*figures["commands"], figures | {"command": "all"}]:
        rates = (row[key] for key in ("successRate", "approvalRate", "budgetHitRate"))
        cells = ["-" if rate is None else f"{rate:.0%}" for rate in rates]
        cells.append("-" if row["p95Seconds"] is None else f"{row['p95Seconds']:.1f} s")
        rows.append([row["command"], str(row["runs"]), *cells])
    titles = ("Command", "Runs", "Success", "Approval", "Budget hit", "p95 time")
    return "\n".join(table(titles, rows, right=range(1, 6)))


def _timeline(run: PastRun) -> str:
    started = datetime.fromisoformat(run.start["time"])
    lines = [f"{styled(run.id, bold=True)}  {styled(run.status, fg=_colour(run))}"]
    for event in run.events:
        seconds = (datetime.fromisoformat(event["time"]) - started).total_seconds()
        details = " ".join(
            f"{key}={_brief(key, value)}"
            for key, value in event.items()
            if key not in _ENVELOPE and value not in (None, [], {})
        )
        lines.append(styled(f"{seconds:7.2f} s  {event['type']:18}") + styled(details, dim=True))
    if run.status == "INTERRUPTED":
        lines.append("The run was killed before it reached a verdict.")
    return "\n".join(lines)


def _brief(key: str, value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}:{item}" for name, item in value.items()]
    if isinstance(value, list):
        return ",".join(map(str, value))
    if key in ("base", "head"):
        return str(value)[:10]
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _colour(run: PastRun) -> str:
    return {"SUCCEEDED": "green", "FAILED": "red"}.get(run.status, "yellow")
