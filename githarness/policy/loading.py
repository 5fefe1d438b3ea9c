"""Which policy a change is judged by."""

import json
from collections import Counter
from typing import Any, Literal, NamedTuple

from githarness.errors import UsageError
from githarness.findings import RANK
from githarness.git.change import Change
from githarness.policy.model import POLICY_FILE, BlockOn, Limits, Policy, ReviewPolicy
from githarness.validation import validate


class LoadedPolicy(NamedTuple):
    policy: Policy
    # "set-up": the base has no policy. "repair": the base has a broken one, which the change corrects.
    source: Literal["base", "set-up", "repair"]


def load_policy(change: Change) -> LoadedPolicy:
    trusted = change.repository.read_file(change.trusted, POLICY_FILE)
    if trusted is None:
        return LoadedPolicy(_own_policy_tightened(change), "set-up")
    try:
        return LoadedPolicy(parse_policy(trusted), "base")
    except UsageError as error:
        touched = any(POLICY_FILE in file.paths for file in change.files)
        if not touched or change.repository.read_file(change.head, POLICY_FILE) == trusted:
            raise UsageError(
                f"{error}\nThis is the committed policy. Correct it, `git add` it and run `githarness approve`; "
                "the repair can then be committed."
            ) from None
    return LoadedPolicy(_own_policy_tightened(change), "repair")


def parse_policy(content: bytes) -> Policy:
    try:
        data = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{POLICY_FILE} is not valid JSON: {error}.") from None
    return validate(Policy, data, POLICY_FILE)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, because a parser keeps the last value while a reader may see only the first."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise UsageError(f"{POLICY_FILE}: the key `{key}` appears twice in one object. Keep one.")
    return dict(pairs)


def _own_policy_tightened(change: Change) -> Policy:
    """The change's own policy, less everything in it that is looser than the defaults."""
    content = change.repository.read_file(change.head, POLICY_FILE)
    if content is None:
        return Policy.model_construct()
    own, default = parse_policy(content), ReviewPolicy.model_construct()
    stricter = {
        stage: threshold
        for stage, threshold in own.review.block_on
        if RANK[threshold] < RANK[getattr(default.block_on, stage)]
    }
    review = {"block_on": BlockOn.model_construct(**stricter), "approval_for": default.approval_for}
    limits = {key: min(most, getattr(own.limits, key)) for key, most in Limits.model_construct()}
    return own.model_copy(
        update={
            "ignore": [],
            "dismissed": [],
            "limits": own.limits.model_copy(update=limits),
            "review": own.review.model_copy(update=review),
        }
    )
