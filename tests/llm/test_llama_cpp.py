"""The real llama-server with a real, tiny model; tests/support/tiny_gguf.py makes one."""

import os
import shutil
import signal
import subprocess
import sys
from typing import Literal

import psutil
import pytest
from pydantic import BaseModel

from githarness.llm.budget import Budget, Clock
from githarness.llm.errors import ModelError, TooLarge, Unreachable
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model, Route
from githarness.llm.self_hosted import LocalServer, _source, get_json
from githarness.settings import CostSettings

GGUF = os.environ.get("TEST_GGUF", "")
needs_server = pytest.mark.skipif(
    not (shutil.which("llama-server") and os.path.isfile(GGUF)),
    reason="needs llama-server on PATH and a GGUF file named by TEST_GGUF",
)


class Colour(BaseModel):
    colour: Literal["blue", "red"]


@pytest.fixture
def clock():
    """A real server needs real deadlines."""
    return Clock()


@pytest.fixture(autouse=True)
def outside_this_checkout(monkeypatch, tmp_path):
    """CI installs llama-server in this checkout, and no repository may supply it."""
    monkeypatch.chdir(tmp_path)


def local(name=GGUF):
    return Model(name, PROVIDERS["local"], "", is_local=True, window=1024)


def servers(parent=None):
    return [child for child in psutil.Process(parent).children() if "llama-server" in child.name()]


@needs_server
def test_the_server_is_started_answers_and_is_stopped(connect):
    with connect(route=Route(local()), seconds=120) as client:
        assert not servers()
        assert isinstance(client.ask("critique", "Answer in JSON.", "The sky's colour?", Colour), Colour)
        [server] = servers()
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
    assert not server.is_running()
    assert client.budget.usage.cost_usd == 0 < client.budget.usage.output_tokens


@needs_server
def test_a_running_server_demands_its_key_and_tells_its_window(connect, monkeypatch):
    monkeypatch.setattr("githarness.llm.api._PROBE_SECONDS", 10)
    server = LocalServer(local())
    try:
        running = server.start(Budget(CostSettings(), 120))
        assert get_json(Model("m", running.provider, running.base_url), "/props") is None
        monkeypatch.setenv("GITHARNESS_API_KEY", running.key)
        assert 600 < connect(models__base_url=running.base_url).prompt_capacity("standard") < 1024
        misinformed = connect(models__base_url=running.base_url, models__context_window=99_000)
        with pytest.raises(TooLarge):
            misinformed.ask("critique", "JSON", "word " * 2000, Colour)
    finally:
        server.stop()


@needs_server
def test_tools_are_shown_to_a_model_whose_template_has_none(connect):
    tools = [{"type": "function", "function": {"name": "look", "description": "Looks outside. " * 40}}]
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    turns = [
        {"role": "system", "content": "Answer in JSON."},
        {"role": "user", "content": "The sky's colour?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "It is blue."},
    ]
    client = connect(route=Route(local()), seconds=120)
    assert isinstance(client.conclude("critique", turns, Colour, tools=tools), Colour)
    assert client.events[0]["inputTokens"] > 120  # as the server counted them


@needs_server
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_server(monkeypatch, number):
    code = """if True:
        import signal, time
        from githarness.llm import budget, client, routing
        from githarness.settings import load_settings
        signal.signal(signal.SIGINT, signal.default_int_handler)
        settings = load_settings(lambda _: None)
        with client.Client(routing.choose_route(settings, "test"), budget.Budget(settings.cost, 120)) as opened:
            print(opened.prompt_capacity("standard"), flush=True)
            time.sleep(60)"""
    for name, value in {"PROVIDER": "local", "MODEL": GGUF, "MODELS_CONTEXT_WINDOW": "1024"}.items():
        monkeypatch.setenv(f"GITHARNESS_{name}", value)
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        [server] = servers(run.pid)
        run.send_signal(number)
    assert not server.is_running()


@needs_server
def test_a_damaged_model_file_is_named(connect, tmp_path):
    (tmp_path / "bad.gguf").write_text("not a model")
    with pytest.raises(ModelError, match=r"could not load local:bad\.gguf"):
        connect(route=Route(local(str(tmp_path / "bad.gguf")))).prompt_capacity("standard")


def test_a_missing_program_says_what_to_install(connect, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unreachable, match=r"needs llama\.cpp\. `llama-server` was not found"):
        connect(route=Route(local())).prompt_capacity("standard")


def test_a_repository_cannot_supply_the_server(connect, monkeypatch, project):
    planted = project.root / "node_modules/.bin/llama-server"
    planted.parent.mkdir(parents=True)
    planted.write_text("#!/bin/sh\n")
    planted.chmod(0o755)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATH", str(planted.parent))
    with pytest.raises(Unreachable, match="a repository could replace it"):
        connect(route=Route(local())).prompt_capacity("standard")


def test_a_missing_file_is_not_taken_for_a_hub_name():
    assert _source("owner/model-GGUF:Q4_K_M") == ["-hf", "owner/model-GGUF:Q4_K_M"]
    with pytest.raises(ModelError, match="does not exist"):
        _source("models/gone.gguf")


@needs_server
def test_a_staged_change_is_reviewed_from_end_to_end(project):
    """This model is too weak to be right, but whatever it says must end in an honest report."""
    project.commit({"mean.py": "def mean(values):\n    return sum(values) / len(values)\n"})
    project.stage({"mean.py": "def mean(values):\n    return sum(values) / 0\n"})
    env = {
        "GITHARNESS_PROVIDER": "local",
        "GITHARNESS_MODEL": os.environ["TEST_GGUF"],
        "GITHARNESS_MODELS_CONTEXT_WINDOW": "2048",  # or it may ramble until the deadline
        "GITHARNESS_COST_PER_TASK_TOKENS": "2000",
    }
    report = project.report("--deadline", "240", env=env)
    assert (report["status"], report["files"][0]["state"]) in [
        ("SUCCEEDED", "reviewed"),
        ("BLOCKED", "failed"),
    ]
    assert report["usage"]["outputTokens"] > 0
    assert report["usage"]["costUsd"] == 0
    assert all(finding["path"] == "mean.py" and finding["line"] in (1, 2) for finding in report["findings"])
