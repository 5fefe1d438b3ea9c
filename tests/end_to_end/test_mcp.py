import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters

from githarness.agents import mcp_tools
from githarness.agents.mcp_tools import MAX_RESULT, RemoteToolError, connect
from githarness.cli import mcp
from githarness.errors import UsageError
from githarness.settings import load_settings, user_settings_file
from githarness.state.runs import past_runs

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support/mcp_server.py")]
STDIO = f"command = {json.dumps(SERVER)}\nenv = {{ DOCS_TOKEN = 'plain-words' }}"


def configured(table, flags=None):
    user_settings_file().parent.mkdir(parents=True, exist_ok=True)
    user_settings_file().write_text(f"[mcp.servers.docs]\n{table}")
    return load_settings(lambda _: None, flags)


def as_coding_agent(project, steps):
    async def session():
        arguments = ["-m", "githarness", "mcp", str(project.root)]
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:
            await steps(client)

    anyio.run(session)


def policy(code):
    return {
        "quality-gates.json": json.dumps({"gates": [{"id": "check", "run": [sys.executable, "-c", code]}]})
    }


def test_a_coding_agent_gets_fresh_reports_and_cannot_approve(project, model):
    project.commit(policy("raise SystemExit(1)") | {"click.py": "raise SystemExit('shadowed')\n"})
    model.finds("a.py", "x = 1 / 0")

    async def steps(client):
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
            "review": True,
            "findings": True,
            "gates": False,
        }
        assert (await client.call_tool("review", {"worktree": True})).structured_content["files"] == []
        project.write({"a.py": "x = 1 / 0\n"})
        result = await client.call_tool("review", {"worktree": True})
        assert json.loads(result.content[0].text)["findings"][0]["path"] == "a.py"
        result = await client.call_tool("findings", {"wait": True})
        assert [finding["path"] for finding in result.structured_content["findings"]] == ["a.py"]
        result = await client.call_tool("gates", {"worktree": True})
        assert (result.is_error, result.structured_content["status"]) == (False, "FAILED")
        for tool, arguments, said in [
            ("approve", {}, "no such tool"),
            ("review", {"base": "HEAD", "approved": True}, "unknown key `approved`"),
            ("review", {"revision": "--approved"}, "not a commit"),
            ("review", {"revision": "a\0b"}, "`revision`"),
            ("gates", {"staged": True, "worktree": True}, "Name one change"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and said in result.content[0].text

    as_coding_agent(project, steps)


def test_review_covers_the_branch_with_its_edits_unless_told_otherwise(project):
    project.git("checkout", "-q", "-b", "feature")
    project.commit({"committed.py": "x = 1\n"})
    project.write({"edited.py": "y = 2\n"})

    def paths(**arguments):
        report = anyio.run(mcp.CommandRunner(project.root).call, "review", arguments)
        return [file["path"] for file in json.loads(report)["files"]]

    assert paths() == ["committed.py", "edited.py"]
    assert paths(base="main") == ["committed.py"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_run_that_outlasts_its_call_is_joined_unless_the_code_changed(
    project, model, monkeypatch, is_edited
):
    model.finds("a.py", "x = 1 / 0")
    project.write({"a.py": "x = 1\n"})
    commands = mcp.CommandRunner(project.root)

    async def steps():
        monkeypatch.setattr(mcp, "CALL_SECONDS", 0)
        first = json.loads(await commands.call("review", {}))
        assert (first["status"], first["reasons"]) == ("BLOCKED", ["unfinished"])
        with anyio.fail_after(60):
            while not model.requests:
                await anyio.sleep(0.05)
        project.write({"a.py": "x = 1 / 0\n"} if is_edited else {})
        monkeypatch.setattr(mcp, "CALL_SECONDS", 60)
        return json.loads(await commands.call("review", {}))

    assert anyio.run(steps)["status"] == ("FAILED" if is_edited else "SUCCEEDED")
    assert len(list(past_runs(project.repository.state_dir))) == 1 + is_edited


def test_cancelling_a_call_ends_its_gate(project, tmp_path):
    note = tmp_path / "pid"
    project.commit(
        policy(f"import os, time; open({str(note)!r}, 'w').write(str(os.getpid())); time.sleep(60)")
    )
    project.stage({"a.py": "x = 1\n"})

    async def steps(client):
        with anyio.fail_after(30):
            async with anyio.create_task_group() as calls:
                calls.start_soon(client.call_tool, "gates", {})
                while not (note.exists() and note.read_text()):
                    await anyio.sleep(0.05)
                calls.cancel_scope.cancel()
            while psutil.pid_exists(int(note.read_text())):
                await anyio.sleep(0.05)
        assert not (await client.call_tool("review", {})).is_error

    as_coding_agent(project, steps)


def test_a_server_s_tools_are_named_bounded_and_get_no_key(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "unused")
    with connect(configured(STDIO, {"models.privacy": True})) as tools:
        assert [tool.name for tool in tools] == [
            "docs__docs_repeat",
            "docs__docs_repeat_2",
            "docs__misbehave",
        ]
        repeat, surroundings, misbehave = tools
        assert (repeat.description, repeat.schema["required"]) == ("Say it again.", ["text"])
        assert len(repeat.call({"text": "a b ", "times": 100_000}, 10)) < MAX_RESULT + 50
        with pytest.raises(RemoteToolError, match="in time"):
            misbehave.call({"how": "stall"}, 0.1)
        with pytest.raises(RemoteToolError, match=r"No luck with (?!plain)"):
            misbehave.call({"how": "refuse"}, 10)
        with pytest.raises(RemoteToolError):
            repeat.call({"text": "\ud800"}, 10)
        seen = json.loads(surroundings.call({}, 10))
    assert "DOCS_TOKEN" in seen["names"] and "DEEPSEEK_API_KEY" not in seen["names"]
    assert Path(seen["cwd"]) == Path.home().resolve()
    assert not psutil.pid_exists(seen["pid"])


def test_a_server_that_dies_fails_its_calls_only():
    with connect(configured(STDIO)) as (*_, misbehave):
        for _ in range(2):
            with pytest.raises(RemoteToolError):
                misbehave.call({"how": "die"}, 10)


def test_a_server_at_a_url_is_used_except_in_privacy_mode():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    table = f"url = 'http://127.0.0.1:{port}/mcp'"
    with subprocess.Popen([*SERVER, str(port)], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("running on" in line for line in server.stderr)
            with connect(configured(table)) as tools:
                assert tools[0].call({"text": "a", "times": 2}, 10) == "aa"
            with connect(configured(table, {"models.privacy": True})) as tools:
                assert tools == []
        finally:
            server.kill()
    with pytest.raises(UsageError, match="`docs` did not start"), connect(configured(table)):
        pass


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["no-such-program"], "no-such-program"),
        ([sys.executable, "-c", "raise SystemExit('Log in first.')"], "Log in first"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "no answer in time"),
    ],
)
def test_a_server_that_does_not_start_is_named(monkeypatch, command, said):
    monkeypatch.setattr(mcp_tools, "START_SECONDS", 1.5)
    with (
        pytest.raises(UsageError, match=f"`docs` did not start.*{said}"),
        connect(configured(f"command = {json.dumps(command)}")),
    ):
        pass


def test_only_the_user_names_servers_and_their_tokens_are_not_shown(project):
    with pytest.raises(UsageError, match=r"repository cannot set `mcp\.servers`"):
        load_settings(lambda _: f"[mcp.servers.docs]\n{STDIO}".encode())
    for table, said in [("", "either `command`"), ("comand = ['x']", "Did you mean `command`")]:
        with pytest.raises(UsageError, match=said):
            configured(table)
    configured(STDIO)
    shown = project.run("config").stdout
    assert '["docs"]' in shown and "plain-words" not in shown


def test_the_sdk_is_needed_only_with_servers(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.setitem(sys.modules, "anyio.from_thread", None)
    with connect(load_settings(lambda _: None)) as tools:
        assert tools == []
    with pytest.raises(UsageError, match="`mcp` extra"), connect(configured(STDIO)):
        pass
