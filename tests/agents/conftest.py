import os
import sys

import pytest

from tests.agents.driving import BUGGY, FIX


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("GITHARNESS_CONTEXT_SEMANTIC", "false")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # for the sandbox
    project.commit({"calc.py": BUGGY})
    return project


@pytest.fixture
def model(model):
    """By default the Scaffolder fixes the bug, and the others have nothing to add."""
    model.script |= {
        "route": {"agent": "scaffolder"},
        "scaffolder": [FIX, "Done."],
        "test_engineer": "Tests suffice.",
        "documenter": "Docs suffice.",
        "optimizer": "Nothing worth changing.",
    }
    return model
