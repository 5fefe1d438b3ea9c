"""What the Action does for each event, in each of its jobs."""

import os
from dataclasses import replace
from typing import Literal

from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git import selectors
from githarness.git.remotes import Fetcher
from githarness.git.repository import Repository
from githarness.hosts import gate_results
from githarness.hosts.github import host as required_check
from githarness.hosts.github.api import ApiError
from githarness.hosts.github.host import author_of
from githarness.hosts.github.runner import ActionEvent, api_from_environment, hand_back, set_outputs
from githarness.hosts.review import Trigger, review_merge_group, review_pull_request
from githarness.pipeline.job import Job
from githarness.report import markdown
from githarness.report.model import Report

Part = Literal["review", "gates", "verdict"]


def act(event: ActionEvent, part: Part, *, no_model: bool, fail_on: Threshold | None) -> tuple[Report, bool]:
    """The report, and whether it reached the pull request as comments."""
    group, number = event.payload.get("merge_group"), event.number
    set_outputs(status="BLOCKED")  # stands if the run cannot finish
    if part != "gates":
        api_from_environment()  # a missing token should be named before git trips over it
    if group:
        branch, base, head = None, group["base_sha"], group["head_sha"]
    elif number:
        pull = (
            event.payload["pull_request"]
            if event.is_about_code
            else api_from_environment().get(f"pulls/{number}")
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
    api = api_from_environment()
    gates = (
        gate_results.decode(os.environ.get("GITHARNESS_GATE_RESULTS", ""), head)
        if part == "verdict"
        else None
    )
    if group or not number:
        report = review_merge_group(job, api, (group or {}).get("head_ref", ""), gates)
        hand_back(report, markdown.render(report))
        return report, False
    occasion = Trigger(
        asks_model=part == "review",
        model_opted_out=no_model,
        trusts_forks=event.is_about_code,
        trigger=(event.comment or {}).get("id"),
        speaker=None if event.is_about_code else author_of(event.payload, "sender"),
        gates=gates,
    )
    result = review_pull_request(job, api, number, occasion)
    report = result.report
    if result.posted and not event.is_about_code:
        try:
            required_check.refresh(api, head, report.status == "SUCCEEDED")
        except ApiError as error:
            report.notes.append(
                f"Re-run the `githarness` check by hand: doing so takes `actions: write`. {error}"
            )
    hand_back(report, result.summary.page() if result.summary else markdown.render(report))
    return report, result.posted


def fetched_job(
    repository: Repository, remote: Fetcher, base: str, head: str, fail_on: Threshold | None = None
) -> Job:
    remote.connect(base, head)
    return replace(Job.of(selectors.branch(repository, base, head), fail_on=fail_on), trusts_clone=False)


def _run_gates(job: Job, event: ActionEvent) -> Report:
    from githarness.pipeline.sequence import check_gates

    if event.name not in ("pull_request", "merge_group") or os.environ.get("GITHARNESS_API_KEY"):
        raise UsageError(
            "Gates run the pull request's code: give them a job of their own, with no key, on `pull_request`."
        )
    report = check_gates(job, stage="pr")
    hand_back(report, markdown.render(report), gates=gate_results.encode(job.change.head, report.gates))
    return report
