"""Reviews, agents and `doctor` against a strict stand-in for each provider."""

import json
import subprocess
import sys
from contextlib import ExitStack
from typing import get_args

import pytest
from click.testing import CliRunner

from githarness.cli import cli
from githarness.llm.errors import BadReply, ModelError, TooLarge
from githarness.settings import Mode
from githarness.setup.doctor import diagnose
from tests.llm.asking import ANSWER, GOOD, ask, refusal
from tests.llm.test_tools import TASK, TOOLS, call
from tests.support.model import Http, calling, completion
from tests.support.providers import StandIn

PROVIDERS = ("deepseek", "openai", "anthropic", "gemini", "azure", "openrouter", "ollama")
NATIVE_PATHS = {"openai": "/v1/responses", "azure": "/v1/responses", "anthropic": "/v1/messages"}
READ = calling(("read_file", {"path": "clock.py"}), ("list_files", {}))
GREP = calling(("grep", {"pattern": "wait"}))


@pytest.fixture
def stand_in(monkeypatch):
    with ExitStack() as stack:

        def started(provider):
            server = stack.enter_context(StandIn(provider))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield started


@pytest.fixture
def model():
    """The stand-in is chosen instead."""


def report(*arguments):
    return json.loads(
        CliRunner().invoke(cli, [*arguments, "--format", "json"], catch_exceptions=False).stdout
    )


@pytest.mark.parametrize("mode", get_args(Mode))
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_review_and_an_agents_task_pass_in_every_mode(project, stand_in, monkeypatch, provider, mode):
    server = stand_in(provider)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("GITHARNESS_MODE", mode)
    monkeypatch.setenv("GITHARNESS_REVIEW_MAX_ROUNDS", "2")
    monkeypatch.setenv("GITHARNESS_MODELS_CONTEXT_WINDOW", "200000")
    project.commit({"clock.py": "def wait(seconds):\n    sleep(seconds)\n"})
    project.stage({"run.py": "wait(timeout * 1000)\n"})
    server.finds("run.py", "wait(timeout * 1000)")
    server.script["critique"] = [READ, GREP, server.critique]
    review = report("review")
    assert [finding["path"] for finding in review["findings"]] == ["run.py"] and review["usage"]["calls"] == 4
    last = server.sent("critique")[-1]
    assert "sleep(seconds)" in last.text and last.body["tool_choice"] == "none"

    write = calling(("write_file", {"path": "a.py", "content": "A = 1\n"}))
    server.script |= {"route": {"agent": "scaffolder"}, "scaffolder": [READ, write, "Done."]}
    server.script |= dict.fromkeys(("test_engineer", "documenter", "optimizer"), "Nothing to add.")
    server.script["critique"] = {"findings": []}
    task = report("run", "Add A", "--auto-approve")
    assert (task["status"], task["proposal"]["files"]) == ("SUCCEEDED", ["a.py"])
    assert {request.path for request in server.received} == {
        NATIVE_PATHS.get(provider, "/v1/chat/completions")
    }
    # A deployment's name does not tell its abilities, and Haiku's cap is below the longest reply.
    assert provider == "azure" or all("> 64000" in complaint for complaint in server.refused)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_doctor_goes_through_a_tool_call_in_the_configured_mode(stand_in, monkeypatch, tmp_path, provider):
    server = stand_in(provider)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHARNESS_MODE", "think_max")

    def model_state():
        return next(result[1:] for result in diagnose(offline=False) if result.topic == "model")

    server.script["doctor"] = [calling(("list_files", {})), {"ok": True}]
    state, text = model_state()
    mode = "standard" if provider == "ollama" else "think_max"  # its window is too small for reasoning
    assert state == "ok" and f"tool call in the mode {mode}" in text
    server.script["doctor"] = [calling(("list_files", {})), refusal(422, "The second turn is wrong.")]
    assert model_state()[0] == "broken"
    server.script["doctor"] = {"ok": True}
    assert model_state()[0] == "note"


@pytest.mark.parametrize(
    ("window", "state", "status"), [(1500, "broken", "BLOCKED"), (2048, "ok", "SUCCEEDED")]
)
def test_doctor_agrees_with_a_review_on_a_small_window(project, stand_in, monkeypatch, window, state, status):
    stand_in("ollama").script["doctor"] = [calling(("list_files", {})), {"ok": True}]
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("GITHARNESS_MODELS_CONTEXT_WINDOW", str(window))
    project.stage({"run.py": "wait(1)\n"})
    assert next(result.state for result in diagnose(offline=False) if result.topic == "model") == state
    assert report("review")["status"] == status


def converse(client, mode="think", rounds=2):
    history = [{"role": "system", "content": "Be brief."}, *map(dict, TASK)]
    for _ in range(rounds):
        history.append(client.complete("agent", history, mode, TOOLS))
        history.append(
            {"role": "tool", "tool_call_id": history[-1]["tool_calls"][0]["id"], "content": "Found."}
        )
    return history


def test_openai_gets_its_reasoning_back_and_stores_nothing(stand_in, connect):
    server = stand_in("openai")
    server.script["agent"] = GREP
    converse(connect())
    first, second = (request.body for request in server.received)
    assert [item.get("type") for item in second["input"][2:]] == [
        "reasoning",
        "function_call",
        "function_call_output",
    ]
    assert (second["store"], second["reasoning"]) == (False, {"effort": "medium"})
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


def test_openais_commentary_is_not_its_answer(stand_in, connect):
    def saying(**texts):
        output = [
            {
                "type": "message",
                "phase": phase,
                "content": [{"type": "output_text", "text": json.dumps(text)}],
            }
            for phase, text in texts.items()
        ]
        return lambda _: Http(body={"status": "completed", "output": output})

    server = stand_in("openai")
    server.answer = saying(commentary={"findings": [{"title": "A draft"}]}, final_answer=GOOD)
    assert ask(connect()) == ANSWER
    server.answer = saying(commentary={"findings": []})
    with pytest.raises(BadReply):
        ask(connect())


@pytest.mark.parametrize(
    ("name", "thinking", "effort"),
    [
        ("claude-sonnet-5-5", {"type": "adaptive"}, {"effort": "medium"}),
        ("claude-haiku-4-5", {"type": "enabled", "budget_tokens": 16384}, None),
    ],
)
def test_anthropic_thinks_and_caches(stand_in, connect, name, thinking, effort):
    server = stand_in("anthropic")
    server.script["agent"] = GREP
    converse(connect(models__model=name))
    body = server.received[-1].body
    assert (body["thinking"], body.get("output_config"), server.refused) == (thinking, effort, [])
    assert [block["type"] for block in body["messages"][1]["content"]] == ["thinking", "tool_use"]
    assert "cache_control" in body["system"][-1] and "cache_control" in body["messages"][-1]["content"][-1]


def test_anthropic_is_sent_the_headers_that_its_sdk_sends(stand_in, connect):
    import anthropic

    server = stand_in("anthropic")
    server.script["critique"] = GOOD
    ask(connect())
    sdk = anthropic.Anthropic(api_key=server.env["GITHARNESS_API_KEY"], base_url=server.url)
    sent = server.received[0].headers
    assert {name.lower(): value for name, value in sdk.auth_headers.items()}.items() <= sent.items()
    assert sent["anthropic-version"] == sdk.default_headers["anthropic-version"]


@pytest.mark.parametrize(
    ("name", "version"),
    [("us.anthropic.claude-sonnet-4-6", "2023-06-01"), ("us.anthropic.claude-opus-4-7", "2026-10-21")],
)
def test_bedrock_is_sent_a_version_that_its_model_takes(stand_in, connect, name, version):
    server = stand_in("anthropic")
    server.script["critique"] = GOOD
    ask(connect(models__model=name))
    assert server.received[0].headers["anthropic-version"] == version


def test_thinking_that_a_shortened_history_has_made_stale_is_left_out(stand_in, connect):
    server = stand_in("anthropic")
    server.script["agent"] = GREP
    client = connect()
    history = converse(client)
    history[3]["content"] = "Cut."
    for _ in range(2):
        assert client.complete("agent", history, "think", TOOLS)["tool_calls"]
    assert len(server.refused) == 1 and server.received[-1].body["thinking"] == {"type": "adaptive"}


@pytest.mark.parametrize(
    ("first", "second"), [("anthropic", "openai"), ("openai", "anthropic"), ("openai", "gemini")]
)
def test_a_fallback_can_take_over_another_providers_history(stand_in, connect, first, second):
    stand_in(first).script["agent"] = GREP
    history = converse(connect())
    history.append(
        {"role": "assistant", "content": " ", "tool_calls": [call('{"broken', id="functions.grep:0")]}
    )
    history.append({"role": "tool", "tool_call_id": "functions.grep:0", "content": "Error."})
    server = stand_in(second)
    server.script["agent"] = "Done."
    assert connect().complete("agent", history, "think", TOOLS)["content"] == "Done."
    assert not server.refused


@pytest.mark.parametrize(
    ("provider", "name"), [("openai", "gpt-4o"), ("openai", "gpt-6.1-sol"), ("anthropic", "claude-haiku-4-5")]
)
def test_reading_and_writing_the_cache_cost_what_is_listed(stand_in, connect, provider, name):
    from genai_prices import Usage, calc_price

    stand_in(provider).script["critique"] = GOOD
    client = connect(models__model=name)
    ask(client)
    used = Usage(input_tokens=1000, cache_read_tokens=600, cache_write_tokens=300, output_tokens=100)
    listed = float(calc_price(used, name, provider_id=provider).total_price)
    assert (client.budget.usage.input_tokens, client.budget.usage.cost_usd) == (1000, pytest.approx(listed))


@pytest.mark.parametrize(("name", "least", "most"), [("gpt-4", 4000, 8192), ("unlisted", 200_000, 272_000)])
def test_a_vendors_window_comes_from_the_price_list(stand_in, connect, name, least, most):
    stand_in("openai")
    assert least < connect(models__model=name).prompt_capacity("standard") < most


def thinks_too_long(request):
    return completion(None, request, "length")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_reasoning_that_fills_the_reply_lowers_the_effort_for_the_run(stand_in, connect, provider):
    server = stand_in(provider)
    server.script["critique"] = [thinks_too_long, GOOD]
    client = connect(models__context_window=200_000)
    if provider == "azure":  # it takes no effort, so there is none to lower
        with pytest.raises(BadReply, match="reasoning"):
            ask(client, mode="think")
        return
    assert ask(client, mode="think") == ask(client, mode="think") == ANSWER
    assert ['"low"' in json.dumps(request.body) for request in server.received] == [False, True, True]
    assert client.budget.usage.calls == 3
    server.script["critique"] = thinks_too_long
    with pytest.raises(BadReply, match="reasoning"):
        ask(client, mode="think")
    assert len(server.sent()) <= 6


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_answer_that_fills_the_reply_is_too_large(stand_in, connect, provider):
    server = stand_in(provider)
    server.script["critique"] = lambda request: completion('{"findings": [', request, "length")
    with pytest.raises(TooLarge):
        ask(connect(), mode="think")
    assert len(server.received) == 1


@pytest.mark.parametrize("provider", ["openai", "azure", "anthropic"])
@pytest.mark.parametrize("unknown_path", [Http(404), Http(400), Http(403), Http(500), Http(200, b"<html>")])
def test_a_gateway_that_speaks_chat_completions_alone_still_works(stand_in, connect, provider, unknown_path):
    server = stand_in("openrouter")
    answer = server.answer
    server.answer = lambda request: answer(request) if "chat" in request.path else unknown_path
    server.script["critique"] = GOOD
    client = connect(models__provider=provider, models__model="m")
    assert ask(client) == ask(client) == ANSWER
    assert len(client.events) == 3


def test_a_hiccup_does_not_cost_the_api_of_an_endpoint_that_has_no_other(stand_in, connect):
    server = stand_in("anthropic")
    answer = server.answer
    server.answer = lambda request: Http(404) if "chat" in request.path else answer(request)
    server.script["critique"] = [refusal(500), GOOD]
    assert ask(connect()) == ANSWER


@pytest.mark.parametrize(
    ("reply", "error", "remedy"),
    [
        (refusal(400, "Your credit balance is too low to access the API."), ModelError, "credit"),
        (refusal(400, "The anthropic-workspace-id header is required."), ModelError, "models.headers"),
        (refusal(400, "prompt is too long: 250000 tokens > 200000 maximum"), TooLarge, "context_window"),
    ],
)
def test_anthropics_errors_name_their_remedy(stand_in, connect, reply, error, remedy):
    stand_in("anthropic").script["critique"] = reply
    with pytest.raises(error, match=remedy):
        ask(connect())


@pytest.mark.parametrize(("provider", "expected"), [("anthropic", "[]"), ("openai", "['openai']")])
def test_no_sdk_is_imported_that_is_not_used(stand_in, provider, expected):
    stand_in(provider).script["critique"] = "Hello."
    code = """if True:
        import sys
        from githarness.llm import budget, client, routing
        from githarness.settings import load_settings
        settings = load_settings(lambda _: None)
        client.preload(route := routing.choose_route(settings, "test"))
        with client.Client(route, budget.Budget(settings.cost, 60)) as opened:
            opened.complete("critique", [{"role": "user", "content": "Hello"}])
        print([name for name in ("openai", "anthropic") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected
