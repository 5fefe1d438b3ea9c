from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.report.data import dump
from githarness.report.terminal import styled
from githarness.report.wording import money
from githarness.settings import files_in, load_settings
from githarness.text import plural, printable

if TYPE_CHECKING:
    from githarness.llm.ledger import LedgerEntry

Row = dict[str, Any]


@click.command()
@click.option("--detail", is_flag=True, help="List the month's runs too, newest first.")
@format_option("text", "json")
def cost(detail: bool, output: str) -> None:
    """Show what you have spent on models, in all repositories."""
    from githarness.llm.ledger import LedgerError, calls_this_month, ledger_file

    try:
        calls = list(calls_this_month())
    except LedgerError as problem:
        raise UsageError(str(problem)) from None
    limits, today = load_settings(_repository_file).cost, date.today().isoformat()
    month = _total(calls)
    spent = month["knownCostUsd"]
    data = {
        "version": 1,
        "ledger": str(ledger_file()),
        "today": {"date": today} | _total([call for call in calls if call.day == today]),
        "month": {"month": today[:7]} | month,
        "budgetUsd": limits.monthly_budget,
        "remainingUsd": max(0.0, limits.monthly_budget - spent),
        "alert": limits.alerts_at(spent),
        "byAgent": _dearest_first("agent", _grouped(calls, lambda call: call.stage)),
        "byModel": _dearest_first("model", _grouped(calls, lambda call: call.model)),
    }
    if detail:
        data["runs"] = [
            {"runId": run, "time": its[0].time, "repository": its[0].repository} | _total(its)
            for run, its in reversed(_grouped(calls, lambda call: call.run).items())
        ]
    click.echo(dump(data) if output == "json" else _text(data))


def _repository_file(path: str) -> bytes | None:
    try:
        return files_in(Repository.find().root)(path)
    except UsageError:
        return None


def _grouped(
    calls: list["LedgerEntry"], key: Callable[["LedgerEntry"], str]
) -> dict[str, list["LedgerEntry"]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups


def _dearest_first(key: str, groups: dict[str, list["LedgerEntry"]]) -> list[Row]:
    rows = [{key: name} | _total(calls) for name, calls in groups.items()]
    return sorted(rows, key=lambda row: (-row["knownCostUsd"], -row["calls"]))


def _total(calls: list["LedgerEntry"]) -> Row:
    prices = [call.usage.cost_usd for call in calls if call.usage.cost_usd is not None]
    return {
        "calls": len(calls),
        "inputTokens": sum(call.usage.input_tokens for call in calls),
        "outputTokens": sum(call.usage.output_tokens for call in calls),
        "costUsd": sum(prices) if len(prices) == len(calls) else None,
        "knownCostUsd": sum(prices),
        "unpricedCalls": len(calls) - len(prices),
    }


def _text(data: Row) -> str:
    today, month, budget = data["today"], data["month"], data["budgetUsd"]
    share = f" ({month['knownCostUsd'] / budget:.0%})" if budget and month["knownCostUsd"] else ""
    lines = [
        f"Today       {_price(today)} in {plural(today['calls'], 'call')}",
        f"This month  {_price(month)} of {money(budget)}{share} in {plural(month['calls'], 'call')}",
    ]
    if data["alert"]:
        lines.append(styled(f"Past the alert threshold: {money(data['remainingUsd'])} is left.", fg="yellow"))
    if unpriced := month["unpricedCalls"]:
        lines.append(f"The budget does not count {plural(unpriced, 'call')} of unknown price.")
    lines += _table("Agent", data["byAgent"], lambda row: row["agent"])
    lines += _table("Model", data["byModel"], lambda row: row["model"])
    lines += _table(f"{'Run':25}{'Started':18}Repository", data.get("runs", []), _run_label)
    return "\n".join(lines)


def _run_label(row: Row) -> str:
    started = datetime.fromisoformat(row["time"]).astimezone()
    return f"{row['runId']:25}{started:%Y-%m-%d %H:%M}  {Path(row['repository'] or '').name}"


def _table(title: str, rows: Sequence[Row], label: Callable[[Row], str]) -> list[str]:
    if not rows:
        return []
    labels = [printable(label(row)) for row in rows]
    width = max(map(len, [title, *labels]))
    return [
        "",
        styled(f"{title:{width}}{'Calls':>8}{'Tokens in':>14}{'Tokens out':>12}  Cost", dim=True),
        *(
            styled(
                f"{name:{width}}{row['calls']:8,}{row['inputTokens']:14,}{row['outputTokens']:12,}  {_price(row)}"
            )
            for name, row in zip(labels, rows, strict=True)
        ),
    ]


def _price(row: Row) -> str:
    if not row["unpricedCalls"]:
        return money(row["costUsd"])
    return f"at least {money(row['knownCostUsd'])}" if row["knownCostUsd"] else "unknown"
