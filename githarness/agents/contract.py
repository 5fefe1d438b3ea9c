"""A task's contract: what is to be done, where, and what will count as done."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveInt
from pydantic.alias_generators import to_camel

from githarness.errors import UsageError
from githarness.gates.test_runners import least_tests
from githarness.policy.model import Gate, Policy, Text
from githarness.secrets import mask
from githarness.settings import Settings
from githarness.state.runs import past_runs
from githarness.validation import Table, validate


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
