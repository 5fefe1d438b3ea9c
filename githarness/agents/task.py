"""A task: its contract, which says what is to be done and what counts as done, and how the agents are told it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveInt
from pydantic.alias_generators import to_camel

from githarness.agents.permissions import within
from githarness.agents.proposal import diff_of
from githarness.agents.store import StoredProposal
from githarness.agents.tools import AgentFiles
from githarness.errors import UsageError
from githarness.gates.test_runners import least_tests
from githarness.globs import matches
from githarness.pipeline.job import Job
from githarness.policy.model import Gate, Policy, Text
from githarness.report.model import StageResult
from githarness.secrets import mask
from githarness.settings import Settings
from githarness.state.runs import past_runs
from githarness.text import shorten
from githarness.tools.visibility import Visibility
from githarness.validation import Table, validate

_LONGEST_DIFF = 24_000


class IncompleteContract(Exception):
    """The contract cannot be worked on. The run is blocked before any model call."""


class Contract(Table):
    model_config = ConfigDict(alias_generator=to_camel)

    id: Text
    goal: Text
    spec: str | list[str] | dict[str, Any]
    allowed_paths: list[Text] = Field(min_length=1)
    required_checks: list[str] | Literal["policy"]  # its required gates, as the change calls for them
    max_attempts: PositiveInt
    timeout_ms: PositiveInt
    depends_on: list[str] = []

    @property
    def spec_text(self) -> str:
        return (
            self.spec if isinstance(self.spec, str) else json.dumps(self.spec, indent=1, ensure_ascii=False)
        )

    @property
    def brief(self) -> str:
        return f"{self.goal}\n\n{self.spec_text}".strip()

    @property
    def named_checks(self) -> list[str]:
        """These run whatever the proposal changes."""
        return [] if self.required_checks == "policy" else self.required_checks

    def gates(self, settings: Settings, policy: Policy) -> list[Gate]:
        if self.required_checks != "policy":
            return [gate for gate in policy.gates if gate.id in self.required_checks]
        return [
            gate
            for gate in policy.gates
            if gate.required and (settings.hooks.auto_test or not least_tests(gate))
        ]

    def masked(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True) | {"goal": mask(self.goal), "spec": mask(self.spec_text)}


def plain_contract(goal: str, settings: Settings, policy: Policy) -> dict[str, Any]:
    return {
        "id": "task",
        "goal": goal,
        "spec": "",
        "allowedPaths": settings.permissions.allowed_paths,
        "requiredChecks": "policy",
        "maxAttempts": 3,
        "timeoutMs": int((settings.review.deadline or 1800) * 1000),
    }


def read_contract(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is not a JSON object: {error}.") from None


def checked(data: dict[str, Any], policy: Policy, state_dir: Path) -> Contract:
    try:
        contract = validate(Contract, data, "The contract")
    except UsageError as error:
        raise IncompleteContract(str(error)) from None
    if unknown := set(contract.named_checks) - {gate.id for gate in policy.gates}:
        raise IncompleteContract(
            f"The contract requires `{min(unknown)}`, which is not a gate of the policy."
        )
    waiting = set(contract.depends_on)
    for run in past_runs(state_dir) if waiting else ():
        decisions = [event["decision"] for event in run.events if "decision" in event]
        if run.end.get("status") == "SUCCEEDED" and decisions[-1:] != ["rejected"]:
            waiting -= {run.id, *(event.get("task") for event in run.events)}
    if waiting:
        raise IncompleteContract(
            f"The contract depends on `{min(waiting)}`, which has not succeeded in this clone."
        )
    return contract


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
