"""What is GitHub's own in the Action: its merge queue, and re-running the required check."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from githarness.findings import Threshold
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts.actions import REQUIRED_JOB, ActionsJob
from githarness.hosts.base import CodeHost, Json
from githarness.hosts.ci import fetched_job, optional_variable, variable
from githarness.hosts.github.api import GitHubApi
from githarness.hosts.github.host import GitHubHost
from githarness.hosts.review import (
    PullRequestResult,
    Trigger,
    run_merge_queue_review,
    run_pull_request_review,
)
from githarness.pipeline.job import Job
from githarness.report.model import GateResult, Report

_QUEUE_REF = re.compile(r"gh-readonly-queue/(?P<branch>.+)/pr-(?P<number>\d+)-[0-9a-f]+$")


class GitHubJob(ActionsJob):
    log_format = "github"
    verdict_permission = "`actions: write`"

    @cached_property
    def _api(self) -> GitHubApi:
        url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        login = os.environ.get("GITHARNESS_BOT_LOGIN") or None
        return GitHubApi(url, variable("GITHUB_TOKEN"), variable("GITHUB_REPOSITORY"), login)

    def check_token(self) -> None:
        variable("GITHUB_TOKEN")

    def host(self, change: Change) -> CodeHost:
        return GitHubHost(self._api, self.number)

    def remote(self, repository: Repository) -> Fetcher:
        url = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
        return Fetcher(repository, url, optional_variable("GITHUB_TOKEN"))

    def current_pull(self) -> Json:
        return dict(self._api.get(f"pulls/{self.number}"))

    def fetch(self, fail_on: Threshold | None) -> Job:
        if not (group := self.payload.get("merge_group")):
            return super().fetch(fail_on)
        repository = Repository.find()
        remote = self.remote(repository)
        job = fetched_job(repository, remote, group["base_sha"], group["head_sha"], fail_on)
        return with_entries_ahead(job, remote, group.get("head_ref", ""))

    def review(self, job: Job, trigger: Trigger) -> PullRequestResult:
        if group := self.payload.get("merge_group"):
            return PullRequestResult(
                review_merge_group(job, self._api, group.get("head_ref", ""), trigger.gates)
            )
        return super().review(job, trigger)

    def refresh_verdict(self, head: str, result: PullRequestResult) -> None:
        api, passes = self._api, result.report.status == "SUCCEEDED"
        runs = api.get("actions/runs", head_sha=head, event="pull_request", per_page=100)["workflow_runs"]
        for run in sorted(runs, key=lambda run: run["id"], reverse=True):
            for job in api.get(f"actions/runs/{run['id']}/jobs", per_page=100)["jobs"]:
                if job["name"] == REQUIRED_JOB:
                    if job["status"] == "completed" and (job["conclusion"] == "success") != passes:
                        api.write("POST", f"actions/jobs/{job['id']}/rerun")
                    return


def review_pull_request(job: Job, api: GitHubApi, number: int, trigger: Trigger) -> PullRequestResult:
    return run_pull_request_review(job, GitHubHost(api, number), trigger)


def with_entries_ahead(job: Job, remote: Fetcher, head_ref: str) -> Job:
    """Add the paths of the queue's earlier entries, since this one's check can merge them all."""
    entry, change = _QUEUE_REF.search(head_ref), job.change
    if not entry:
        return job
    tip = remote.branch_tip(entry["branch"])
    remote.connect(tip, change.base)
    ahead = selectors.branch(change.repository, tip, change.base)
    return replace(job, queued_paths=frozenset(path for file in ahead.files for path in file.paths))


def review_merge_group(job: Job, api: GitHubApi, head_ref: str, gates: Sequence[GateResult] | None) -> Report:
    # Each entry of the queue is built on the one before it, so it adds only the pull request in its name.
    entry = _QUEUE_REF.search(head_ref)
    return run_merge_queue_review(job, GitHubHost(api, int(entry["number"])) if entry else None, gates)
