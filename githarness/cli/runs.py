from datetime import datetime
from itertools import islice

import click

from githarness.cli.options import format_option
from githarness.git.repository import Repository
from githarness.report.data import dump
from githarness.report.terminal import paint
from githarness.report.wording import money
from githarness.state.journal import Entry
from githarness.state.runs import PastRun, find_run, past_runs

_COLOURS = {"SUCCEEDED": "green", "FAILED": "red"}
_ENVELOPE = ("time", "runId", "type", "version", "pid")


@click.command()
@click.argument("run_id", required=False, metavar="[ID | last]")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many runs to list.")
@format_option("text", "json")
def runs(run_id: str | None, limit: int, output: str) -> None:
    """List this clone's runs, newest first, or show one as a timeline."""
    state_dir = Repository.find().state_dir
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
    lines = [
        paint(
            f"{'Run':25}{'Started':18}{'Command':12}{'Status':12}{'Findings':>8}{'Time':>9}{'Cost':>9}",
            dim=True,
        )
    ]
    for run in recent:
        started = datetime.fromisoformat(run.start["time"]).astimezone()
        line = paint(f"{run.id:25}{started:%Y-%m-%d %H:%M}  {run.start['command']:12}") + _status(run, 12)
        if end := run.end:
            cost = "unknown" if end["costUsd"] is None else money(end["costUsd"])
            line += f"{end['findings']:8}{end['ms'] / 1000:7.1f} s{cost:>9}"
        lines.append(line)
    return "\n".join(lines)


def _timeline(run: PastRun) -> str:
    started = datetime.fromisoformat(run.start["time"])
    lines = [f"{paint(run.id, bold=True)}  {_status(run)}"]
    for event in run.events:
        seconds = (datetime.fromisoformat(event["time"]) - started).total_seconds()
        details = " ".join(
            f"{key}={_brief(key, value)}"
            for key, value in event.items()
            if key not in _ENVELOPE and value not in (None, [], {})
        )
        lines.append(paint(f"{seconds:7.2f} s  {event['type']:18}") + paint(details, dim=True))
    if run.status == "INTERRUPTED":
        lines.append("The run was killed before it reached a verdict.")
    return "\n".join(lines)


def _brief(key: str, value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}:{each}" for name, each in value.items()]
    if isinstance(value, list):
        return ",".join(map(str, value))
    return (
        str(value)[:10]
        if key in ("base", "head")
        else f"{value:.4g}"
        if isinstance(value, float)
        else str(value)
    )


def _status(run: PastRun, width: int = 0) -> str:
    return paint(run.status.ljust(width), fg=_COLOURS.get(run.status, "yellow"))
