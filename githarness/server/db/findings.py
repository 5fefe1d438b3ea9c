"""The life of a finding in a pull request or a branch: open, then fixed, dismissed or closed."""

import re
from collections.abc import Container, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from githarness.server.db import advisory_lock
from githarness.server.db.schema import ANY_COMMIT, FindingRow, PullRequestRow, RunRow, now, storable

_NO_VERDICT = {"error", "dependency-failed", "interrupted", "superseded"}
_CHECKS_UNFINISHED = {"check-crashed", "limit-passed"}


class ReportedCoverage:
    """What a run's JSON report shows about the findings that it does not repeat."""

    def __init__(self, report: Mapping[str, Any], is_same_base: bool = True) -> None:
        self.has_verdict = report["status"] != "CANCELED" and _NO_VERDICT.isdisjoint(report["reasons"])
        self._files = {storable(file["path"]): file for file in report["files"]}
        self._is_same_base = is_same_base
        self._has_failed_file = any(file["state"] == "failed" for file in report["files"])
        self._have_checks_run = _CHECKS_UNFINISHED.isdisjoint(report["reasons"])

    def shows_fixed(self, path: str, rule: str) -> bool:
        if not self.has_verdict:
            return False
        file = self._files.get(path)
        if rule != "model" and self._have_checks_run:
            return file is not None or self._is_same_base
        if file is None:  # Its code may have moved to a file that was not reviewed.
            return self._is_same_base and not self._has_failed_file
        return bool(file["state"] == "reviewed" if rule == "model" else file["state"] != "failed")


def branch_of(kind: str, payload: Mapping[str, Any]) -> str | None:
    if kind != "review" or "head" not in payload:
        return None
    return (
        ANY_COMMIT
        if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", payload["head"])
        else storable(payload["head"])
    )


def is_newer_code(branch: str | None, head: str | None, reported_head: str | None) -> bool:
    """Whether a run that lacks a finding can have seen its fix.

    On the same commit of a branch, the model has only answered differently. Two commit ids may be unrelated.
    """
    return branch is None or (branch != ANY_COMMIT and head != reported_head)


def record(session: Session, run: RunRow, decided: Mapping[str, str]) -> None:
    """Bring the findings of a finished run's pull request or branch up to date.

    A merge group repeats its pull request's findings, and a task's are about its proposal, so neither has rows.
    """
    assert run.report
    advisory_lock(session, "findings")
    branch = branch_of(run.kind, run.payload)
    is_closed = bool(run.number and _record_verdict(session, run, run.number).is_closed)
    if not (run.number or branch) or not ReportedCoverage(run.report).has_verdict:
        return
    subject = {"repository": run.repository, "number": run.number, "branch": branch}
    query = select(FindingRow).filter_by(**subject).join(RunRow).add_columns(RunRow.head, RunRow.payload)
    earlier = {row.finding_id: (row, head, payload) for row, head, payload in session.execute(query)}
    for finding in run.report["findings"]:
        if finding["id"] in earlier:
            row = earlier.pop(finding["id"])[0]
        else:
            session.add(row := FindingRow(finding_id=finding["id"], rule=finding["rule"], **subject))
        row.run_id, row.severity, row.line = run.id, finding["severity"], finding["line"]
        row.path, row.title = storable(finding["path"]), storable(finding["title"])
        row.needs_approval, row.outcome, row.fixed_in = finding["needsApproval"], None, None
        row.state = "closed" if is_closed else "open"
    coverage = {is_same_base: ReportedCoverage(run.report, is_same_base) for is_same_base in (True, False)}
    for row, head, payload in earlier.values():
        if row.finding_id in decided:
            row.state, row.outcome, row.fixed_in = "dismissed", decided[row.finding_id], None
        elif row.state in ("open", "closed") and is_newer_code(branch, run.head, head):
            is_same_base = payload.get("base") == run.payload.get("base")
            if coverage[is_same_base].shows_fixed(row.path, row.rule):
                row.state, row.fixed_in = "fixed", run.head


def set_closed(session: Session, repository: str, number: int, is_closed: bool) -> None:
    """Close a pull request's open findings, or open them again."""
    advisory_lock(session, "findings")
    pull = _pull_request(session, repository.lower(), number)
    pull.is_closed = is_closed
    before, after = ("open", "closed") if is_closed else ("closed", "open")
    rows = update(FindingRow).filter_by(repository=pull.repository, number=number, branch=None, state=before)
    session.execute(rows.values(state=after))


def repositories_with_open_pulls(session: Session) -> list[str]:
    return list(session.scalars(select(PullRequestRow.repository).filter_by(is_closed=False).distinct()))


def keep_open(session: Session, repository: str, numbers: Container[int], asked: datetime) -> None:
    """Take `numbers` as the pull requests that were open at the time `asked`. Later news stands."""
    advisory_lock(session, "findings")
    known = select(PullRequestRow.number, PullRequestRow.is_closed).filter_by(repository=repository.lower())
    for number, is_closed in session.execute(known.where(PullRequestRow.changed_at < asked)).all():
        if is_closed == (number in numbers):
            set_closed(session, repository, number, not is_closed)


def branches_with_open_findings(session: Session) -> list[tuple[str, str]]:
    """Pairs of a repository and a branch."""
    query = select(FindingRow.repository, FindingRow.branch).filter_by(state="open")
    rows = session.execute(query.where(FindingRow.branch != ANY_COMMIT).distinct())
    return [(repository, branch) for repository, branch in rows if branch]


def close_branch(session: Session, repository: str, branch: str) -> None:
    """Close the open findings of a branch that was deleted."""
    advisory_lock(session, "findings")
    rows = update(FindingRow).filter_by(repository=repository, number=None, branch=branch, state="open")
    session.execute(rows.values(state="closed"))


def _record_verdict(session: Session, run: RunRow, number: int) -> PullRequestRow:
    pull = _pull_request(session, run.repository, number)
    judged = session.scalar(select(RunRow.head).filter_by(id=pull.run_id))
    if run.report and decides_check(run.report, run.head, judged):
        pull.run_id, pull.is_held = run.id, run.status != "SUCCEEDED"
    return pull


def decides_check(report: Mapping[str, Any], head: str | None, judged_head: str | None) -> bool:
    """Whether a run has the last word on its pull request. A canceled one leaves its head's verdict alone."""
    if report["status"] != "CANCELED":
        return True
    return "superseded" not in report["reasons"] and head not in (None, judged_head)


def _pull_request(session: Session, repository: str, number: int) -> PullRequestRow:
    if (pull := session.get(PullRequestRow, (repository, number))) is None:
        session.add(pull := PullRequestRow(repository=repository, number=number))
    pull.changed_at = now()
    return pull
