"""`/metrics`. Each value is read from the database, so every server process gives the same, whoever did the work.

They are gauges over trailing windows. Counters would take a sum over all history at each scrape, and
would look reset whenever rows were removed.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from sqlalchemy import func, select

from githarness.findings import SEVERITIES
from githarness.report.model import Status
from githarness.server.api import CurrentService
from githarness.server.dashboard.stats import COST
from githarness.server.db import Database, fetch
from githarness.server.db.schema import FindingRow, RunRow, Spend, now

WINDOWS = {"1h": timedelta(hours=1), "1d": timedelta(days=1), "7d": timedelta(days=7)}

router = APIRouter()


@router.get("/metrics")
def metrics(service: CurrentService) -> Response:
    scrape = _Scrape(service.database)
    scrape.queue()
    scrape.runs()
    scrape.spending()
    scrape.findings()
    return Response(generate_latest(scrape.registry), media_type="text/plain; version=0.0.4")


class _Scrape:
    """Every label has a fixed set of values, and each is served even at zero."""

    def __init__(self, database: Database) -> None:
        self.registry, self._database, self._now = CollectorRegistry(), database, now()

    def queue(self) -> None:
        active = self._gauge("runs_active", "Runs that have not finished.", "state")
        oldest = self._gauge("queue_oldest_seconds", "Age of the oldest queued run.")
        for state in ("queued", "running"):
            query = select(func.count(), func.min(RunRow.created_at)).filter_by(state=state)
            [(number, first)] = fetch(self._database, query)
            active.labels(state).set(number)
            if state == "queued" and first:
                oldest.set((self._now - first).total_seconds())

    def runs(self) -> None:
        finished = self._gauge("runs_finished", "Runs that ended in the window.", "window", "status")
        query = select(RunRow.status, func.count()).group_by(RunRow.status)
        for window, start in self._windows():
            counts = dict(fetch(self._database, query.where(RunRow.finished_at >= start)))
            for status in get_args(Status):
                finished.labels(window, status.lower()).set(counts.get(status, 0))

    def spending(self) -> None:
        usd = self._gauge("cost_usd", "Cost of the model calls that have a price.", "window")
        calls = self._gauge("model_calls", "Model calls, by whether their price is known.", "window", "price")
        tokens = self._gauge("model_tokens", "Tokens of all model calls.", "window", "direction")
        sums = select(*COST, func.sum(Spend.input_tokens), func.sum(Spend.output_tokens))
        for window, start in self._windows():
            [(cost, number, unpriced, read, written)] = fetch(self._database, sums.where(Spend.time >= start))
            usd.labels(window).set(float("nan") if 0 < unpriced == number else cost)
            calls.labels(window, "known").set(number - unpriced)
            calls.labels(window, "unknown").set(unpriced)
            tokens.labels(window, "input").set(read or 0)
            tokens.labels(window, "output").set(written or 0)

    def findings(self) -> None:
        found = self._gauge("findings", "Findings first seen in the window.", "window", "severity", "outcome")
        keys = (FindingRow.severity, FindingRow.outcome)
        query = select(*keys, func.count()).group_by(*keys)
        for window, start in self._windows():
            rows = fetch(self._database, query.where(FindingRow.created_at >= start))
            counts = {(severity, outcome or "undecided"): number for severity, outcome, number in rows}
            for severity in SEVERITIES:
                for outcome in ("undecided", "dismissed", "approved"):
                    found.labels(window, severity, outcome).set(counts.get((severity, outcome), 0))

    def _windows(self) -> Iterator[tuple[str, datetime]]:
        return ((name, self._now - length) for name, length in WINDOWS.items())

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"githarness_{name}", meaning, labels, registry=self.registry)
