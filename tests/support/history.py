"""Finished runs in a server's database, stored as a worker stores them."""

from datetime import timedelta

from alembic import command, config
from sqlalchemy import MetaData, create_engine, select, update

from githarness.findings import Finding
from githarness.report.model import FileResult, ProposalView, Report, StageResult
from githarness.server.db import queue
from githarness.server.db.queue import RunResult, store_report
from githarness.server.db.schema import Base, FindingRow, Patch, now


def finding(id="0000000a", **fields):
    usual = {"rule": "model", "severity": "major", "path": "src/pay.py", "title": "A defect", "detail": "Why"}
    return Finding(id=id, line=3, end_line=3, **usual | fields)


def files(state="reviewed", path="src/pay.py", reason=None):
    return [FileResult(path, state, reason)]


def on_branch(head, branch="topic", **payload):
    """The columns of a member's review."""
    return {"kind": "review", "number": None, "head": head, "payload": {"head": branch} | payload}


def add_run(
    database, status="SUCCEEDED", *, findings=(), report=None, decided=None, calls=(), hours_ago=0, **columns
):
    """`report` has more fields of the report. `calls` are pairs of a stage and a price. Returns the run's id."""
    time = now() - timedelta(hours=hours_ago)
    used = {"time": f"{time.isoformat()}Z", "type": "model.finished", "inputTokens": 100, "outputTokens": 10}
    events = [used | {"stage": stage, "model": "m", "costUsd": usd, "ms": 5} for stage, usd in calls]
    with database.begin() as session:
        run = queue.submit(
            session, **{"kind": "pull_request", "repository": "acme/shop", "number": 1} | columns
        )
        whole = Report(run_id=run.id, status=status, findings=list(findings), **report or {})
        store_report(session, run, RunResult(whole, decided or {}), events)
        run.created_at = run.started_at = run.finished_at = time
        is_new = FindingRow.created_at >= time + timedelta(hours=hours_ago)
        session.execute(update(FindingRow).where(FindingRow.run_id == run.id, is_new).values(created_at=time))
    return run.id


def add_task(database, decision=None, diff="+A = 1\n", **columns):
    """A task whose proposal waits, unless it has no `diff`."""
    stages = [StageResult(agent="scaffolder", summary="I did what was asked.")]
    report = {"stages": stages, "proposal": diff and ProposalView("p", ["a.py"], diff, decision or "saved")}
    run = add_run(database, kind="task", number=None, report=report, **columns)
    if diff:
        with database.begin() as session:
            session.add(Patch(run_id=run, content=diff.encode(errors="replace"), decision=decision))
    return run


def copy_as_released(source, url):
    """Give an empty database the first release's tables, and what they can hold of the engine `source`."""
    with create_engine(url).begin() as connection, source.connect() as reading:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "githarness.server.db:migrations")
        command.upgrade(settings, "2")
        (released := MetaData()).reflect(connection)
        for table in Base.metadata.sorted_tables:
            if (old := released.tables.get(table.name)) is not None:
                rows = reading.execute(select(*(table.c[column.name] for column in old.c)))
                for row in rows.mappings():
                    connection.execute(
                        old.insert(), {name: value for name, value in row.items() if value is not None}
                    )
