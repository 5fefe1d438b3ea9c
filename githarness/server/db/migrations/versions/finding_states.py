"""The states of findings and pull requests and the outcomes of runs, worked out from the stored reports."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

from githarness.server.db.findings import ReportedCoverage, branch_of, decides_check, is_newer_code
from githarness.server.db.outcomes import outcome_of
from githarness.server.db.schema import UNTRACKED

revision = "3"
down_revision = "2"

_INDEXES = {
    "runs_by_day": ("runs", "date(created_at), outcome, state, repository, created_at"),
    "runs_by_outcome": ("runs", "outcome, created_at, repository"),
    "runs_by_kind": ("runs", "kind, created_at, repository, id"),
    "runs_by_repository": ("runs", "repository, created_at"),
    "spend_by_day_and_stage": ("spend", 'date("time"), stage, repository, usd, "time"'),
    "spend_by_day_and_repository": ("spend", 'date("time"), repository, usd, "time"'),
    "spend_by_day_and_member": ("spend", 'date("time"), member, author, repository, usd, "time"'),
    "findings_by_subject": ("findings", "repository, number, branch"),
    "findings_by_state": (
        "findings",
        "state, severity, rule, needs_approval, outcome, repository, number, created_at",
    ),
    "patches_by_decision": ("patches", "decision, run_id"),
}


def upgrade() -> None:
    for table, column in (
        ("runs", "outcome"),
        ("runs", "author"),
        ("spend", "author"),
        ("findings", "branch"),
        ("findings", "fixed_in"),
    ):
        op.add_column(table, sa.Column(column, sa.String()))
    # No row is deleted. A branch's repeats, and the findings of tasks and merge groups, keep this state.
    op.add_column("findings", sa.Column("state", sa.String(), nullable=False, server_default=UNTRACKED))
    pulls = op.create_table(
        "pull_requests",
        sa.Column("repository", sa.String(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), index=True),
        sa.Column("is_held", sa.Boolean(), nullable=False),
        sa.Column("is_closed", sa.Boolean(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False, index=True),
    )
    op.create_table(
        "precedents",
        sa.Column("repository", sa.String(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("finding_id", sa.String(), primary_key=True),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
    )
    history = _FinishedRuns()
    history.replay()
    history.save(pulls)
    op.drop_index("findings_by_pull_request", "findings")
    for name, (table, columns) in _INDEXES.items():
        op.execute(f"CREATE INDEX {name} ON {table} ({columns})")


class _FinishedRuns:
    """The finished runs, gone through in order. Of a branch's copies of one finding, the first is tracked."""

    def __init__(self) -> None:
        self._connection = op.get_bind()
        self._first_seen: dict[str, list[dict[str, Any]]] = defaultdict(list)  # by run
        for row in self._connection.execute(sa.text("SELECT * FROM findings")).mappings():
            self._first_seen[row["run_id"]].append(dict(row))
        self._findings: dict[tuple[Any, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
        self._pulls: dict[tuple[str, int], dict[str, Any]] = {}
        self._outcomes: list[dict[str, Any]] = []

    def replay(self) -> None:
        query = sa.text(
            "SELECT id, kind, repository, number, head, payload, report, finished_at FROM runs "
            "WHERE report IS NOT NULL ORDER BY finished_at"
        ).columns(payload=sa.JSON, report=sa.JSON, finished_at=sa.DateTime)
        for run in self._connection.execute(query, execution_options={"yield_per": 500}):
            self._outcomes.append({"id": run.id, "outcome": outcome_of(run.kind, run.report)})
            if run.number:
                self._follow_pull_request(run)
            if (branch := branch_of(run.kind, run.payload)) or run.number:
                self._follow_findings(run, branch)

    def _follow_pull_request(self, run: sa.Row[Any]) -> None:
        new = {"repository": run.repository, "number": run.number, "run_id": None, "is_held": False}
        pull = self._pulls.setdefault((run.repository, run.number), new)
        pull["changed_at"] = run.finished_at
        pull["is_closed"] = "The pull request is closed." in run.report["notes"]
        if decides_check(run.report, run.head, pull.get("head")):
            pull |= {"run_id": run.id, "head": run.head, "is_held": run.report["status"] != "SUCCEEDED"}

    def _follow_findings(self, run: sa.Row[Any], branch: str | None) -> None:
        known, base = self._findings[run.repository, run.number, branch], run.payload.get("base")
        for row in self._first_seen[run.id]:
            if row["finding_id"] in known:
                row |= {"id": known[row["finding_id"]]["id"]}
            seen = {"state": "open", "branch": branch, "head": run.head, "base": base}
            known[row["finding_id"]] = row | seen
        if not ReportedCoverage(run.report).has_verdict:
            return
        reported = {finding["id"] for finding in run.report["findings"]}
        for finding_id, row in known.items():
            if finding_id in reported:
                row |= {"state": "open", "fixed_in": None, "run_id": run.id, "head": run.head, "base": base}
            elif (
                row["state"] == "open"
                and is_newer_code(branch, run.head, row["head"])
                and ReportedCoverage(run.report, row["base"] == base).shows_fixed(row["path"], row["rule"])
            ):
                row |= {"state": "fixed", "fixed_in": run.head}

    def save(self, pulls: sa.Table) -> None:
        rows = [row for known in self._findings.values() for row in known.values()]
        for row in rows:
            if row["outcome"]:
                row |= {"state": "dismissed", "fixed_in": None}
            elif row["state"] == "open" and row["number"]:
                is_closed = self._pulls[row["repository"], row["number"]]["is_closed"]
                row["state"] = "closed" if is_closed else "open"
        changed = (
            "state",
            "branch",
            "fixed_in",
            "run_id",
            "severity",
            "path",
            "line",
            "title",
            "needs_approval",
        )
        assignments = ", ".join(f"{name} = :{name}" for name in changed)
        for statement, values in (
            (sa.text("UPDATE runs SET outcome = :outcome WHERE id = :id"), self._outcomes),
            (sa.text(f"UPDATE findings SET {assignments} WHERE id = :id"), rows),
            (pulls.insert(), list(self._pulls.values())),
        ):
            if values:
                self._connection.execute(statement, values)
