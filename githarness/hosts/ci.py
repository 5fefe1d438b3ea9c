"""One job of a pull request's pipeline, on any host's CI: the review, the gates, or the verdict on both."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts import gate_results
from githarness.hosts.base import CodeHost
from githarness.hosts.review import PullRequestResult, Trigger, run_pull_request_review
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import check_gates

Part = Literal["review", "gates", "verdict"]


class CiJob(ABC):
    """What a host's CI tells a job, and what it takes back."""

    log_format = "text"  # for a report that did not reach the pull request
    has_work = True  # whether the event that started the job asks anything of githarness

    def run(self, part: Part, *, no_model: bool, fail_on: Threshold | None) -> PullRequestResult:
        if part == "gates":
            if os.environ.get("GITHARNESS_API_KEY") or not self.may_run_code():
                raise UsageError(
                    "Gates run the pull request's code: give them a job of their own, with no key or other "
                    "secret, that only new code starts."
                )
            job = self.fetch(fail_on)
            result = PullRequestResult(check_gates(job, stage="pr"))
            self.write_results(result, gate_results.encode(job.change.head, result.report.gates))
            return result
        self.check_token()  # before git fails for lack of it
        job = self.fetch(fail_on)
        gates = gate_results.decode(self.gate_results(), job.change.head) if part == "verdict" else None
        trigger = replace(self.trigger(), asks_model=part == "review", model_opted_out=no_model, gates=gates)
        result = self.review(job, trigger)
        self.write_results(result)
        return result

    def review(self, job: Job, trigger: Trigger) -> PullRequestResult:
        return run_pull_request_review(job, self.host(job.change), trigger)

    def gate_results(self) -> str:
        """What the gates' job passed to `write_results`."""
        return os.environ.get("GITHARNESS_GATE_RESULTS", "")

    @abstractmethod
    def check_token(self) -> None:
        """Raise `UsageError` unless the job has a token to comment with."""

    @abstractmethod
    def may_run_code(self) -> bool: ...

    @abstractmethod
    def host(self, change: Change) -> CodeHost: ...

    @abstractmethod
    def fetch(self, fail_on: Threshold | None) -> Job: ...

    @abstractmethod
    def trigger(self) -> Trigger: ...

    @abstractmethod
    def write_results(self, result: PullRequestResult, gates: str | None = None) -> None: ...


def fetched_job(
    repository: Repository, remote: Fetcher, base: str, head: str, fail_on: Threshold | None = None
) -> Job:
    remote.connect(base, head)
    change = selectors.branch(repository, base, head)
    return Job.of(change, fail_on=fail_on, trusts_clone=False, default_branch=remote.fetch_default())


def optional_variable(*names: str) -> str | None:
    """The first of these variables that is set, without the line break that a pasted secret often ends in."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not value.isprintable():
                raise UsageError(f"{name} holds a line break or a control character. Set it again.")
            return value
    return None


def variable(*names: str) -> str:
    """The first of these variables that is set. One must be."""
    if value := optional_variable(*names):
        return value
    raise UsageError(
        f"{names[0]} is not set. `githarness pr` runs for a pull request in GitHub Actions, GitLab CI, or "
        "Gitea or Forgejo Actions; elsewhere, use `review --base REF`."
    )
