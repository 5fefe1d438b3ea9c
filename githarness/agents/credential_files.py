"""Masked copies of the files that hold a credential: a command can print one in a form that no mask knows."""

from threading import Lock

from githarness import __version__
from githarness.agents.proposal import Content, Proposal
from githarness.checks.secret import secrets_in
from githarness.git.change import FileVersion
from githarness.llm.budget import Budget
from githarness.secrets import is_secret_file, mask
from githarness.state.store import Store

_scanning = Lock()  # agents that work side by side share one scan


def masked_copies(proposal: Proposal, budget: Budget) -> dict[str, Content | None]:
    """Of the files whose credential would stop a commit. One that is not text is left out: None."""
    files = {
        f"{each.id} {path}": each  # the path decides how sure a credential must be
        for path, each in proposal.files.items()
        if each.mode.startswith("100") and not is_secret_file(path)
    }
    store = Store(proposal.repository.state_dir, "credential-files")
    with _scanning:
        stored = store.get(__version__) or {}
        holds = {key: stored[key] for key in files if key in stored}
        try:
            for key in files.keys() - stored.keys():
                budget.check_time()
                holds[key] = any(not secret.allowed for secret in secrets_in(files[key]))
        finally:
            if holds != stored:
                store.put(__version__, holds)
    return {each.path: _masked(each) for key, each in files.items() if holds[key]}


def _masked(version: FileVersion) -> Content | None:
    return (version.mode, mask(version.text).encode()) if version.is_text else None
