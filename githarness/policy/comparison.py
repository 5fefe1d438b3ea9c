"""What an edit to the policy loosens, in plain words."""

import shlex
from collections.abc import Iterator, Sequence

from githarness.findings import RANK
from githarness.policy.model import Gate, Policy


def loosenings(old: Policy, new: Policy) -> list[str]:
    return list(_loosenings(old, new))


def _loosenings(old: Policy, new: Policy) -> Iterator[str]:
    gates = {gate.id: gate for gate in new.gates}
    for gate in old.gates:
        changes = _gate(gate, gates[gate.id]) if gate.id in gates else ["removed"]
        yield from (f"gate `{gate.id}` {change}" for change in changes)
    for stage, before in old.review.block_on:
        if RANK[after := getattr(new.review.block_on, stage)] > RANK[before]:
            yield f"`blockOn.{stage}` {before} to {after}"
    if old.review.require_model and not new.review.require_model:
        yield "`requireModel` turned off"
    yield from _reordered("ignore", old.ignore, new.ignore)
    yield from _narrowed("protectedPaths", old.protected_paths, new.protected_paths)
    yield from _narrowed("localOnly", old.local_only, new.local_only)
    for pattern in _lost(new.local_only, old.local_only):
        yield f"`{pattern}` added to `localOnly`, so no hosted model reviews it"
    yield from (f"`{glob}` added to `ignore`" for glob in _lost(new.ignore, old.ignore) if glob[0] != "!")
    yield from (f"`{glob}` removed from `ignore`" for glob in _lost(old.ignore, new.ignore) if glob[0] == "!")
    for rule in _lost(old.review.approval_for, new.review.approval_for):
        yield f"`{rule}` no longer needs approval"
    for rule in _lost(new.review.approval_for, old.review.approval_for):
        yield f"`{rule}` now only warns locally"
    for team_rule in old.review.rules:
        if team_rule not in new.review.rules:
            yield f'rule "{team_rule.text}" removed or changed'
    if new.limits.max_files > old.limits.max_files:
        yield f"`limits.maxFiles` {old.limits.max_files} to {new.limits.max_files}"
    if new.limits.max_lines > old.limits.max_lines:
        yield f"`limits.maxLines` {old.limits.max_lines} to {new.limits.max_lines}"
    covered = {(dismissal.id, dismissal.statement): RANK[dismissal.severity] for dismissal in old.dismissed}
    for dismissal in new.dismissed:
        if RANK[dismissal.severity] > covered.get((dismissal.id, dismissal.statement), 0):
            yield f"finding `{dismissal.id}` dismissed"


def _gate(old: Gate, new: Gate) -> Iterator[str]:
    if old.run != new.run:
        yield f"runs `{shlex.join(new.run)}` instead of `{shlex.join(old.run)}`"
    if old.required and not new.required:
        yield "no longer required"
    yield from (f"no longer runs on {stage}" for stage in _lost(old.on, new.on))
    if (1 if new.min_tests is None else new.min_tests) < (1 if old.min_tests is None else old.min_tests):
        yield f"`minTests` {old.min_tests or 1} to {'unset' if new.min_tests is None else new.min_tests}"
    elif old.min_tests and new.min_tests is None:
        yield "`minTests` removed"
    if new.retries > old.retries:
        yield f"`retries` {old.retries} to {new.retries}"
    if new.timeout_ms > old.timeout_ms:
        yield f"`timeoutMs` {old.timeout_ms} to {new.timeout_ms}"
    if new.cwd != old.cwd:
        yield f"runs in `{new.cwd}` instead of `{old.cwd}`"
    if new.paths != ["**"] and list(_narrowed("paths", old.paths, new.paths)):
        yield f"runs only for `{', '.join(new.paths)}` instead of `{', '.join(old.paths)}`"
    changed = sorted({name for name, _ in old.env.items() ^ new.env.items()})
    yield from (f"changes the variable `{name}`" for name in changed)


def _reordered(key: str, old: list[str], new: list[str]) -> Iterator[str]:
    """Order matters in a list with exceptions, because the last pattern that matches decides."""
    before, after = ([glob for glob in one if glob in other] for one, other in ((old, new), (new, old)))
    if before != after and any(glob[0] == "!" for glob in after):
        yield f"`{key}` reordered, which changes what its exceptions cover"


def _narrowed(key: str, old: list[str], new: list[str]) -> Iterator[str]:
    yield from _reordered(key, old, new)
    yield from (f"`{glob}` removed from `{key}`" for glob in _lost(old, new) if glob[0] != "!")
    yield from (f"`{glob[1:]}` excepted from `{key}`" for glob in _lost(new, old) if glob[0] == "!")


def _lost(before: Sequence[str], after: Sequence[str]) -> list[str]:
    kept = set(after)
    return [item for item in before if item not in kept]
