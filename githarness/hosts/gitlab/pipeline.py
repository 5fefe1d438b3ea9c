"""A job in a GitLab merge request pipeline."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git.change import Change
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts.base import CodeHost, HostError
from githarness.hosts.ci import CiJob, fetched_job, optional_variable, variable
from githarness.hosts.gitlab.api import GitLabApi
from githarness.hosts.gitlab.host import GitLabHost
from githarness.hosts.review import PullRequestResult, Trigger
from githarness.pipeline.job import Job

_GATES_JOB = "githarness:gates"
_GATES_FILE = "githarness-gates.json"


class GitLabJob(CiJob):
    def __init__(self) -> None:
        self._number = variable("CI_MERGE_REQUEST_IID")
        self._project = variable("CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID")
        self._token = optional_variable("GITLAB_TOKEN") or ""
        if not self._number.isdecimal():
            raise UsageError("CI_MERGE_REQUEST_IID must be a merge request's number.")
        # There, the target branch and its policy would be the fork's.
        if os.environ.get("CI_PROJECT_ID", self._project) != self._project:
            raise UsageError(
                "This pipeline runs in a fork, which has no token. A member can read the change's pipeline files, "
                "and then run a pipeline from the merge request's page."
            )

    @cached_property
    def _api(self) -> GitLabApi:
        url = variable("CI_API_V4_URL", "CI_SERVER_URL").rstrip("/").removesuffix("/api/v4")
        return GitLabApi(url, self._token, self._project, os.environ.get("CI_SERVER_TLS_CA_FILE"))

    def check_token(self) -> None:
        if not self._token:
            raise UsageError(
                "GITLAB_TOKEN is not set, and a job's own token cannot comment. Add a token with the scope `api` "
                "as that variable: masked, not protected, and for the environment `githarness`."
            )

    def may_run_code(self) -> bool:
        return not self._token

    def host(self, change: Change) -> CodeHost:
        return GitLabHost(self._api, int(self._number), change)

    def fetch(self, fail_on: Threshold | None) -> Job:
        repository = Repository.find()
        remote = Fetcher(repository, "", None)  # the runner leaves origin with the job's own token
        base = remote.branch_tip(variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"))
        # The first is set only where the second is a merge with the target branch.
        head = variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "CI_COMMIT_SHA")
        return fetched_job(repository, remote, base, head, fail_on)

    def trigger(self) -> Trigger:
        return Trigger()

    def gate_results(self) -> str:
        """Read the one file. Inherited artifacts would let the change's code set files and variables here."""
        if given := super().gate_results():
            return given
        with suppress(HostError):
            for job in self._api.pages(f"pipelines/{variable('CI_PIPELINE_ID')}/jobs"):
                if job["name"] == _GATES_JOB:
                    return self._api.text(f"jobs/{job['id']}/artifacts/{_GATES_FILE}")
        return ""

    def write_results(self, result: PullRequestResult, gates: str | None = None) -> None:
        if gates:
            Path(_GATES_FILE).unlink(missing_ok=True)  # the change may have put a link there
            Path(_GATES_FILE).write_bytes(gates.encode())
