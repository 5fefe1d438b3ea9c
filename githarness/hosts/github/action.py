"""What the Action does for each event in each of its jobs, and what it hands back to the runner."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from githarness.errors import UsageError
from githarness.findings import SEVERITIES, Threshold
from githarness.git import selectors
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts import gate_results
from githarness.hosts.decisions import (
    parse_commands,
)
from githarness.hosts.github.api import Api, ApiError, Json
from githarness.hosts.github.host import GitHubHost, author_of
from githarness.hosts.review import (
    PullRequestResult,
    Trigger,
    run_merge_queue_review,
    run_pull_request_review,
)
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import check_gates
from githarness.report import markdown
from githarness.report.model import GateResult, Report

Part = Literal["review", "gates", "verdict"]

_REQUIRED_JOB = "githarness"


@dataclass(frozen=True)
class ActionEvent:
    name: str
    payload: Json

    @classmethod
    def from_environment(cls) -> "ActionEvent":
        path = Path(_variable("GITHUB_EVENT_PATH"))
        try:
            return cls(_variable("GITHUB_EVENT_NAME"), json.loads(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise UsageError(f"GITHUB_EVENT_PATH does not name an event's JSON: {error}") from None

    @property
    def number(self) -> int | None:
        issue = self.payload.get("issue") or {}
        subject = self.payload.get("pull_request") or (issue if "pull_request" in issue else {})
        return subject.get("number") or (self.payload.get("number") if subject else None)

    @property
    def is_comment_without_command(self) -> bool:
        comment = self.payload.get("comment")
        return bool(comment and not (self.number and parse_commands(comment.get("body") or "")))

    @property
    def is_about_code(self) -> bool:
        """Whether new code started the run, rather than something that a person said."""
        return self.name in ("pull_request", "pull_request_target", "merge_group")


def run_action(
    event: ActionEvent, part: Part, *, no_model: bool, fail_on: Threshold | None
) -> tuple[Report, bool]:
    """Run one job. Returns the report, and whether it reached the pull request as comments."""
    group, number = event.payload.get("merge_group"), event.number
    _set_outputs(status="BLOCKED")  # stands if the run cannot finish
    if part != "gates":
        _api_from_environment()  # names a missing token before git fails for lack of it
    if group:
        branch, base, head = None, group["base_sha"], group["head_sha"]
    elif number:
        pull = (
            event.payload["pull_request"]
            if event.is_about_code
            else _api_from_environment().get(f"pulls/{number}")
        )
        branch, base, head = pull["base"].get("ref"), pull["base"]["sha"], pull["head"]["sha"]
    else:
        raise UsageError(
            f"The event `{event.name}` is about no pull request. Trigger the workflow on `pull_request`."
        )
    repository = Repository.find()
    remote = Fetcher(
        repository,
        os.environ.get("GITHUB_SERVER_URL") or "https://github.com",
        os.environ.get("GITHUB_TOKEN"),
    )
    job = fetched_job(repository, remote, (branch and remote.tip(branch)) or base, head, fail_on)
    if part == "gates":
        return _run_gates(job, event), False
    api = _api_from_environment()
    gates = (
        gate_results.decode(os.environ.get("GITHARNESS_GATE_RESULTS", ""), head)
        if part == "verdict"
        else None
    )
    if group or not number:
        report = review_merge_group(job, api, (group or {}).get("head_ref", ""), gates)
        _write_results(report, markdown.render(report))
        return report, False
    trigger = Trigger(
        asks_model=part == "review",
        model_opted_out=no_model,
        trusts_forks=event.is_about_code,
        comment_id=(event.payload.get("comment") or {}).get("id"),
        speaker=None if event.is_about_code else author_of(event.payload, "sender"),
        gates=gates,
    )
    result = review_pull_request(job, api, number, trigger)
    report = result.report
    if result.posted and not event.is_about_code:
        try:
            _refresh_required_check(api, head, passes=report.status == "SUCCEEDED")
        except ApiError as error:
            report.notes.append(
                f"Re-run the `githarness` check by hand: doing so takes `actions: write`. {error}"
            )
    _write_results(report, result.summary.page() if result.summary else markdown.render(report))
    return report, result.posted


def fetched_job(
    repository: Repository, remote: Fetcher, base: str, head: str, fail_on: Threshold | None = None
) -> Job:
    remote.connect(base, head)
    change = selectors.branch(repository, base, head)
    return Job.of(change, fail_on=fail_on, trusts_clone=False, default_branch=remote.fetch_default())


def _run_gates(job: Job, event: ActionEvent) -> Report:
    if event.name not in ("pull_request", "merge_group") or os.environ.get("GITHARNESS_API_KEY"):
        raise UsageError(
            "Gates run the pull request's code: give them a job of their own, with no key, on `pull_request`."
        )
    report = check_gates(job, stage="pr")
    _write_results(report, markdown.render(report), gates=gate_results.encode(job.change.head, report.gates))
    return report


def _refresh_required_check(api: Api, head: str, *, passes: bool) -> None:
    """Re-run the head's verdict job if its result is out of date."""
    runs = api.get("actions/runs", head_sha=head, event="pull_request", per_page=100)["workflow_runs"]
    for run in sorted(runs, key=lambda run: run["id"], reverse=True):
        for job in api.get(f"actions/runs/{run['id']}/jobs", per_page=100)["jobs"]:
            if job["name"] == _REQUIRED_JOB:
                if job["status"] == "completed" and (job["conclusion"] == "success") != passes:
                    api.write("POST", f"actions/jobs/{job['id']}/rerun")
                return


def _api_from_environment() -> Api:
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    login = os.environ.get("GITHARNESS_BOT_LOGIN") or None
    return Api(url, _variable("GITHUB_TOKEN"), _variable("GITHUB_REPOSITORY"), login)


def _write_results(report: Report, page: str, **more: str) -> None:
    """Write the step's outputs, each on one line, and the job summary."""
    severities = Counter(finding.severity for finding in report.findings)
    _set_outputs(status=report.status, **{severity: severities[severity] for severity in SEVERITIES}, **more)
    _append("GITHUB_STEP_SUMMARY", f"{page[:300_000]}\n")


def _set_outputs(**outputs: object) -> None:
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UsageError(
        f"{name} is not set. `githarness pr` runs in GitHub Actions; elsewhere, use `review --base REF`."
    )


def review_pull_request(job: Job, api: Api, number: int, trigger: Trigger) -> PullRequestResult:
    return run_pull_request_review(job, GitHubHost(api, number), trigger)


def review_merge_group(job: Job, api: Api, head_ref: str, gates: Sequence[GateResult] | None) -> Report:
    # Each entry of the queue is built on the one before it, so it adds only the pull request in its name.
    found = re.search(r"/pr-(\d+)-[0-9a-f]+$", head_ref)
    return run_merge_queue_review(job, GitHubHost(api, int(found[1])) if found else None, gates)
