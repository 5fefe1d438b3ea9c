"""What an edit makes of the policy: at once, and when a person has approved it."""

from typing import TypeVar

from pydantic import BaseModel

from githarness.findings import RANK
from githarness.globs import union
from githarness.policy.model import BlockOn, Gate, Policy

PROPOSED = " (proposed)"  # ends the id of an edited gate, and can end no other

T = TypeVar("T", bound=BaseModel)


def applied(current: T, before: T, after: T) -> T:
    """`current` with the edit from `before` to `after`, so that an old branch undoes no later edit."""
    update: dict[str, object] = {}
    for key, new in after:
        old, now = getattr(before, key), getattr(current, key)
        if new == old:
            continue
        if isinstance(new, BaseModel):
            update[key] = applied(now, old, new)
        elif key == "gates":
            removed = {gate.id for gate in old} - {gate.id for gate in new}
            gates = {gate.id: gate for gate in now} | {gate.id: gate for gate in new if gate not in old}
            update[key] = [gate for gate in gates.values() if gate.id not in removed]
        else:
            update[key] = new
    return current.model_copy(update=update)


def tightened(current: Policy, proposed: Policy) -> Policy:
    """`current`, with all in which `proposed` is stricter. An edited gate runs in both of its forms."""
    old, new = current.review, proposed.review
    stricter = {
        stage: threshold
        for stage, threshold in new.block_on
        if RANK[threshold] < RANK[getattr(old.block_on, stage)]
    }
    # `model_dump` would make pydantic build its schema, which slows every commit.
    stated = {stage: getattr(old.block_on, stage) for stage in old.block_on.model_fields_set}
    review = {
        "block_on": BlockOn.model_construct(**stated | stricter),
        "require_model": old.require_model or new.require_model,
    }
    limits = {key: min(most, getattr(proposed.limits, key)) for key, most in current.limits}
    # Dropping an exception would ignore more, so the exceptions of both lists stay.
    ignore = [glob for glob in current.ignore if glob in proposed.ignore or glob.startswith("!")]
    ignore += [glob for glob in proposed.ignore if glob.startswith("!") and glob not in ignore]
    return current.model_copy(
        update={
            "protected_paths": union([current.protected_paths, proposed.protected_paths]),
            "ignore": ignore,
            "review": old.model_copy(update=review),
            "limits": current.limits.model_copy(update=limits),
            "gates": [
                *current.gates,
                *(_beside(current, gate) for gate in proposed.gates if gate not in current.gates),
            ],
            "dismissed": [dismissal for dismissal in current.dismissed if dismissal in proposed.dismissed],
        }
    )


def _beside(current: Policy, gate: Gate) -> Gate:
    is_taken = any(other.id == gate.id for other in current.gates)
    return gate.model_copy(update={"id": gate.id + PROPOSED}) if is_taken else gate
