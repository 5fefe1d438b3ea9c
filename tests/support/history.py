"""Finished runs in a server's database, stored as a worker stores them."""

from datetime import timedelta

from githarness.findings import Finding
from githarness.report.model import Report
from githarness.server.db import queue
from githarness.server.db.queue import RunResult, store_report
from githarness.server.db.schema import now


def finding(id="0000000a", **fields):
    usual = {"rule": "model", "severity": "major", "path": "src/pay.py", "title": "A defect", "detail": "Why"}
    return Finding(id=id, line=3, end_line=3, **usual | fields)


def add_run(database, status="SUCCEEDED", *, findings=(), decided=None, calls=(), hours_ago=0, **columns):
    """`calls` are pairs of a stage and a price. Returns the run's id."""
    time = now() - timedelta(hours=hours_ago)
    used = {"time": f"{time.isoformat()}Z", "type": "model.finished", "inputTokens": 100, "outputTokens": 10}
    events = [used | {"stage": stage, "model": "m", "costUsd": usd, "ms": 5} for stage, usd in calls]
    with database.begin() as session:
        run = queue.submit(session, "pull_request", **{"repository": "acme/shop", "number": 1} | columns)
        report = Report(run_id=run.id, status=status, findings=list(findings))
        store_report(session, run, RunResult(report, decided or {}), events)
        run.created_at = run.started_at = run.finished_at = time
    return run.id
