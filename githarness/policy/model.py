"""The policy's keys. `python -m githarness.policy.model` prints `quality-gates.schema.json` from them."""

import json
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator
from pydantic.alias_generators import to_camel

from githarness.findings import Severity, Threshold
from githarness.validation import Patterns, Table

POLICY_FILE = "quality-gates.json"

Text = Annotated[str, Field(pattern=r"\S")]
ApprovableRule = Literal["weakened-test", "weakened-ci", "broken-reference"]


class _Section(Table):
    model_config = ConfigDict(alias_generator=to_camel)


class BlockOn(_Section):
    """The least severity that fails each stage."""

    commit: Threshold = "never"
    push: Threshold = "critical"
    pr: Threshold = "critical"


class TeamRule(_Section):
    """Guidance that the model gets when it reviews these paths."""

    paths: Patterns = Field(default=["**"], min_length=1)
    text: Text


class ReviewPolicy(_Section):
    block_on: BlockOn = Field(default_factory=BlockOn.model_construct)
    approval_for: list[ApprovableRule] = ["weakened-test", "weakened-ci"]
    require_model: bool = False
    rules: list[TeamRule] = []


class Limits(_Section):
    """A larger change is refused. Ignored files do not count."""

    max_files: PositiveInt = 3000
    max_lines: PositiveInt = 200_000


class Gate(_Section):
    """A command that must pass. It runs without a shell, on a copy of the change."""

    id: Annotated[str, Field(pattern=r"^[\w][\w .:/+-]*$")]
    run: list[str] = Field(min_length=1)
    on: list[Literal["push", "pr"]] = ["push", "pr"]
    required: bool = True
    min_tests: NonNegativeInt | None = None
    timeout_ms: PositiveInt = 600_000
    retries: int = Field(default=0, ge=0, le=10)
    cwd: str = "."
    paths: Patterns = Field(default=["**"], min_length=1)
    env: dict[str, str] = {}

    @field_validator("cwd")
    @classmethod
    def _inside_repository(cls, cwd: str) -> str:
        folder = cwd.replace("\\", "/")
        if folder.startswith("/") or folder[1:2] == ":" or ".." in folder.split("/"):
            raise ValueError("name a folder inside the repository, relative to its root")
        return folder


class Dismissal(_Section):
    """A finding that the team accepts, up to this severity."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")]
    reason: Text
    severity: Severity = "critical"
    statement: Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")] | None = None  # an id that outlasts a reformat


class Policy(_Section):
    """The rules that githarness judges a change by."""

    schema_url: str | None = Field(default=None, alias="$schema")
    version: Literal[1] = 1
    protected_paths: Patterns = []
    ignore: Patterns = []
    local_only: Patterns = []
    review: ReviewPolicy = Field(default_factory=ReviewPolicy.model_construct)
    limits: Limits = Field(default_factory=Limits.model_construct)
    gates: list[Gate] = []
    dismissed: list[Dismissal] = []

    @field_validator("gates")
    @classmethod
    def _distinct_ids(cls, gates: list[Gate]) -> list[Gate]:
        ids = [gate.id for gate in gates]
        if repeated := [gate_id for gate_id in ids if ids.count(gate_id) > 1]:
            raise ValueError(f"two gates have the id `{repeated[0]}`")
        return gates


def json_schema() -> str:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | Policy.model_json_schema() | {"title": POLICY_FILE}, indent=2)


if __name__ == "__main__":
    print(json_schema())
