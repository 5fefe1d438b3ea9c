"""What the agents of a task are told, and whether a hosted model may be told it."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from githarness.agents.contract import Contract
from githarness.agents.files import AgentFiles
from githarness.agents.first_message import FOUND_HEADING, write_briefing
from githarness.agents.loop import QUESTIONS
from githarness.agents.permissions import within
from githarness.agents.proposal import diff_of
from githarness.agents.stage import (
    Inspection,
)
from githarness.agents.store import StoredProposal
from githarness.globs import matches
from githarness.pipeline.job import Job
from githarness.policy.model import Gate
from githarness.report.model import Report, StageResult
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.text import shorten
from githarness.tools.visibility import Visibility

_BRIEFING_TOKENS = 12_000
_LONGEST_DIFF = 24_000


@dataclass(frozen=True)
class Task:
    contract: dict[str, Any]
    agents: Sequence[str] = ()  # none: the router picks one
    asks_router: bool = True
    files: Sequence[str] = ()
    docs: Sequence[Path] = ()
    checkpoint: bool = False
    resumed: StoredProposal | None = None
    feedback: str | None = None
    dry_run: bool = False


class Briefing(NamedTuple):
    text: str = ""
    likely_files: Sequence[str] = ()
    window: int = 0  # tokens

    def for_agent(self, desk: AgentFiles) -> str:
        """Once there is a proposal, its diff is a better guide than the search, whose excerpts it outdates."""
        return self.text.partition(f"\n{FOUND_HEADING}")[0] if desk.proposal.parts else self.text


def is_about_local_code(job: Job, named: Sequence[str], brief: str, paths: Collection[str]) -> bool:
    """A folder that only holds some `localOnly` files does not count: they are hidden from the model."""
    patterns, root = job.policy.local_only, job.change.repository.root
    private = set(filter(Visibility(job.settings, job.policy).across(job.change).is_local_only, paths))
    if any(path in brief for path in private):
        return True
    for name in named if patterns else ():
        covered = {path for path in paths if within([name], path, root)}
        if matches(patterns, name) or (covered and covered <= private):
            return True
    return False


def brief_agents(desk: AgentFiles, task: Task, brief: str, folder: Path, window: int) -> Briefing:
    search = desk.search()
    code = write_briefing(
        folder,
        brief,
        search,
        files=task.files,
        docs=task.docs,
        tokens=min(_BRIEFING_TOKENS, window // 3),
        max_files=desk.session.settings.context.max_files,
    )
    likely = [hit.version.path for hit in search.find(brief, 8)]
    guidance = Guidance(desk.proposal.origin, desk.permissions.scope)
    rules = guidance.for_paths([*likely, "."], min(GUIDANCE_TOKENS, window // 10))
    return Briefing(f"{rules}\n\n{code}", likely, window)


def brief_of(contract: Contract, saved: StoredProposal) -> str:
    return "\n\n".join([contract.brief, *saved.remarks])


def instructions(
    desk: AgentFiles, contract: Contract, saved: StoredProposal, gates: Sequence[Gate], window: int
) -> str:
    parts = [f"# Task\n{brief_of(contract, saved)}"]
    latest = {stage.agent: stage.summary for stage in saved.stages}
    parts += [f"# Report of the {agent}\n{summary}" for agent, summary in latest.items() if summary]
    if diff := diff_of(desk.proposal.change, desk.may_search):
        parts.append(f"# The proposal so far\n{shorten(diff, min(_LONGEST_DIFF, window // 2))}")
    turns = desk.session.settings.permissions.max_iterations
    limits = ["# Limits", f"You have {turns} turns, and may call several tools in each, which run in order."]
    limits += desk.where_to_write(contract.allowed_paths)
    if desk.persona.writes:
        limits.append(
            "If the task leaves open something that only the person can decide, change nothing and reply "
            f"`{QUESTIONS}` followed by your questions."
        )
    if desk.persona.writes and gates:
        limits.append(
            f"When you finish, the harness runs: {'; '.join(shlex.join(each.run) for each in gates)}"
        )
    return "\n\n".join([*parts, "\n".join(limits)])


class Stop(NamedTuple):
    """What ended a run outside any stage."""

    reason: str
    notes: Sequence[str] = ()


@dataclass
class TaskState:
    task: Task
    saved: StoredProposal
    stages: list[StageResult] = field(default_factory=list)  # of this run alone
    paths: list[str] = field(default_factory=list)  # with `diff`, the proposal as last saved
    diff: str = ""
    inspection: Inspection = field(default_factory=Inspection)
    review: Report | None = None
    briefing: Path | None = None
    stop: Stop | None = None
