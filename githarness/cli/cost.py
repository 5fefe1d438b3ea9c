"""`cost`: this month's spending, from the ledger."""

from collections import defaultdict
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.llm.ledger import LedgerEntry, LedgerError, calls_this_month, ledger_file
from githarness.report.data import dump
from githarness.report.terminal import styled, table
from githarness.report.wording import money
from githarness.settings import files_in, load_settings
from githarness.text import plural

CostRow = dict[str, Any]


@click.command()
@click.option("--detail", is_flag=True, help="List the month's runs too, newest first.")
@format_option("text", "json")
def cost(detail: bool, output: str) -> None:
    """Show what you have spent on models, in all repositories."""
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
        "byAgent": _dearest_first("agent", _grouped(calls, "stage")),
        "byModel": _dearest_first("model", _grouped(calls, "model")),
    }
    if detail:
        data["runs"] = [
            {"runId": run, "time": group[0].time, "repository": group[0].repository} | _total(group)
            for run, group in reversed(_grouped(calls, "run").items())
        ]
    click.echo(dump(data) if output == "json" else _text(data))


def _repository_file(path: str) -> bytes | None:
    try:
        return files_in(Repository.find().root)(path)
    except UsageError:
        return None


def _grouped(calls: list[LedgerEntry], field: str) -> dict[str, list[LedgerEntry]]:
    groups = defaultdict(list)
    for call in calls:
        groups[getattr(call, field)].append(call)
    return groups


def _dearest_first(key: str, groups: dict[str, list[LedgerEntry]]) -> list[CostRow]:
    rows = [{key: name} | _total(calls) for name, calls in groups.items()]
    return sorted(rows, key=lambda row: (-row["knownCostUsd"], -row["calls"]))


def _total(calls: list[LedgerEntry]) -> CostRow:
    prices = [call.usage.cost_usd for call in calls if call.usage.cost_usd is not None]
    return {
        "calls": len(calls),
        "inputTokens": sum(call.usage.input_tokens for call in calls),
        "outputTokens": sum(call.usage.output_tokens for call in calls),
        "costUsd": sum(prices) if len(prices) == len(calls) else None,
        "knownCostUsd": sum(prices),
        "unpricedCalls": len(calls) - len(prices),
    }


def _text(data: CostRow) -> str:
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
    lines += _table(["Agent"], [([row["agent"]], row) for row in data["byAgent"]])
    lines += _table(["Model"], [([row["model"]], row) for row in data["byModel"]])
    lines += _table(
        ["Run", "Started", "Repository"], [(_run_labels(row), row) for row in data.get("runs", [])]
    )
    return "\n".join(lines)


def _run_labels(row: CostRow) -> list[str]:
    started = datetime.fromisoformat(row["time"]).astimezone()
    return [row["runId"], f"{started:%Y-%m-%d %H:%M}", Path(row["repository"] or "").name]


def _table(titles: list[str], rows: list[tuple[list[str], CostRow]]) -> list[str]:
    """Each row's labels, under `titles`, and then its totals."""
    counts = {"calls": "Calls", "inputTokens": "Tokens in", "outputTokens": "Tokens out"}
    cells = [[*labels, *(f"{row[key]:,}" for key in counts), _price(row)] for labels, row in rows]
    right = range(len(titles), len(titles) + len(counts))
    return ["", *table([*titles, *counts.values(), "Cost"], cells, right=right)] if rows else []


def _price(row: CostRow) -> str:
    if not row["unpricedCalls"]:
        return money(row["costUsd"])
    return f"at least {money(row['knownCostUsd'])}" if row["knownCostUsd"] else "unknown"
