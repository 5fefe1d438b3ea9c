"""A change together with the rules and settings that it is judged under."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from githarness.checks.protected_path import identity
from githarness.findings import RANK, Threshold
from githarness.git.change import Change, ReviewPoint
from githarness.policy.loading import LoadedPolicy, load_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.prompt_library import load_prompt, read_override
from githarness.review.intent import Intent
from githarness.settings import FileReader, Settings, files_in, load_settings
from githarness.state.decisions import LocalDecisions

if TYPE_CHECKING:
    from githarness.review.precedents import Precedent

_DEADLINE_SECONDS: dict[ReviewPoint, float] = {"commit": 300, "push": 600, "pr": 900}


@dataclass(frozen=True)
class Job:
    change: Change
    loaded_policy: LoadedPolicy
    settings: Settings
    read_repository_file: FileReader
    fail_on: Threshold | None = None
    usual_deadline: float | None = None  # instead of the stage's
    uses_cache: bool = True
    intent: Intent = field(default_factory=Intent)  # what the interface knows beyond the commits
    local_only: bool = False  # whether only a local model may review it
    built_on: Change | None = None  # the change beneath a proposal, whose renames still confine files
    trusts_clone: bool = True  # whether approvals and dismissals made in this clone count
    precedents: Sequence["Precedent"] = ()  # the code host's dismissals; the policy's are added
    queued_paths: frozenset[str] = frozenset()  # what the entries ahead in a merge queue touch

    @classmethod
    def of(
        cls,
        change: Change,
        flags: Mapping[str, Any] | None = None,
        fail_on: Threshold | None = None,
        *,
        trusts_clone: bool = True,
        default_branch: str | None = None,
        read: FileReader | None = None,
    ) -> "Job":
        """`default_branch` is that branch's commit, where no tracking ref names it."""
        repository = change.repository
        # A pull request's author does not get to configure its review.
        read = read or (
            partial(repository.read_file, change.trusted)
            if change.stage == "pr"
            else files_in(repository.root)
        )
        loaded_policy = load_policy(change, [default_branch])
        if trusts_clone and _is_approved_in_clone(change, loaded_policy):
            loaded_policy = loaded_policy.approved()
        return cls(
            change, loaded_policy, load_settings(read, flags), read, fail_on, trusts_clone=trusts_clone
        )

    def with_approved_policy(self) -> "Job":
        """The job once a person has approved the change's edit to the policy."""
        return replace(self, loaded_policy=self.loaded_policy.approved())

    def with_policy(self, **keys: object) -> "Job":
        return replace(
            self, loaded_policy=self.loaded_policy._replace(policy=self.policy.model_copy(update=keys))
        )

    @property
    def policy(self) -> Policy:
        return self.loaded_policy.policy

    @property
    def deadline(self) -> float:
        return self.settings.review.deadline or self.usual_deadline or _DEADLINE_SECONDS[self.change.stage]

    @property
    def policy_threshold(self) -> Threshold | None:
        """What the policy itself says for this stage, as opposed to the default."""
        block_on, stage = self.policy.review.block_on, self.change.stage
        return getattr(block_on, stage) if stage in block_on.model_fields_set else None

    @property
    def threshold(self) -> Threshold:
        """`--fail-on` replaces a default, but like any setting it only tightens what the policy states."""
        chosen: Threshold = self.fail_on or getattr(self.policy.review.block_on, self.change.stage)
        limits: list[Threshold] = [chosen, self.policy_threshold or "never"]
        if self.settings.hooks.block_on_critical and not self.fail_on:
            limits.append("critical")
        return min(limits, key=RANK.__getitem__)

    def prompt(self, name: str) -> str:
        return load_prompt(name, self.read_override)

    def read_override(self, file_name: str) -> bytes | None:
        return read_override(file_name, self.settings, self.change.repository.root, self.read_repository_file)


def _is_approved_in_clone(change: Change, loaded_policy: LoadedPolicy) -> bool:
    if loaded_policy.source != "edited":
        return False
    decisions = LocalDecisions(change.repository.state_dir)
    # An approval given at a commit or for an earlier push of the branch starts from the fork.
    trees = (change.head, change.base, loaded_policy.fork)
    edited, *earlier = (identity(change.repository.file_entry(tree, POLICY_FILE)) for tree in trees)
    return any(decisions.approves(POLICY_FILE, edited, replaced) for replaced in earlier)
