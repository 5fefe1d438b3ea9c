"""A task as it was asked for, and everything that has come of it so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from githarness.agents.saved import Saved
from githarness.report.model import Report, StageResult
from githarness.workflows.stage import Inspection


@dataclass(frozen=True)
class Task:
    contract: dict[str, Any]
    agents: Sequence[str] = ()  # none: the router picks one
    asks_router: bool = True
    files: Sequence[str] = ()
    docs: Sequence[Path] = ()
    checkpoint: bool = False
    resumed: Saved | None = None
    feedback: str | None = None
    dry_run: bool = False


class Stop(NamedTuple):
    """What ended a run outside any stage."""

    reason: str
    notes: Sequence[str] = ()


@dataclass
class TaskState:
    task: Task
    saved: Saved
    stages: list[StageResult] = field(default_factory=list)  # of this run alone
    paths: list[str] = field(default_factory=list)  # with `diff`, the proposal as last saved
    diff: str = ""
    inspection: Inspection = field(default_factory=Inspection)
    review: Report | None = None
    briefing: Path | None = None
    stop: Stop | None = None
