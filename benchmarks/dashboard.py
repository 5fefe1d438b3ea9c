"""How long each dashboard page takes when 100,000 runs fall within its period. Needs the `dev` extra.

python -m benchmarks.dashboard [--postgres] [--runs N]
"""

import argparse
import random
import statistics
import sys
import tempfile
import timeit
from collections import defaultdict
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path

import psutil
from sqlalchemy import insert, text

from githarness.findings import SEVERITIES
from githarness.report.data import as_data
from githarness.report.model import GateResult, Report
from githarness.server.dashboard.period import Period
from githarness.server.db.schema import (
    EventRow,
    FindingRow,
    Member,
    Patch,
    PullRequestRow,
    RunRow,
    Spend,
    now,
)
from tests.support.backends import running_postgres
from tests.support.history import files, finding
from tests.support.server import running_server

LONGEST_SECONDS, TIMINGS, DAYS = 0.3, 5, 29
REPOSITORIES = [f"acme/service-{number}" for number in range(20)]
PEOPLE = [f"person-{number}" for number in range(30)]
PAGES = (
    "/",
    "/?period=365",
    f"/?repository={REPOSITORIES[0]}",
    "/runs",
    "/runs?page=500",
    "/runs?status=holding",
    "/runs?status=waived",
    "/runs?proposal=waiting",
    f"/runs?repository={REPOSITORIES[0]}&status=failed",
    f"/runs/{1:032x}",
    "/findings",
    "/findings?state=all",
    "/findings?state=fixed&area=nowhere/",
    "/cost",
    "/cost?by=member",
    "/cost?by=agent",
    f"/cost?by=member&period={Period.month().name}",
    "/calls",
    "/calls?source=gateway",
    "/calls?author=nobody",
    "/members",
)


def history(runs):
    """Rows by table. A pull request has four runs and two findings, and a run two calls and two events."""
    pick, rows, start = random.Random(0), defaultdict(list), now() - timedelta(DAYS)
    gate = GateResult(id="unit", status="passed", output="test passed\n" * 200)
    report = as_data(Report(run_id="", findings=[finding()], files=files() * 10, gates=[gate]))
    rows[Member] = [{"name": name, "monthly_budget": 100} for name in PEOPLE]
    for index in range(runs):
        moment, run_id, is_task = start + timedelta(DAYS * index / runs), f"{index:032x}", index % 40 < 4
        if index % 4 == 0:
            repository, person, is_closed = (
                pick.choice(REPOSITORIES),
                pick.choice(PEOPLE),
                pick.random() < 0.9,
            )
        who = {"member": person if is_task else None, "author": None if is_task else person}
        place = {"repository": repository, "number": None if is_task else index // 4 + 1}
        outcome = pick.choice(["succeeded", "succeeded", "failed", "blocked", "canceled"])
        run = {"id": run_id, "kind": "task" if is_task else "pull_request", "title": f"Change {index}"}
        run |= {"state": "finished", "status": outcome.upper(), "outcome": outcome, "report": report}
        rows[RunRow].append(
            run | who | place | dict.fromkeys(("created_at", "started_at", "finished_at"), moment)
        )
        call = {"time": moment, "model": "m", "usd": pick.random() / 50}
        for stage in ("critique", "reflection"):
            rows[Spend].append(call | who | {"stage": stage, "run_id": run_id, "repository": repository})
            rows[EventRow].append({"run_id": run_id, "time": moment, "type": "model.finished"})
        if index % 2:
            through_gateway = {"member": person, "author": None, "run_id": None, "repository": None}
            rows[Spend].append(call | through_gateway | {"stage": "critique"})
        if is_task:
            rows[Patch].append(
                {"run_id": run_id, "content": b"+" * 5000, "decision": pick.choice([None, "accepted"])}
            )
        elif index % 2:
            found = {
                "finding_id": str(index),
                "rule": "model",
                "severity": pick.choice(SEVERITIES),
                "line": 1,
            }
            found |= {
                "path": f"src/part-{pick.randrange(30)}/code.py",
                "title": "A defect",
                "created_at": moment,
            }
            state = pick.choice(["fixed", "dismissed", "closed" if is_closed else "open"])
            rows[FindingRow].append(found | place | {"run_id": run_id, "state": state})
        if not is_task and index % 4 == 3:
            verdict = {"run_id": run_id, "is_held": outcome != "succeeded", "is_closed": is_closed}
            rows[PullRequestRow].append(place | verdict)
    return rows


def fill(database, runs):
    with database.begin() as session:
        for table, rows in history(runs).items():
            session.connection().execute(insert(table.__table__), rows)
    with database.kw["bind"].connect() as connection:
        if connection.dialect.name == "postgresql":  # A live database gets this from autovacuum.
            connection.execution_options(isolation_level="AUTOCOMMIT").execute(text("VACUUM ANALYZE"))


def cpu_seconds():
    """Of the server and the database. On a busy machine this says more than the clock does."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measure(client, path):
    """The median time that a page takes, and its mean CPU time, after one untimed request."""
    client.get(path).raise_for_status()
    before = cpu_seconds()
    times = timeit.repeat(lambda: client.get(path).raise_for_status(), number=1, repeat=TIMINGS)
    return statistics.median(times), (cpu_seconds() - before) / TIMINGS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--runs", type=int, default=100_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() if options.postgres else nullcontext() as url,
        running_server(Path(folder), **{"database_url": url} if url else {}) as server,
    ):
        fill(server.database, options.runs)
        times = {path: measure(server.client, path) for path in PAGES}
    for path, (seconds, cpu) in times.items():
        print(f"{seconds * 1000:5.0f} ms  {cpu * 1000:5.0f} ms CPU  {path}")
    return int(max(seconds for seconds, _ in times.values()) > LONGEST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
