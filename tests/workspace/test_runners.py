"""Real test runners inside the sandbox."""

import hashlib
import json
import tarfile
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.policy.model import Gate
from tests.support.gates import needs
from tests.workspace.test_toolchains import CARGO, GO, NODE, PYTEST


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
    result = run_gate_in_sandbox(project.repository, head, Gate(id="a", run=command.split()), sandbox=sandbox)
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


@needs("go")
def test_go_reads_the_module_cache(project, run, tmp_path, monkeypatch):
    versions = tmp_path / "proxy/example.com/dep/@v"
    project.write({versions / "v1.0.0.mod": "module example.com/dep\n", versions / "list": "v1.0.0\n"})
    project.write({versions / "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/dep@v1.0.0/dep.go", "package dep\n")
    monkeypatch.setenv("GOMODCACHE", str(tmp_path / "modules"))
    project.write({"go.mod": "module a\ngo 1.18\n", "a.go": 'package a\nimport _ "example.com/dep"\n'})
    local = {"GOPROXY": (tmp_path / "proxy").as_uri(), "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    assert project.execute("go", "mod", "tidy", env=local).returncode == 0
    project.git("add", ".")
    ran = run(["go", "build", "./..."])
    assert ran.exit_code == 0, ran.output


@needs("cargo")
def test_cargo_reads_the_registry_of_a_mirror(project, run, tmp_path, monkeypatch):
    served = tmp_path / "registry"
    project.write({served / "dep/Cargo.toml": '[package]\nname = "dep"\nversion = "1.0.0"'})
    project.write({served / "dep/src/lib.rs": ""})
    with tarfile.open(served / "dep.crate", "w:gz") as archive:
        archive.add(served / "dep", "dep-1.0.0")
    checksum = hashlib.sha256((served / "dep.crate").read_bytes()).hexdigest()
    entry = {"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        mirror = f'source.crates-io.replace-with = "own"\nsource.own.registry = "sparse+{url}"'
        project.write({served / "config.json": json.dumps({"dl": url + "{crate}.crate"})})
        project.write({served / "3/d/dep": json.dumps(entry), tmp_path / "cargo/config.toml": mirror})
        project.write(CARGO | {"Cargo.toml": CARGO["Cargo.toml"] + '[dependencies]\ndep = "1"\n'})
        fetched = project.execute("cargo", "fetch")
        server.shutdown()
    assert fetched.returncode == 0, fetched.stderr
    project.git("add", ".")
    ran = run(["cargo", "check"])
    assert ran.exit_code == 0, ran.output


@needs("cargo")
def test_a_gate_starts_from_the_bases_build_and_no_other(project, sandbox, run):
    base = project.commit(CARGO)
    head = project.commit({"README.md": "Edited."})
    run("mkdir target; touch target/left")
    gate = Gate(
        id="a", run=["sh", "-c", "test -d target/debug && test ! -e target/left && touch target/left"]
    )
    for _ in range(2):
        result = run_gate_in_sandbox(project.repository, head, gate, sandbox=sandbox, base=base)
        assert result.status == "passed", result
