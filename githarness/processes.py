"""Child processes: what they inherit, and how they end."""

import os
import re
from contextlib import suppress

# Hooks export GIT_* variables that would aim a child's git at the user's own index.
_WITHHELD = re.compile(
    r"^(GIT_|GITHARNESS_|PRE_COMMIT_(?!HOME)|INPUT_|ACTIONS_)|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$"
    r"|(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|PAT)(_|$)|(API|ACCESS|PRIVATE)_?KEY|_KEY$",
    re.IGNORECASE,
)


def clean_environment() -> dict[str, str]:
    """This process's variables without credentials and without git's."""
    return {name: value for name, value in os.environ.items() if not _WITHHELD.search(name)}


def end_tree(pid: int) -> None:
    """Kill a process and all its descendants."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
