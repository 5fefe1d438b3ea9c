"""`GITHARNESS_SKIP`: parts of a hook that are left out for one command."""

import os

from githarness.errors import UsageError

_PARTS = ("model", "gates", "agents")


def skipped_parts() -> frozenset[str]:
    parts = frozenset(os.environ.get("GITHARNESS_SKIP", "").lower().replace(",", " ").split())
    if unknown := sorted(parts.difference(_PARTS)):
        raise UsageError(
            f"GITHARNESS_SKIP: `{unknown[0]}` cannot be skipped. List any of: {', '.join(_PARTS)}."
        )
    return parts
