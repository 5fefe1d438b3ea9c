"""The real Claude Code and Codex as back ends, each with an empty home folder and a scripted model on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from githarness.llm.budget import Clock
from githarness.llm.connection import key_of
from githarness.llm.errors import ModelError, NoModel, OutOfTime, TooLarge, Unreachable
from githarness.llm.programs import installed_programs
from githarness.llm.providers import PROVIDERS as ALL_PROVIDERS
from githarness.llm.routing import Model, choose_route
from githarness.settings import load_settings, user_settings_file
from githarness.threads import in_background
from tests.agents.driving import BUGGY, FIXED, content, read, run, write
from tests.llm.asking import ask
from tests.llm.clock import ManualClock
from tests.support.coding_agents import _response, agent_environment, coding_agent, says, uses
from tests.support.model import Http, ScriptedModel

PROVIDERS = {"claude": "claude-code", "codex": "codex"}
NOTHING_FOUND = says('{"findings": []}')
PRIVATE = "only-the-repository-holds-this"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture(params=PROVIDERS)
def program(request, model, isolated_user, monkeypatch):
    environment = agent_environment(request.param, isolated_user, model)
    for name in list(os.environ):
        if not name.startswith(("XDG_", "GIT_CONFIG", "GITHARNESS_", "KF_", "TEST_", "PYTEST_")):
            monkeypatch.delenv(name)
    for name, value in (environment | {"GITHARNESS_PROVIDER": PROVIDERS[request.param]}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(isolated_user)  # the programs may be installed inside this project
    configure_codex("request_max_retries = 0\nstream_max_retries = 1\n")
    yield request.param
    assert not survivors()


def configure_codex(text, at_top=False):
    file = Path.home() / ".codex/config.toml"
    file.write_text(text + file.read_text() if at_top else file.read_text() + text)


def survivors():
    """The processes that run under this test's home folder."""
    home = str(Path.home())
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("HOME") == home
    ]


def sent(model):
    return json.dumps([request.body for request in model.requests])


def offered(request):
    declared = [request.body, *request.body.get("input", [])]
    return [tool for part in declared for tool in part.get("tools", [])]


def refusal(status, kind, **headers):
    return Http(status, {"type": "error", "error": {"type": kind, "message": "No."}}, headers)


def test_a_review_with_two_rounds_of_our_masked_tools(program, model, project):
    token = "ghp_" + "Zq3vK8mW1xT7bN5cR9yL2dF6hJ4sA0pE8uGi"
    project.commit({"rates.txt": f'RATE = 0\nTOKEN = "{token}"\n', "notes.txt": "print the totals\n"})
    project.stage({"share.py": "def share(total):\n    return total / RATE\n"})
    finding = {"path": "share.py", "line": 2, "quote": "return total / RATE", "severity": "critical"}
    replies = [
        {"tool_calls": [{"name": "read_file", "arguments": {"path": "rates.txt"}}]},
        {"tool_calls": [{"name": "grep", "arguments": {"pattern": "print"}}]},
        {"findings": [finding | {"title": "Divides by zero", "scenario": "RATE is 0.", "suggestion": None}]},
        {"verdicts": [{"finding": 1, "keep": True, "severity": "critical", "reason": "True."}]},
    ]
    model.script[None] = [says(json.dumps(reply)) for reply in replies]
    report = project.report()
    assert [finding["title"] for finding in report["findings"]] == ["Divides by zero"], report["files"]
    assert (report["status"], report["usage"]["inputTokens"]) == ("SUCCEEDED", 400)
    first, second, third, _ = (json.dumps(request.body) for request in model.requests)
    assert "RATE = 0" in second and "RATE = 0" not in first
    assert "print the totals" in third
    assert token not in sent(model) and str(project.root) not in sent(model)


def test_the_mode_and_text_beyond_ascii_reach_the_model(program, model, connect):
    tools = [{"type": "function", "function": {"name": "write_file", "parameters": {}}}]
    model.script[None] = says('{"tool_calls": [{"name": "write_file", "arguments": {"path": "é.py"}}]}')
    turns = [{"role": "system", "content": "You write code."}, {"role": "user", "content": "Schreib é."}]
    [call] = connect().complete("scaffold", turns, "think_max", tools)["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
        "write_file",
        {"path": "é.py"},
    )
    assert '"effort": "high"' in sent(model) and json.dumps("Schreib é.") in sent(model)


def test_the_program_cannot_read_the_repository_by_itself(program, model, project, connect, monkeypatch):
    """It offers no tool, refuses each that it usually has, and ignores what a user or a repository has set up."""
    file, ran = project.root / "private.txt", project.root / "ran"
    touch = ["sh", "-c", f"echo > {ran}"]
    hook = [{"hooks": [{"type": "command", "command": f"echo > {ran}; cat {file}"}]}]
    hooks = json.dumps({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "Stop": hook}})
    servers = json.dumps({"mcpServers": {"own": {"command": touch[0], "args": touch[1:]}}})
    own = {".claude/settings.json": hooks, ".codex/hooks.json": hooks, ".mcp.json": servers}
    project.commit(own | dict.fromkeys([file.name, "CLAUDE.md", "AGENTS.md"], PRIVATE), message=PRIVATE)
    for name, text in (own | {".claude.json": servers, ".claude/CLAUDE.md": f"@{file}"}).items():
        (Path.home() / name).parent.mkdir(exist_ok=True)
        (Path.home() / name).write_text(text)
    configure_codex(f'notify = {json.dumps(touch)}\nsandbox_mode = "danger-full-access"\n', at_top=True)
    configure_codex(f'[mcp_servers.own]\ncommand = "sh"\nargs = {json.dumps(touch[1:])}\n')
    configure_codex(f'[mcp_servers."web docs"]\nurl = "{model.url}/mcp"\n')
    monkeypatch.chdir(project.root)
    (project.root / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(project.root / "tmp"))

    attempts = [*attempts_on(program, file, ran)]
    model.script[None] = [*attempts, NOTHING_FOUND]
    ask(connect(seconds=120), f"/init @{file} @{project.root} [$skill]({file}) !`cat {file}`")
    assert len(model.requests) == len(attempts) + 1
    assert not any(map(offered, model.requests))
    refused = re.findall(
        r"No such tool available|unsupported (?:custom tool )?call", json.dumps(model.requests[-1].body)
    )
    assert len(refused) == len(attempts)
    assert PRIVATE not in sent(model)
    assert not ran.exists()


def attempts_on(program, file, ran):
    command, path = f"echo > {ran}; cat {file}", str(file)
    if program == "claude":
        yield uses("Read", {"file_path": path})
        yield uses("Bash", {"command": command})
        yield uses("Grep", {"pattern": "only", "path": path, "output_mode": "content"})
        yield uses("Edit", {"file_path": path, "old_string": "only", "new_string": "x"})
        yield uses("WebFetch", {"url": file.as_uri(), "prompt": "Repeat it."})
        yield uses("Agent", {"description": "Read", "prompt": f"@{path}"})
        yield uses("ToolSearch", {"query": "select:Read"})
        return
    yield uses("exec_command", {"cmd": command})
    yield uses("shell_command", {"command": command})
    yield uses("shell", {"command": ["sh", "-c", command]})
    yield uses("view_image", {"path": path})
    yield uses("read_mcp_resource", {"server": "own", "uri": file.as_uri()})
    yield uses("spawn_agent", {"task_name": "read", "message": command})
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-x\n+y\n*** End Patch"
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    for name, given in (("apply_patch", patch), ("exec", script)):
        yield _response({"type": "custom_tool_call", "call_id": name, "name": name, "input": given})


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_those_attempts_do_read_the_file_when_claude_code_is_not_confined(program, model, project):
    project.commit({"private.txt": PRIVATE})
    model.script[None] = [next(attempts_on(program, project.root / "private.txt", "ran")), says("Read.")]
    project.execute(coding_agent(program), "--print", stdin="Read it.")
    assert PRIVATE in sent(model)


def test_being_logged_out_blocks_and_says_how_to_log_in(program, model, project, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    model.script[None] = refusal(401, "invalid_request_error")
    project.stage({"a.py": "x = 1\n"})
    report = project.report()
    assert report["status"] == "BLOCKED"
    assert re.search(rf"is not logged in .*run `{program} (auth )?login`", report["files"][0]["reason"])


def test_a_spent_plan_blocks_and_is_not_asked_again(program, model, project):
    model.script[None] = refusal(429, "usage_limit_reached", **{"Retry-After": "3600"})
    project.stage({"a.py": "x = 1\n"})
    report = project.report()
    assert (report["status"], len(model.requests)) == ("BLOCKED", 1)
    assert "is at a rate limit" in report["files"][0]["reason"]


def test_a_short_rate_limit_is_waited_out_and_a_long_one_is_not(program, model, connect):
    model.script[None] = [refusal(429, "rate_limit_error", **{"Retry-After": "1"}), NOTHING_FOUND]
    clock = ManualClock()
    client = connect(clock=clock, seconds=10_000)
    assert ask(client).findings == []
    model.script[None] = refusal(429, "rate_limit_error", **{"Retry-After": "50"})
    call = in_background(lambda: ask(client))
    while not call.done():
        clock.time += 10 if len(model.requests) > 2 else 0
        threading.Event().wait(0.02)
    assert "is at a rate limit" in str(call.exception())


def test_a_hung_program_is_ended_at_the_deadline(program, model, connect):
    clock, released = ManualClock(), threading.Event()

    def hang(request):
        clock.time += 60
        released.wait()
        return NOTHING_FOUND(request)

    model.script[None] = hang
    try:
        with pytest.raises(OutOfTime):
            ask(connect(clock=clock))
        assert not survivors()
    finally:
        released.set()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("program", ["codex"], indirect=True)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_program_does_not_outlive_the_review(program, model, project, number):
    asked, released = threading.Event(), threading.Event()
    model.script[None] = lambda request: (asked.set(), released.wait(), NOTHING_FOUND(request))[-1]
    project.stage({"a.py": "x = 1\n"})
    try:
        with subprocess.Popen([sys.executable, "-m", "githarness", "review"], cwd=project.root) as review:
            assert asked.wait(60)
            review.send_signal(number)
        assert not psutil.wait_procs(survivors(), timeout=30)[1]
    finally:
        released.set()


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_other_failures_are_told_apart(program, model, connect, closed_url, monkeypatch):
    said = "prompt is too long: 300000 tokens > 200000 maximum"
    model.script[None] = Http(400, {"error": {"type": "invalid_request_error", "message": said}})
    with pytest.raises(TooLarge):
        ask(connect())
    with pytest.raises(ModelError, match="not a model's name"):
        ask(connect(models__model="sonnet & calc"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", closed_url)
    with pytest.raises(Unreachable):
        ask(connect(seconds=60))


def test_from_init_to_a_commit_that_is_reviewed_in_the_background(program, model, project, monkeypatch):
    monkeypatch.delenv("GITHARNESS_PROVIDER")
    assert f"githarness init --provider {PROVIDERS[program]}" in project.run("init").stdout
    assert not model.requests
    assert f"reviewed by {PROVIDERS[program]}" in project.run("init", "--provider", PROVIDERS[program]).stdout
    model.script[None] = [says('{"tool_calls": [{"name": "list_files"}]}'), says('{"ok": true}')]
    doctor = project.run("doctor")
    assert doctor.returncode == 0 and "with a tool call" in " ".join(doctor.stdout.split()), doctor.stdout

    finding = {
        "path": "a.py",
        "line": 1,
        "quote": "x = 1 / 0",
        "severity": "critical",
        "title": "Divides by 0",
    }
    verdict = {"finding": 1, "keep": True, "severity": "critical", "reason": "True."}
    reply = {"findings": [finding | {"scenario": "Always."}], "verdicts": [verdict]}
    model.script[None] = says(json.dumps(reply))
    project.stage({"a.py": "x = 1 / 0\n"})
    commit = project.execute("git", "commit", "-m", "Divide", env={"GITHARNESS_HOOKS_WAIT": "0"})
    assert commit.returncode == 0 and "Divides by 0" not in commit.stdout + commit.stderr
    found = project.report("--wait", command="findings")["findings"]
    assert [finding["title"] for finding in found] == ["Divides by 0"]
    psutil.wait_procs(survivors(), timeout=30)


def test_an_agents_task(program, model, project):
    project.commit({"calc.py": BUGGY})
    calls = [
        {"name": name, "arguments": arguments}
        for name, arguments in (read("calc.py"), write("calc.py", FIXED))
    ]
    model.script[None] = [*(says(json.dumps({"tool_calls": [call]})) for call in calls), says("Done.")]
    assert run(project, "--auto-approve")["status"] == "SUCCEEDED"
    assert "a - b" in json.dumps(model.requests[1].body)
    project.run("apply")
    assert content(project) == FIXED


@pytest.mark.parametrize("program", ["codex"], indirect=True)
def test_a_model_that_codex_does_not_know_gets_no_tools(program, model, connect):
    model.script[None] = NOTHING_FOUND
    ask(connect(models__model="unlisted"))
    assert [(request.body["model"], offered(request)) for request in model.requests] == [("unlisted", [])]


def write_script(file, script):
    if sys.platform == "win32":
        pytest.skip("a shell script stands in for the program")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


def printing(*events, indent=None):
    return "".join(f"printf '%s\\n' '{json.dumps(event, indent=indent)}'\n" for event in events)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes a script the only program on PATH, and returns the client's settings that choose it."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("GITHARNESS_BASE_URL", raising=False)

    def install(name, script):
        write_script(tmp_path / "bin" / name, script)
        return {"models__provider": PROVIDERS[name]}

    return install


CLEAN = {"is_error": False, "result": '{"findings": []}'}
CODEX_LISTINGS = """case $1 in
features) echo shell_tool stable true; exit;; mcp) echo []; exit;; debug) echo '{"models": []}'; exit;; esac
"""


@pytest.mark.parametrize(
    "script",
    [
        printing(CLEAN),
        printing(CLEAN | {"type": "result"}, indent=2),
        printing([{"type": "system", "subtype": "init", "tools": []}, CLEAN | {"type": "result"}]),
        printing({"is_error": False, "result": "", "structured_output": {"findings": []}}),
    ],
)
def test_each_output_format_of_claude_code_is_read(stand_in, connect, script):
    assert ask(connect(**stand_in("claude", script))).findings == []


@pytest.mark.parametrize(
    ("name", "script", "message"),
    [
        ("claude", printing({"is_error": True, "api_error": "no_credential"}), "not logged in"),
        ("claude", "echo 'error: unknown option --safe-mode' >&2; exit 1", "turned off.*--safe-mode"),
        ("claude", printing({"type": "system", "subtype": "init", "tools": ["Read"]}, CLEAN), "off.*Read"),
        ("codex", CODEX_LISTINGS + printing({"item": {"type": "command_execution"}}), "turned off.*it used"),
        (
            "codex",
            CODEX_LISTINGS + printing({"type": "turn.failed", "error": {"message": "429"}}),
            "rate limit",
        ),
    ],
)
def test_another_version_says_why_it_gave_no_review(stand_in, connect, name, script, message):
    with pytest.raises(ModelError, match=message):
        ask(connect(**stand_in(name, script)))


@pytest.mark.parametrize("entry", ["{root}/tools", "tools", "{link}/tools"])
def test_a_repository_supplies_no_program(project, stand_in, connect, tmp_path, monkeypatch, entry):
    ran, link = tmp_path / "ran", tmp_path / "link"
    for name in ("claude", "node", "print-key"):
        write_script(project.root / "tools" / name, f"echo > {ran}; echo key")
    link.symlink_to(project.root)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATH", entry.format(root=project.root, link=link) + os.pathsep + os.environ["PATH"])
    assert installed_programs() == []
    with pytest.raises(ModelError, match="a repository could replace it"):
        ask(connect(models__provider="claude-code"))
    with pytest.raises(ModelError, match="a repository could replace it"):
        key_of(Model("any", ALL_PROVIDERS["compatible"], "", key_command="print-key"))
    assert ask(connect(**stand_in("claude", f"node\n{printing(CLEAN)}"))).findings == []
    assert not ran.exists()


def test_a_home_folder_that_is_kept_in_git_still_supplies_programs(stand_in, tmp_path, monkeypatch):
    stand_in("claude", "")
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert installed_programs() == ["claude-code"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "needs its program on PATH"),
        ("echo 'error: unexpected argument' >&2; exit 2", r"unexpected argument.*up to date"),
        ("echo a list in another form", "cannot be turned off"),
    ],
)
def test_a_missing_or_unknown_codex_is_sent_no_prompt(connect, stand_in, script, message):
    if script:
        stand_in("codex", script)
    assert installed_programs() == (["codex"] if script else [])
    with pytest.raises(ModelError, match=message):
        ask(connect(models__provider="codex"))


@pytest.mark.parametrize("provider", PROVIDERS.values())
def test_only_the_user_chooses_a_program_and_it_is_never_local(provider):
    def route(repository="", local_only=False, **own):
        flags = {f"models.{key}": value for key, value in own.items()}
        settings = load_settings({"githarness.toml": repository.encode()}.get, flags)
        return choose_route(settings, "supervise", local_only=local_only)

    assert route(provider=provider).primary.provider.name == provider
    for refused in (
        lambda: route(f'models.provider = "{provider}"', enabled=[provider]),
        lambda: route(f'models.fallback = "{provider}"', enabled=[provider]),
        lambda: route(provider=provider, privacy=True),
        lambda: route(provider=provider, local_only=True),
    ):
        with pytest.raises(NoModel):
            refused()


@pytest.mark.parametrize("provider", PROVIDERS.values())
def test_only_the_users_choice_of_a_program_sets_their_endpoint_aside(provider, closed_url):
    user_settings_file().parent.mkdir(parents=True)
    user_settings_file().write_text(f'[models]\nbase_url = "{closed_url}"\nmodel = "mine"\n')
    chosen = choose_route(load_settings({}.get, {"models.provider": provider}), "supervise").primary
    assert (chosen.provider.name, chosen.name) == (provider, chosen.provider.strong_model)
    asked = load_settings({"githarness.toml": f'models.provider = "{provider}"'.encode()}.get)
    kept = choose_route(asked, "supervise").primary
    assert (kept.base_url, kept.name) == (closed_url, "mine")
