import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from githarness import processes
from githarness.settings import user_settings_file
from tests.support.credentials import github_token
from tests.support.gates import results, script, set_gates

posix = pytest.mark.skipif(os.name == "nt", reason="uses fork and signals")
DAEMON = """
import os, sys, time
if not os.fork():
    os.setsid()
    if pid := os.fork():
        open(sys.argv[1] + "~", "w").write(str(pid))
        os.rename(sys.argv[1] + "~", sys.argv[1])
        os._exit(0)
    os.execve("/bin/sleep", ["sleep", "60"], {environment})
os.wait()
time.sleep({seconds})
"""


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run(command, folder, timeout=30):
    return processes.run_command(command, cwd=folder, env=os.environ, timeout=timeout)


@posix
@pytest.mark.parametrize(
    ("environment", "seconds", "exit_code"), [("os.environ", 0, 0), ("os.environ", 60, None), ("{}", 0, 0)]
)
def test_no_daemon_survives(tmp_path, environment, seconds, exit_code):
    if environment == "{}" and sys.platform != "linux":
        pytest.skip("only Linux tells who holds a pipe")
    command = script(DAEMON.format(environment=environment, seconds=seconds), "pid")
    assert run(command, tmp_path, 2).exit_code == exit_code
    assert has_ended(tmp_path / "pid")


@posix
def test_terminating_githarness_ends_the_gate(project, tmp_path):
    set_gates(project, script(DAEMON.format(environment="os.environ", seconds=60), str(tmp_path / "pid")))
    command = [sys.executable, "-m", "githarness", "gates", "--format", "json"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) as child:
        while not (tmp_path / "pid").exists() and child.poll() is None:
            time.sleep(0.05)
        child.terminate()
        assert json.load(child.stdout)["status"] == "CANCELED"
    assert child.returncode == 130 and has_ended(tmp_path / "pid")


@pytest.mark.parametrize("bound", [processes.MAX_OUTPUT, processes._KEPT_BYTES])
def test_a_secret_across_the_bound_does_not_leak(tmp_path, bound):
    token = github_token()
    output = run(script(f"print('. ' * 10**6, {token!r}, '.' * {bound - 25})"), tmp_path).output
    assert token[-12:] not in output and len(output) < processes.MAX_OUTPUT + 100


def test_inherits_no_key_and_no_input(project):
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text('[models]\napi_key_env = "MINE"\n')
    withheld = {"MINE": "x", "OPENAI_API_KEY": "x", "GH_TOKEN": "x", "GIT_INDEX_FILE": ".git/index"}
    code = f"import os, sys; print([n for n in {[*withheld, 'KEPT']} if n in os.environ], sys.stdin.read())"
    set_gates(project, script(code))
    assert results(project, env=withheld | {"KEPT": "x"}, stdin="typed")[0]["output"].strip() == "['KEPT']"


@posix
def test_killing_githarness_outright_ends_the_command_and_cleans_up(tmp_path):
    command = script(DAEMON.format(environment="os.environ", seconds=60), "pid")
    cleanup = ["touch", str(tmp_path / "cleaned")]
    code = "import os, pathlib; from githarness.processes import run_command;"
    code += (
        f"run_command({command!r}, cwd=pathlib.Path.cwd(), env=os.environ, timeout=60, cleanup={cleanup!r})"
    )
    with subprocess.Popen(script(code), cwd=tmp_path) as child:
        while not (tmp_path / "pid").exists() and child.poll() is None:
            time.sleep(0.05)
        started = psutil.Process(child.pid).children()
        child.kill()
    give_up = time.monotonic() + 30
    while not (tmp_path / "cleaned").exists() and time.monotonic() < give_up:
        time.sleep(0.05)
    (tmp_path / "parent").write_text(str(max(started, key=lambda process: process.pid).pid))
    assert (tmp_path / "cleaned").exists() and has_ended(tmp_path / "pid") and has_ended(tmp_path / "parent")
