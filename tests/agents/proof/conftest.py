import pytest

from githarness.settings import SandboxSettings, Settings
from githarness.workspace.sandbox import find_sandbox


@pytest.fixture(autouse=True)
def bubblewrap(isolated_user, monkeypatch):
    if not find_sandbox(Settings(sandbox=SandboxSettings(backend="bubblewrap"))):
        pytest.skip("bubblewrap does not work here")
    monkeypatch.setenv("GITHARNESS_SANDBOX_BACKEND", "bubblewrap")
