"""Acting as the GitHub App: its token for a repository, and the `githarness` check on a commit."""

import logging
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import count, groupby
from operator import itemgetter
from typing import Any

from github import Auth, GithubIntegration
from jwt import PyJWTError
from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from githarness.errors import UsageError
from githarness.git.remotes import Fetcher
from githarness.git.repository import GitError
from githarness.hosts.github.api import GitHubApi, GitHubError, with_retries
from githarness.report.model import Status
from githarness.secrets import mask
from githarness.server.config import PREFIX, Config
from githarness.server.db import Database, advisory_lock, findings
from githarness.server.db.schema import OpenCheck, RunRow, now
from githarness.server.worker.attempt import clone_of

NAME = "githarness"
_LONGEST_SUMMARY = 65_000  # bytes
# GitHub lets `neutral` pass a required check, so a review that could not look is a failure.
_CONCLUSIONS = {"SUCCEEDED": "success", "FAILED": "failure", "BLOCKED": "failure", "CANCELED": "cancelled"}
_GIVEN_UP = "The review could not be finished; the server's dashboard says why. Re-run this check."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Installation:
    api: GitHubApi
    app_id: int
    token: str = field(repr=False)  # good for an hour, and for this repository alone


def app_auth(config: Config) -> Auth.AppAuth:
    try:
        key = config.app_key_file.read_text(encoding="utf-8-sig") if config.app_key_file else ""
    except (OSError, ValueError) as error:
        raise UsageError(f"{PREFIX}APP_KEY_FILE must name the App's PEM file. {error}") from None
    key = config.app_key.get_secret_value() if config.app_key else key
    if not (config.app_id and key):
        raise UsageError(f"No GitHub App is configured. Set {PREFIX}APP_ID and {PREFIX}APP_KEY_FILE.")
    auth = Auth.AppAuth(config.app_id, key)
    try:
        auth.create_jwt()
    except (PyJWTError, ValueError, TypeError, AttributeError):
        raise UsageError(
            "The App's key is not a private RSA key. Use the PEM file that GitHub made."
        ) from None
    return auth


def installation_on(config: Config, repository: str) -> Installation:
    url = config.github_api_url.rstrip("/")
    requester = GithubIntegration(auth=app_auth(config), base_url=url, retry=None, timeout=30).requester

    def ask(method: str, path: str, **content: Any) -> Any:
        send = partial(requester.requestJsonAndCheck, method, path, **content)
        return with_retries(send, repeatable=True)[1]

    try:
        found = ask("GET", f"/repos/{repository}/installation")
        limits = {"repositories": [repository.partition("/")[2]]}
        token = ask("POST", f"/app/installations/{found['id']}/access_tokens", input=limits)["token"]
    except GitHubError as error:
        if error.status not in (401, 404, 422):
            raise
        raise UsageError(f"Install the App on {repository}, and check its id and key. {error}") from None
    return Installation(
        GitHubApi(url, token, repository, f"{found['app_slug']}[bot]"), found["app_id"], token
    )


class CheckRun:
    """A run's check on a commit. An existing one is reused, so a second attempt adds none."""

    def __init__(self, installation: Installation, run: RunRow, head: str) -> None:
        own, address = f"{run.lane} {run.id}", run.payload.get("address")
        self._link = {"details_url": f"{address}/runs/{run.id}"} if address else {}
        check_id, made_by, status = _latest(installation, run, head)
        # A finished check cannot be set running again, so a re-run takes a new one.
        if not check_id or (run.payload.get("again") and made_by != own and status == "completed"):
            body = {"name": NAME, "head_sha": head, "status": "in_progress", "external_id": own} | self._link
            check_id, status = installation.api.write("POST", "check-runs", body)["id"], "in_progress"
        self._path, self.has_verdict = f"check-runs/{check_id}", status == "completed"

    def finish(self, installation: Installation, status: Status, summary: str) -> None:
        if status == "CANCELED" and self.has_verdict:
            return
        text = summary.encode(errors="replace")[:_LONGEST_SUMMARY].decode(errors="ignore")
        output = {"title": status.capitalize(), "summary": text}
        body = {"status": "completed", "conclusion": _CONCLUSIONS[status], "output": output}
        installation.api.write("PATCH", self._path, body | self._link)


def _latest(installation: Installation, run: RunRow, head: str) -> tuple[int, str, str]:
    """The id, external id and status of the newest check from the run's lane."""
    query = {"check_name": NAME, "app_id": installation.app_id, "filter": "all", "per_page": 100}
    found = []
    for page in count(1):
        checks = installation.api.get(f"commits/{head}/check-runs", page=page, **query)["check_runs"]
        found += [(check["id"], check["external_id"] or "", check["status"]) for check in checks]
        if len(checks) < 100:
            break
    return max((check for check in found if check[1].startswith(f"{run.lane} ")), default=(0, "", ""))


def follow_closed_pulls(config: Config, database: Database) -> None:
    """Ask GitHub which pull requests are open, since the delivery that closed one may have been lost."""
    with database.begin() as session:
        repositories = findings.repositories_with_open_pulls(session)
    for repository in filter(config.serves, repositories):
        asked = now()
        try:
            numbers = {pull["number"] for pull in installation_on(config, repository).api.pages("pulls")}
        except (UsageError, GitHubError) as error:
            _log.warning("The pull requests of %s cannot be listed. %s", repository, error)
            continue
        with database.begin() as session:
            findings.keep_open(session, repository, numbers, asked)


def follow_deleted_branches(config: Config, database: Database) -> None:
    """Close the findings of members' reviews whose branch is gone."""
    with database.begin() as session:
        branches = sorted(findings.branches_with_open_findings(session))
    for repository, pairs in groupby(branches, key=itemgetter(0)):
        try:
            with clone_of(config, repository, "members") as clone:
                token = installation_on(config, repository).token if config.app_id else None
                origin = Fetcher(clone, config.github_url, token)
                gone = [branch for _, branch in pairs if not origin.tip(branch)]
        except (UsageError, GitHubError, GitError) as error:
            _log.warning("The branches of %s cannot be listed. %s", repository, mask(str(error)))
            continue
        with database.begin() as session:
            for branch in gone:
                findings.close_branch(session, repository, branch)


def mark_pending(session: Session, run: RunRow, head: str) -> None:
    """Record that the run has yet to finish the check on `head`."""
    session.merge(OpenCheck(lane=run.lane, head=head, run_id=run.id))


def mark_finished(session: Session, run: RunRow, head: str) -> None:
    session.execute(delete(OpenCheck).filter_by(head=head, run_id=run.id))


def finish_abandoned(config: Config, database: Database) -> None:
    """Finish the checks that runs left pending. If GitHub fails, a check is retried a lease later."""
    while True:
        with database.begin() as session:
            if not (check := _claim(session, config.lease_seconds)):
                return
            run = session.get_one(RunRow, check.run_id)
        try:
            _finish(config, run, check.head)
        except (UsageError, GitHubError) as error:
            if isinstance(error, GitHubError) and error.status not in (404, 422):
                raise
            _log.warning("The check of run %s cannot be finished. %s", run.id, error)
        with database.begin() as session:
            mark_finished(session, run, check.head)


def _claim(session: Session, seconds: float) -> OpenCheck | None:
    """Claim a pending check whose lane is idle, since a run in that lane could still finish it."""
    advisory_lock(session, "queue")
    busy = select(RunRow.lane).where(RunRow.state.in_(("queued", "running")), RunRow.lane.is_not(None))
    is_free = or_(OpenCheck.held_until.is_(None), OpenCheck.held_until <= now())
    due = select(OpenCheck).where(is_free, OpenCheck.lane.not_in(busy))
    if check := session.scalar(due.order_by(OpenCheck.held_until.nulls_first()).limit(1)):
        check.held_until = now() + timedelta(seconds=seconds)
    return check


def _finish(config: Config, run: RunRow, head: str) -> None:
    app = installation_on(config, run.repository)
    if (run.status, run.head) == ("BLOCKED", head):
        if not (check := CheckRun(app, run, head)).has_verdict:
            check.finish(app, "BLOCKED", _GIVEN_UP)
    elif _latest(app, run, head)[2] not in ("", "completed"):
        CheckRun(app, run, head).finish(app, "CANCELED", "The run was canceled.")
