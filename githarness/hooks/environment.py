"""The variables that a hook obeys: doctor's probe, GITHARNESS_SKIP and CI. Every commit imports this."""

import os
import sys

from githarness.errors import UsageError

PROBE_VARIABLE = "GITHARNESS_PROBE"
_PARTS = ("model", "gates", "agents")


def answer(hook_name: str) -> bool:
    """Record the call and return True, if this run of the hook is doctor's.

    The variable names a file beside doctor's throwaway index. A real commit uses another index, so it is
    reviewed even if the variable is set.
    """
    record, index = os.environ.get(PROBE_VARIABLE), os.environ.get("GIT_INDEX_FILE")
    if not record or not index or not os.path.isfile(record) or _folder(record) != _folder(index):
        return False
    with open(record, "a", encoding="utf-8") as file:
        file.write(f"{hook_name}\n")
    print("githarness: answered doctor's probe. Nothing was reviewed.", file=sys.stderr)
    return True


def _folder(path: str) -> str:
    return os.path.realpath(os.path.dirname(path))


def skipped_parts() -> frozenset[str]:
    parts = frozenset(os.environ.get("GITHARNESS_SKIP", "").lower().replace(",", " ").split())
    if unknown := sorted(parts.difference(_PARTS)):
        raise UsageError(
            f"GITHARNESS_SKIP: `{unknown[0]}` cannot be skipped. List any of: {', '.join(_PARTS)}."
        )
    return parts


def in_ci() -> bool:
    """A job's processes end with it, so nothing may be left to the background there."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
