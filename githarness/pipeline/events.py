"""What a run tells its listener as it goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from githarness.findings import Finding
from githarness.report.model import GateResult, Report
from githarness.text import plural


@dataclass(frozen=True)
class ChecksFinished:
    files: int
    findings: Sequence[Finding]


@dataclass(frozen=True)
class GateStarted:
    id: str


@dataclass(frozen=True)
class GateFinished:
    result: GateResult


@dataclass(frozen=True)
class Joining:
    """The run waits for a review that is going on in the background."""


@dataclass(frozen=True)
class ReviewPlanned:
    files: int
    chunks: int
    cached: int


@dataclass(frozen=True)
class BatchFinished:
    """Sent once the batch's result is in the cache."""

    done: int
    total: int
    findings: Sequence[Finding]


@dataclass(frozen=True)
class AgentActive:
    agent: str


@dataclass(frozen=True)
class RunFinished:
    report: Report


RunEvent = (
    ChecksFinished
    | GateStarted
    | GateFinished
    | Joining
    | ReviewPlanned
    | BatchFinished
    | AgentActive
    | RunFinished
)
Listener = Callable[[RunEvent], None]


def ignore(_event: object) -> None:
    pass


def activity_after(event: RunEvent) -> str | None:
    """What the run is busy with after this event, for a progress line."""
    match event:
        case GateStarted(id):
            return f"gate {id}"
        case Joining():
            return "waiting for the review of your last commits"
        case ReviewPlanned(files):
            return f"reviewing {plural(files, 'file')}"
        case BatchFinished(done, total):
            return f"reviewing, {done} of {total} parts done"
        case AgentActive(agent):
            return f"{agent.replace('_', ' ').title()} at work"
    return None
