"""The runs that members submit: a review of a branch, and an agents' task that ends as a patch."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import delete, select

from githarness.agents import store
from githarness.agents.permissions import AgentPermissions, within
from githarness.agents.proposal import Proposal
from githarness.agents.runner import run_task
from githarness.agents.stage import violations_of
from githarness.agents.task import Task, plain_contract
from githarness.agents.user_interface import UserInterface
from githarness.errors import UsageError
from githarness.git.change import Change
from githarness.git.remotes import Fetcher
from githarness.git.trees import binary_patch
from githarness.pipeline.job import Job
from githarness.pipeline.sequence import review_change
from githarness.processes import interruptible
from githarness.report.model import Report
from githarness.server.db import members, queue
from githarness.server.db.queue import ReviewRequest, RunResult, TaskRequest
from githarness.server.db.schema import Hold, Member, Patch, RunRow
from githarness.server.models import configured_models
from githarness.server.worker.attempt import Attempt, job_for
from githarness.server.worker.github_app import installation_on
from githarness.settings import Mcp, Settings
from githarness.workspace.sandbox import find_sandbox

_CONTRACT_FIELDS = {"spec", "allowed_paths", "required_checks", "max_attempts", "timeout_ms"}


def review(attempt: Attempt) -> RunResult:
    request = ReviewRequest.model_validate(attempt.run.payload)
    with _job(attempt, request, request.base) as job:
        return _result(review_change(job), job)


def task(attempt: Attempt) -> RunResult:
    request = TaskRequest.model_validate(attempt.run.payload)
    with _job(attempt, request, None) as job:
        if find_sandbox(job.settings) is None:
            raise UsageError(
                "Agents run only in a sandbox, and this worker has none. Install bubblewrap there."
            )
        head, scratch = job.change.head, job.change.repository.scratch()
        job = replace(job, change=Change(scratch, head, head, "commit", job.change.trusted))
        contract = plain_contract(request.goal, job.settings, job.policy) | {"id": attempt.run.id}
        contract |= request.model_dump(by_alias=True, include=_CONTRACT_FIELDS, exclude_none=True)
        wanted = Task(contract, request.agents, asks_router=not request.agents, files=request.files)
        report = run_task(job, wanted, UserInterface())
        patch = _patch(job, report, request.allowed_paths or job.settings.permissions.allowed_paths)
    with attempt.database.begin() as session:
        if queue.still_held(session, attempt.run):
            session.execute(delete(Patch).filter_by(run_id=attempt.run.id))
            if patch:
                session.add(Patch(run_id=attempt.run.id, content=patch))
    return _result(report, job)


@contextmanager
def _job(attempt: Attempt, request: ReviewRequest | TaskRequest, base: str | None) -> Iterator[Job]:
    """The job for a request, in a clone. Its policy comes from a branch, never from a commit id."""
    config, run = attempt.config, attempt.run
    token = installation_on(config, run.repository).token if config.app_id else None
    with interruptible(), attempt.clone("members") as clone:
        origin = Fetcher(clone, config.github_url, token)
        default = origin.default_tip()
        head = request.head or default
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head):
            head = origin.branch_tip(head)
        job = job_for(clone, origin, origin.branch_tip(base) if base else default, head)
        with attempt.database.begin() as session:
            session.get_one(RunRow, run.id).head = job.change.head
        yield replace(
            job, settings=_restricted_settings(job.settings, request, _reserve_budget(attempt, job.settings))
        )


def _reserve_budget(attempt: Attempt, settings: Settings) -> float:
    """Wait until the run's share of the member's budget is reserved, and return it in USD."""
    run, models = attempt.run, configured_models(settings)
    while True:
        with attempt.database.begin() as session:
            member = session.get_one(Member, run.member)
            if member.revoked_at:
                raise UsageError(f"{member.name} is no longer a member.")
            rejected = select(Patch.run_id).where(
                Patch.run_id.in_(run.depends_on), Patch.decision == "rejected"
            )
            if other := session.scalar(rejected):
                raise UsageError(f"This run depends on {other}, whose proposal was rejected.")
            for model in models:
                members.require_price(member, None, model)
            hold = Hold(id=run.id, member=member.name, usd=settings.cost.per_task_limit)
            if (usd := members.reserve(session, hold, 0)) is not None:
                return usd
        time.sleep(0.5)


def _restricted_settings(settings: Settings, request: ReviewRequest | TaskRequest, usd: float) -> Settings:
    """Whatever the worker's own settings say, nothing is applied and no tool leaves the sandbox."""
    approvals = {
        "auto_approve": False,
        "require_approval": [*settings.permissions.require_approval, "write_file"],
    }
    tables = {
        "permissions": settings.permissions.model_copy(update=approvals),
        "cost": settings.cost.model_copy(update={"per_task_limit": usd}),
        "review": settings.review.model_copy(update={"mode": request.mode or settings.review.mode}),
        "mcp": Mcp(),
    }
    return settings.model_copy(update=tables)


def _patch(job: Job, report: Report, allowed: list[str]) -> bytes | None:
    if not report.proposal or report.proposal.state == "rejected" or report.status == "CANCELED":
        return None
    repository, proposal = job.change.repository, Proposal(job.change)
    store.load(repository.state_dir, report.run_id).replay(proposal)
    permissions = AgentPermissions.of(job, lambda path: within(allowed, path, repository.root), is_local=True)
    # Checked again: a run that stopped early may not have got that far.
    if violations := violations_of(job, proposal, permissions).violations:
        report.status, report.proposal.state = "FAILED", "rejected"
        report.notes += [f"The proposal is rejected. {violation}" for violation in violations]
        return None
    return binary_patch(repository, proposal.base, proposal.tree)


def _result(report: Report, job: Job) -> RunResult:
    report.briefing = report.next_step = None  # They name a folder and a command on the worker.
    if "budget-spent" in report.reasons:
        report.notes.append(
            f"This run was allowed {job.settings.cost.per_task_limit:g} USD: "
            "`cost.per_task_limit`, or what was left of the member's budget."
        )
    dismissed = [entry.id for entry in job.policy.dismissed] + [finding.id for finding in report.dismissed]
    return RunResult(report, dict.fromkeys(dismissed, "dismissed"))
