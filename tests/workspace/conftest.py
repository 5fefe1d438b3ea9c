import os
import sys
from pathlib import Path

import pytest

from githarness.gates.sandboxed import run_in_sandbox
from githarness.git import selectors
from githarness.settings import SandboxSettings, Settings
from githarness.workspace.sandbox import find_sandbox


@pytest.fixture
def sandbox_with(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def find(**keys):
        found = find_sandbox(Settings(sandbox=SandboxSettings(backend="bubblewrap", **keys)))
        return found or pytest.skip("bubblewrap does not work here")

    return find


@pytest.fixture
def sandbox(sandbox_with):
    return sandbox_with()


@pytest.fixture
def run(project, sandbox):
    """Run a command, or a line for sh, on what is staged."""

    def run(command, sandbox=sandbox, timeout=120, **options):
        change = selectors.staged(project.repository)
        arguments = ["sh", "-c", command] if isinstance(command, str) else command
        return run_in_sandbox(
            change.repository, change.head, arguments, sandbox=sandbox, timeout=timeout, **options
        )

    return run
