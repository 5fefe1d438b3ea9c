"""`quality-gates.json`: the rules that a change is judged by, and cannot set for itself."""

import json
from typing import Literal

from pydantic import ConfigDict, Field, PositiveInt
from pydantic.alias_generators import to_camel

from githarness.errors import UsageError
from githarness.findings import Threshold
from githarness.git.change import Change
from githarness.text import decode
from githarness.validation import Pattern, Table, validate

POLICY_FILE = "quality-gates.json"


class _Section(Table):
    model_config = ConfigDict(alias_generator=to_camel)


class BlockOn(_Section):
    commit: Threshold = "never"
    push: Threshold = "critical"
    pr: Threshold = "critical"


class TeamRule(_Section):
    paths: list[Pattern] = ["**"]
    text: str


class ReviewPolicy(_Section):
    block_on: BlockOn = Field(default_factory=BlockOn.model_construct)
    require_model: bool = False
    rules: list[TeamRule] = []


class Limits(_Section):
    max_files: PositiveInt = 3000
    max_lines: PositiveInt = 200_000


class Policy(_Section):
    version: Literal[1] = 1
    ignore: list[Pattern] = []
    local_only: list[Pattern] = []
    review: ReviewPolicy = Field(default_factory=ReviewPolicy.model_construct)
    limits: Limits = Field(default_factory=Limits.model_construct)


def load_policy(change: Change) -> Policy:
    content = change.repository.read_file(change.trusted, POLICY_FILE)
    if content is None:
        return Policy.model_construct()
    try:
        return validate(Policy, json.loads(decode(content)), POLICY_FILE)
    except json.JSONDecodeError as error:
        raise UsageError(f"{POLICY_FILE} is not valid JSON: {error}.") from None
