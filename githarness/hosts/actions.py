"""A job in GitHub Actions or in Gitea's copy of it: the event that started it, and its outputs."""

import json
import os
from abc import abstractmethod
from collections import Counter
from pathlib import Path

from githarness.errors import UsageError
from githarness.findings import SEVERITIES, Threshold
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts.base import HostError, Json
from githarness.hosts.ci import CiJob, Part, fetched_job, variable
from githarness.hosts.commands import addresses_bot
from githarness.hosts.review import PullRequestResult, Trigger
from githarness.pipeline.job import Job
from githarness.report import markdown

REQUIRED_JOB = "githarness"


class ActionsJob(CiJob):
    verdict_permission: str  # what a token needs for `refresh_verdict`

    def __init__(self) -> None:
        path, self.event = Path(variable("GITHUB_EVENT_PATH")), variable("GITHUB_EVENT_NAME")
        try:
            self.payload: Json = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"GITHUB_EVENT_PATH does not name an event's JSON: {error}") from None
        # Otherwise something that a person said started the run.
        self.is_about_code = self.event in ("pull_request", "pull_request_target", "merge_group")
        issue = self.payload.get("issue") or {}
        subject = self.payload.get("pull_request") or (issue if issue.get("pull_request") is not None else {})
        self._number: int | None = subject.get("number") or (self.payload.get("number") if subject else None)
        self._sender = self.payload.get("sender") or {}
        if comment := self.payload.get("comment"):
            is_new = self.payload.get("action") not in ("edited", "deleted")
            is_asking = addresses_bot(comment.get("body") or "") and self._sender.get("type") != "Bot"
            self.has_work = bool(self._number and is_new and is_asking)

    @property
    def number(self) -> int:
        if not self._number:
            raise UsageError(
                f"The event `{self.event}` is about no pull request. Trigger the workflow on `pull_request`."
            )
        return self._number

    @abstractmethod
    def remote(self, repository: Repository) -> Fetcher: ...

    @abstractmethod
    def current_pull(self) -> Json: ...

    @abstractmethod
    def refresh_verdict(self, head: str, result: PullRequestResult) -> None:
        """Bring the required check up to date, after a comment or review that may have decided something."""

    def run(self, part: Part, *, no_model: bool, fail_on: Threshold | None) -> PullRequestResult:
        _set_outputs(status="BLOCKED")  # stands if the run cannot finish
        return super().run(part, no_model=no_model, fail_on=fail_on)

    def may_run_code(self) -> bool:
        return self.event in ("pull_request", "merge_group")

    def fetch(self, fail_on: Threshold | None) -> Job:
        pull = self.payload["pull_request"] if self.number and self.is_about_code else self.current_pull()
        repository = Repository.find()
        remote, branch = self.remote(repository), pull["base"].get("ref")
        base = (branch and remote.tip(branch)) or pull["base"]["sha"]
        return fetched_job(repository, remote, base, pull["head"]["sha"], fail_on)

    def trigger(self) -> Trigger:
        return Trigger(
            trusts_forks=self.is_about_code,
            comment_id=(self.payload.get("comment") or {}).get("id"),
            speaker=None if self.is_about_code else self._sender.get("login", ""),
        )

    def review(self, job: Job, trigger: Trigger) -> PullRequestResult:
        result = super().review(job, trigger)
        if result.posted and not self.is_about_code:
            try:
                self.refresh_verdict(job.change.head, result)
            except HostError as error:
                result.report.notes.append(
                    f"Re-run the `{REQUIRED_JOB}` check by hand: doing so takes {self.verdict_permission}. {error}"
                )
        return result

    def write_results(self, result: PullRequestResult, gates: str | None = None) -> None:
        """Write the step's outputs, each on one line, and the job summary."""
        report = result.report
        found = Counter(finding.severity for finding in report.findings)
        counts = {severity: found[severity] for severity in SEVERITIES}
        _set_outputs(status=report.status, **counts, **({"gates": gates} if gates else {}))
        page = result.summary.page() if result.summary else markdown.render(report)
        _append("GITHUB_STEP_SUMMARY", f"{page[:300_000]}\n")


def _set_outputs(**outputs: object) -> None:
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append(name: str, text: str) -> None:
    if path := os.environ.get(name):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
