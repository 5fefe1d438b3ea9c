"""A task as the user gives it, what its agents are told, and whether a hosted model may be told it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from githarness.agents.permissions import within
from githarness.agents.proposal import diff_of
from githarness.agents.store import StoredProposal
from githarness.agents.tools import AgentFiles
from githarness.globs import matches
from githarness.pipeline.job import Job
from githarness.report.model import StageResult
from githarness.text import shorten
from githarness.tools.visibility import Visibility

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


def is_about_local_code(job: Job, named: Sequence[str], brief: str, paths: Collection[str]) -> bool:
    """Whether the task names `localOnly` code. A folder that also holds other files does not count."""
    patterns, root = job.policy.local_only, job.change.repository.root
    private = set(filter(Visibility(job.settings, job.policy).across(job.change).is_local_only, paths))
    if any(path in brief for path in private):
        return True
    for name in named if patterns else ():
        covered = {path for path in paths if within([name], path, root)}
        if matches(patterns, name) or (covered and covered <= private):
            return True
    return False


def instructions(files: AgentFiles, brief: str, stages: Sequence[StageResult], window: int) -> str:
    """The task, with the reports of earlier stages and the proposal so far."""
    parts = [f"# Task\n{brief}"]
    latest = {stage.agent: stage.summary for stage in stages}
    parts += [f"# Report of the {agent}\n{summary}" for agent, summary in latest.items() if summary]
    if diff := diff_of(files.proposal.change, files.may_search):
        parts.append(f"# The proposal so far\n{shorten(diff, min(_LONGEST_DIFF, window // 2))}")
    return "\n\n".join(parts)
