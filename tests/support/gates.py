"""What the tests of gates share."""

import json
import shutil
import sys

import pytest


def script(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def set_gates(project, *gates, files=None):
    """Commit a policy. A gate is its fields, or only its command."""
    listed = [
        {"id": f"g{number}"} | (gate if isinstance(gate, dict) else {"run": gate})
        for number, gate in enumerate(gates)
    ]
    project.commit({"quality-gates.json": json.dumps({"gates": listed})} | (files or {}))


def results(project, *arguments, **options):
    return project.report(*arguments, command="gates", **options)["gates"]


def statuses(project, *arguments, **options):
    gates = results(project, *arguments, **options)
    print(*gates, sep="\n")  # shown when a test fails
    return [gate["status"] for gate in gates]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
