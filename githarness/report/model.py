"""The one result that every interface renders."""

from dataclasses import dataclass, field
from typing import Literal

from githarness.findings import Finding

Status = Literal["SUCCEEDED", "FAILED", "BLOCKED", "CANCELED"]
FileState = Literal["reviewed", "checked", "skipped", "failed"]
NoteKind = Literal["does", "look", "unmentioned"]

# Why a run did not succeed. These words are part of the JSON report.
FailureReason = Literal[
    "critical-finding",
    "major-finding",
    "minor-finding",
    "secret",
    "gate-failed",
    "check-failed",
    "proposal-rejected",
]
ModelReason = Literal["model-failed", "model-unreachable", "deadline", "budget-spent"]
UndecidedReason = Literal[
    "approval-needed", "check-crashed", "gate-blocked", "limit-passed", "model-missing", "model-required"
]
StopReason = Literal[
    "checkpoint",
    "contract-incomplete",
    "max-steps",
    "needs-answers",
    "not-applied",
    "repeated-call",
    "tool-failures",
    "unfinished",
]
Reason = (
    FailureReason
    | ModelReason
    | UndecidedReason
    | StopReason
    | Literal["dependency-failed", "error", "interrupted", "superseded"]
)

EXIT_CODES: dict[Status, int] = {"SUCCEEDED": 0, "FAILED": 1, "BLOCKED": 3, "CANCELED": 130}


@dataclass(frozen=True)
class FileResult:
    path: str
    state: FileState
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class GateResult:
    id: str
    status: Literal["passed", "failed", "blocked", "skipped"]
    required: bool = True
    exit_code: int | None = None
    tests: int | None = None  # how many really ran; None if the gate reported no count
    attempts: int = 1
    seconds: float = 0.0
    reason: str | None = None  # why it did not simply pass
    output: str = ""  # bounded and masked
    failed_tests: list[str] = field(default_factory=list)  # the first 50, as the runner names them
    failed_on_base: list[str] | None = None  # those of them that fail there too; None if that is not known


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0  # None when a price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            cost,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        cost = None if other.cost_usd is None else -other.cost_usd
        return self + Usage(-other.calls, -other.input_tokens, -other.output_tokens, cost)


@dataclass(frozen=True, kw_only=True)
class StageResult:
    agent: str
    summary: str = ""  # the agent's own words, which decide nothing
    attempts: int = 1
    reason: Reason | None = None  # why it did not succeed
    detail: str | None = None


@dataclass(frozen=True)
class Note:
    """A sentence of the model's on what the change does, where to look first, or what its description omits."""

    kind: NoteKind
    text: str
    path: str
    line: int  # 0 for the file as a whole
    is_outdated: bool = False  # whether the description is no longer the one that the model saw


@dataclass
class ProposalView:
    id: str
    files: list[str]
    diff: str  # masked
    state: Literal["saved", "applied", "rejected"] = "saved"


@dataclass(kw_only=True)
class Report:
    run_id: str
    status: Status = "BLOCKED"  # until a verdict says otherwise
    reasons: list[Reason] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    dismissed: list[Finding] = field(default_factory=list)
    overview: list[Note] = field(default_factory=list)
    files: list[FileResult] = field(default_factory=list)
    gates: list[GateResult] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    dropped: dict[str, int] = field(default_factory=dict)  # findings not shown, by why
    notes: list[str] = field(default_factory=list)  # what did not run, and what to do about it
    stages: list[StageResult] = field(default_factory=list)
    proposal: ProposalView | None = None
    briefing: str | None = None  # its folder
    next_step: str | None = None
    waived_by: str | None = None  # who accepted that the model's review is missing
    model: str | None = None
    seconds: float = 0.0

    @property
    def awaits_approval(self) -> bool:
        return any(finding.needs_approval for finding in self.findings)

    def drop(self, why: str) -> None:
        self.dropped[why] = self.dropped.get(why, 0) + 1


@dataclass(frozen=True)
class PlannedRequest:
    paths: list[str]
    tokens: int
    text: str
    mode: str
    context: list[str]  # each piece of unchanged code, and why it was chosen


@dataclass(kw_only=True)
class Preview:
    """The result of a dry run."""

    model: str | None = None
    endpoint: str | None = None
    fallback: str | None = None
    system_prompt: str = ""
    requests: list[PlannedRequest] = field(default_factory=list)
    left_out: list[FileResult] = field(default_factory=list)
    cost_usd: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def input_tokens(self) -> int:
        return sum(request.tokens for request in self.requests)


class GatesReport(Report):
    """Nothing was reviewed, so its closing line speaks of gates alone."""


@dataclass(frozen=True)
class BackgroundRun:
    kind: Literal["review", "agents"]
    state: Literal["running", "done", "failed", "killed"]
    paths: list[str]
    started: str
    reason: str | None = None


@dataclass(kw_only=True)
class FindingsReport(Report):
    """What is open on a branch, with the work that is running or did not finish."""

    reviews: list[BackgroundRun] = field(default_factory=list)
