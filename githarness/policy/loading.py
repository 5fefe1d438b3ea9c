"""Which policy a change is judged by."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from githarness.errors import UsageError
from githarness.git.change import Change
from githarness.git.remotes import default_tips, merge_base
from githarness.git.repository import GitError
from githarness.globs import union
from githarness.policy.edits import PROPOSED, applied, tightened
from githarness.policy.model import POLICY_FILE, Policy
from githarness.text import decode
from githarness.validation import validate

_ALL_CONFINED = (
    f"The `localOnly` of one version of {POLICY_FILE} cannot be read, so every file counts as `localOnly`."
)


class LoadedPolicy(NamedTuple):
    policy: Policy
    # "set-up": the base has no policy. "repair": the base has a broken one, which the change corrects.
    # "edited" and "approved": the change, or its branch, edits the base's.
    source: Literal["base", "set-up", "repair", "edited", "approved"]
    proposed: Policy | None = None  # the policy with all of the change's edit, whatever that loosens
    fork: str | None = None  # the commit whose policy the edit starts from
    is_all_confined: bool = False

    def approved(self) -> "LoadedPolicy":
        if self.source != "edited" or self.proposed is None:
            return self
        return self._replace(policy=self.proposed, source="approved")

    @property
    def notes(self) -> list[str]:
        notes = [_ALL_CONFINED] if self.is_all_confined else []
        if edited := [
            gate.id.removesuffix(PROPOSED) for gate in self.policy.gates if gate.id.endswith(PROPOSED)
        ]:
            names = ", ".join(f"`{name}`" for name in edited)
            notes.append(
                f"Until the edit to {POLICY_FILE} is approved, both forms of a gate must pass: {names}."
            )
        return notes


def load_policy(change: Change, also_in_sight: Iterable[str | None] = ()) -> LoadedPolicy:
    """The base's policy, tightened by the change's own. What any policy in sight confines stays confined."""
    repository = change.repository
    trusted, own = (repository.read_file(tree, POLICY_FILE) for tree in (change.trusted, change.head))
    loaded = _chosen(change, trusted, own)
    lists: list[list[str] | None] = []  # None stands for one that cannot be read
    contents = [trusted, own]
    for tree in [change.base, "HEAD", *default_tips(repository), *also_in_sight]:
        try:
            contents.append(repository.read_file(tree, POLICY_FILE))
        except GitError:  # a partial clone that is offline
            lists.append(None)
    if (on_disk := repository.root / POLICY_FILE).is_file() and not on_disk.is_symlink():
        contents.append(on_disk.read_bytes())
    for content in filter(None, dict.fromkeys(contents)):
        is_repaired = content == trusted and loaded.source == "repair"  # the repair says what was meant
        lists.append((_local_only(content) or []) if is_repaired else _local_only(content))
    confined = {"local_only": union(["**"] if patterns is None else patterns for patterns in lists)}
    return loaded._replace(
        policy=loaded.policy.model_copy(update=confined),
        proposed=loaded.proposed and loaded.proposed.model_copy(update=confined),
        is_all_confined=None in lists,
    )


def _chosen(change: Change, trusted: bytes | None, own: bytes | None) -> LoadedPolicy:
    if trusted is None or change.trusted is None:
        return _without_base(own, "set-up")
    repository, fork = change.repository, change.trusted
    if own != trusted and repository.commit(change.head):
        fork = merge_base(repository, fork, change.head) or fork
    before = repository.read_file(fork, POLICY_FILE)
    is_edited = own not in (trusted, before)
    try:
        current = parse_policy(trusted)
    except UsageError as error:
        if is_edited:
            return _without_base(own, "repair")
        raise UsageError(
            f"{error}\nThis is the committed policy. Correct it, `git add` it and run `githarness approve`; "
            "the repair can then be committed."
        ) from None
    with suppress(UsageError):  # the check on protected files reports an edit that breaks the policy
        if is_edited:
            proposed = applied(current, _or_default(before), _or_default(own))
            return LoadedPolicy(tightened(current, proposed), "edited", proposed, fork)
    return LoadedPolicy(current, "base")


def _without_base(content: bytes | None, source: Literal["set-up", "repair"]) -> LoadedPolicy:
    """The change's own policy, less everything in it that is looser than the defaults."""
    own = _or_default(content)
    policy = tightened(Policy.model_construct(), own)
    review = policy.review.model_copy(update={"rules": own.review.rules})
    return LoadedPolicy(policy.model_copy(update={"review": review}), source, own)


def _or_default(content: bytes | None) -> Policy:
    return Policy.model_construct() if content is None else parse_policy(content)


def _local_only(content: bytes) -> list[str] | None:
    """What a policy confines, even one that is otherwise broken. None if that cannot be told."""
    with suppress(UsageError):
        return parse_policy(content).local_only
    with suppress(UsageError, ValueError, RecursionError, LookupError, TypeError):
        patterns = json.loads(content, object_pairs_hook=_without_repeats)["localOnly"]
        return validate(Policy, {"localOnly": patterns}, POLICY_FILE).local_only
    return None if "localonly" in "".join(filter(str.isalpha, decode(content).lower())) else []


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
