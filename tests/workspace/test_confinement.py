"""What a command can reach, in real bubblewrap. Every file and server here is the test's own."""

import socket
import tempfile
import venv
from pathlib import Path

import psutil
import pytest

from githarness.processes import CannotStart
from tests.support.hooks import executable, snapshot


def python(code):
    return ["python", "-c", code]


def test_sees_toolchains_and_nothing_else_of_home_or_the_working_tree(project, run, tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.setenv("HOME", str(home))
    for name in ("CARGO_HOME", "NVM_DIR", "GOPATH", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    venv.create(project.root / ".venv", symlinks=True)
    private = [".ssh/key", ".npmrc", ".cargo/credentials.toml", ".m2/settings.xml", "go/src/work"]
    private += [".nvm/versions/node/v1/etc/npmrc"]
    private = [home / each for each in private]
    private += [project.root / each for each in (".env", ".git/note", ".venv/pip.conf")]
    shared = [".cargo/registry/a", ".m2/repository/a", "go/pkg/mod/a/b", ".nvm/versions/node/v1/a"]
    shared = [*(home / each for each in shared), project.root / "node_modules/a/b", project.root / ".venv/a"]
    project.write(dict.fromkeys(private, "private\n") | dict.fromkeys(shared, "shared\n"))
    project.write({home / ".cargo/config.toml": '[registries.a]\ntoken = "private"\nindex = "shared"'})
    files = " ".join(map(str, [*private, *shared]))
    before = snapshot(tmp_path)
    ran = run(
        f"cat {files} $CARGO_HOME/config.toml 2>/dev/null; for f in {files}; do (echo x > $f) 2>&-; done"
    )
    assert "private" not in ran.output and ran.output.count("shared") == len(shared) + 1
    assert snapshot(tmp_path) == before


def test_read_paths_adds_a_folder_for_reading(run, sandbox_with, project, tmp_path):
    project.write({tmp_path / "data": "shown", ".env": "private"})
    command = f"cat {tmp_path}/data {project.root}/.env; echo x > {tmp_path}/data"
    assert "shown" not in run(command).output
    output = run(command, sandbox_with(read_paths=[str(tmp_path)])).output
    assert "shown" in output and "private" not in output and "Read-only" in output


def test_hard_links_to_the_users_packages_cannot_be_written(project, run):
    project.commit({"lib/index.js": "own"})
    project.write({"node_modules/dep/index.js": "mine"})
    (project.root / "node_modules/lib").symlink_to("../lib")
    ran = run("cat node_modules/lib/index.js node_modules/dep/index.js; echo x > node_modules/dep/index.js")
    assert (
        ran.output.startswith("ownmine")
        and (project.root / "node_modules/dep/index.js").read_text() == "mine"
    )


def test_reaches_a_server_only_when_allowed(run, sandbox_with):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = python(f"import socket; socket.create_connection({server.getsockname()}, 5)")
        assert "ConnectionRefusedError" in run(connect).output
        assert run(connect, sandbox_with(network=True)).exit_code == 0
    own = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    assert run(python(own)).exit_code == 0


@pytest.mark.parametrize("prefix", ["", "\0"])
def test_reaches_no_unix_socket_even_in_a_readable_folder(run, sandbox_with, prefix):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(address := f"{prefix}{folder}/socket")
        server.listen()
        connect = python(f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})")
        assert "ConnectionRefusedError" in run(connect, sandbox_with(read_paths=[folder])).output


def test_inherits_only_listed_variables(run, sandbox, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "private")
    monkeypatch.setenv("LC_NAME", "private")
    monkeypatch.setenv("TZ", "UTC")
    for each in (sandbox, None):
        output = run(["env"], each, key_variables=["LC_NAME"]).output
        assert "private" not in output and "TZ=UTC" in output and f"HOME={Path.home()}\n" not in output


def test_git_works_on_the_tree_and_has_no_history(project, run):
    project.commit({"secret": "private"})
    blob = project.git("rev-parse", "HEAD:secret")
    assert run(["git", "cat-file", "-e", blob]).exit_code == 0
    project.stage({"secret": None, "new": "proposed"})
    assert run(["git", "cat-file", "-e", blob]).exit_code == 1
    ran = run("git rev-list --all --count; git show HEAD:new; echo x > new; git status --short")
    assert ran.output == "1\nproposed M new\n"


def test_a_timeout_ends_every_process(run):
    assert run("setsid env -i sleep 86399 >&- 2>&- & sleep 60", timeout=1).exit_code is None
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "86399"]
    ]


def test_limits_memory_and_output(run, sandbox_with):
    ran = run(python("import time; a = b'x' * 300 * 2**20; time.sleep(60)"), sandbox_with(memory_mb=128))
    assert ran.exit_code == 137 and "sandbox.memory_mb" in ran.output
    assert len(run("yes | head -c 1000000").output) < 17_000


def test_a_program_that_is_missing_or_hidden_cannot_start(run, tmp_path):
    executable(tmp_path / "tool", "#!/bin/sh\n")
    with pytest.raises(CannotStart, match="was not found"):
        run(["no-such-program"])
    with pytest.raises(CannotStart, match="read_paths"):
        run([str(tmp_path / "tool")])
