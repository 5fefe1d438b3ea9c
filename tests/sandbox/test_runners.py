"""Real test runners inside the sandbox."""

import pytest

from githarness.gates.confined import run_gate_confined
from githarness.policy.model import Gate
from tests.gates.test_toolchains import CARGO, GO, NODE, PYTEST
from tests.support.gates import needs


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (PYTEST, "pytest --junitxml={junit}"),
        pytest.param(NODE, "npm --prefix web test", marks=needs("npm")),
        pytest.param(GO, "go test ./...", marks=[needs("go"), pytest.mark.slow]),
        pytest.param(CARGO, "cargo test", marks=needs("cargo")),
    ],
    ids=["pytest", "npm", "go", "cargo"],
)
def test_a_gate_passes_and_counts(project, sandbox, files, command):
    head = project.commit(files)
    result = run_gate_confined(project.repository, head, Gate(id="a", run=command.split()), sandbox=sandbox)
    assert (result.status, result.tests) == ("passed", 1), result


@needs("cargo")
def test_cargo_keeps_its_build_but_never_a_stale_one(project, run):
    project.commit(CARGO)
    assert list(run(["cargo", "test"]).changes) == ["Cargo.lock"]
    assert "Compiling" not in run(["cargo", "test"]).output
    assert run("sed -i 's/1 == 1/1 == 2/' src/lib.rs; cargo test").exit_code == 101
    assert run(["cargo", "test"]).exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(each, marks=needs(each.split()[0]))
        for each in ("java -version", "node -e 1", "go version")
    ],
)
def test_runtimes_start_within_a_small_memory_limit(run, sandbox_with, command):
    ran = run(command.split(), sandbox_with(memory_mb=256))
    assert ran.exit_code == 0, ran.output
