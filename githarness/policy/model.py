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
    """The least severity that fails a commit."""
    push: Threshold = "critical"
    """The same for a push."""
    pr: Threshold = "critical"
    """The same for a pull request."""


class TeamRule(_Section):
    """Guidance that the model gets when it reviews these paths."""

    paths: Patterns = Field(default=["**"], min_length=1)
    """Where the guidance applies."""
    text: Text
    """Guidance for the model."""


class ReviewPolicy(_Section):
    block_on: BlockOn = Field(default_factory=BlockOn.model_construct)
    approval_for: list[ApprovableRule] = ["weakened-test", "weakened-ci"]
    """Checks that warn locally and need approval on a pull request."""
    require_model: bool = False
    """Block when the model's review is missing or incomplete, in the hooks too."""
    rules: list[TeamRule] = []


class Limits(_Section):
    """A larger change is refused. Ignored files do not count."""

    max_files: PositiveInt = 3000
    """A change of more files is blocked. Moved, deleted and ignored files do not count."""
    max_lines: PositiveInt = 200_000
    """The same for changed lines, lock files aside."""


class Gate(_Section):
    """A command that must pass. It runs without a shell, on a copy of the change."""

    id: Annotated[str, Field(pattern=r"^[\w][\w .:/+-]*$")]
    """The gate's name."""
    run: list[str] = Field(min_length=1)
    """The program and its arguments. There is no shell."""
    on: list[Literal["push", "pr"]] = ["push", "pr"]
    """The stages that run it. `githarness gates` ignores this."""
    required: bool = True
    """Whether its failure fails the run."""
    min_tests: NonNegativeInt | None = None
    """The fewest tests that must run: by default 1 for a test command. 0 turns counting off."""
    timeout_ms: PositiveInt = 600_000
    """The time for each attempt."""
    retries: int = Field(default=0, ge=0, le=10)
    """Further attempts after a failure."""
    cwd: str = "."
    """Its folder."""
    paths: Patterns = Field(default=["**"], min_length=1)
    """It runs only if the change touches one of these."""
    env: dict[str, str] = {}
    """Extra variables."""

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
    """A finding that the team accepts."""
    reason: Text
    """Why it is accepted."""
    severity: Severity = "critical"
    """The finding returns if it is graded above this."""
    statement: Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")] | None = None
    """An id that outlasts a reformat, which `dismiss --team` writes."""


class Policy(_Section):
    """The rules that githarness judges a change by."""

    schema_url: str | None = Field(default=None, alias="$schema")
    """The address of `quality-gates.schema.json`, for editors."""
    version: Literal[1] = 1
    """The format's version."""
    protected_paths: Patterns = []
    """Changing these needs a person's approval."""
    ignore: Patterns = []
    """These are checked for secrets, but not reviewed."""
    local_only: Patterns = []
    """These are shown only to a model on this machine."""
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
