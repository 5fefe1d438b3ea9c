"""Members speak Chat Completions to the gateway, whichever API its provider speaks."""

import pytest

from tests.support.model import Http, calling
from tests.support.providers import StandIn

CHAT = "/v1/chat/completions"
HELLO = {"model": "some-model", "messages": [{"role": "user", "content": "Hello."}]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]}
ONLY_FIND = TOOLS | {"tool_choice": {"type": "function", "function": {"name": "find"}}}
LOOSE = {"name": "note", "schema": {"type": "object", "properties": {"text": {"type": "string"}}}}


@pytest.mark.parametrize(("provider", "path"), [("anthropic", "/v1/messages"), ("openai", "/v1/responses")])
def test_a_review_with_tools_keeps_its_reasoning_through_the_gateway(
    start_server, project, monkeypatch, provider, path
):
    with StandIn(provider) as stand_in:
        name = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-6.1-sol"}[provider]
        for variable, value in (stand_in.env | {"GITHARNESS_MODEL": name}).items():
            monkeypatch.setenv(variable, value)
        server = start_server()
        stand_in.finds("run.py", "wait(-1)")
        rounds = [calling(("list_files", {})), calling(("grep", {"pattern": "wait"}))]
        stand_in.script["critique"] = [*rounds, stand_in.critique]
        project.stage({"run.py": "wait(-1)\n"})
        member = {"PROVIDER": "compatible", "BASE_URL": f"{server.url}/v1", "API_KEY": server.token}
        report = project.report(env={f"GITHARNESS_{key}": value for key, value in member.items()})
    assert [finding["path"] for finding in report["findings"]] == ["run.py"]
    assert ({request.path for request in stand_in.received}, stand_in.refused) == ({path}, [])
    last = str(stand_in.received[2].body)
    assert last.count("'signature'") + last.count("'encrypted_content'") == 2


def test_a_stream_gets_real_tool_calls_where_chat_completions_refuses_tools(start_server, monkeypatch):
    with StandIn("openai") as stand_in:
        for variable, value in (stand_in.env | {"GITHARNESS_MODEL": HELLO["model"]}).items():
            monkeypatch.setenv(variable, value)
        stand_in.script["other"] = calling(("find", {}))
        reply = start_server().client.post(CHAT, json=HELLO | TOOLS | {"stream": True})
    assert '"name": "find"' in reply.text and stand_in.received[-1].path == "/v1/responses"
    assert all("tools" in request.body for request in stand_in.received)


def test_a_refusal_of_tools_reaches_the_member_who_can_do_without(start_server, model, project):
    refusal = Http(500, {"error": {"message": "tools param requires --jinja flag"}})
    model.answer = lambda sent: refusal if "tools" in sent.body else model.scripted(sent)
    model.finds("run.py", "wait(-1)")
    server = start_server()
    refused = server.client.post(CHAT, json=HELLO | TOOLS | {"model": "scripted"})
    assert refused.status_code == 400 and "--jinja" in refused.text
    project.stage({"run.py": "wait(-1)\n"})
    member = {"GITHARNESS_BASE_URL": f"{server.url}/v1", "GITHARNESS_API_KEY": server.token}
    assert [finding["path"] for finding in project.report(env=member)["findings"]] == ["run.py"]


@pytest.mark.parametrize(
    ("provider", "asked", "expected"),
    [
        (
            "openai",
            ONLY_FIND,
            {
                "tool_choice": {"type": "function", "name": "find"},
                "parallel_tool_calls": False,
                "text": {"format": {"type": "json_schema", "strict": False, **LOOSE}},
            },
        ),
        (
            "anthropic",
            ONLY_FIND | {"stop": "END"},
            {
                "tool_choice": {"type": "tool", "name": "find", "disable_parallel_tool_use": True},
                "stop_sequences": ["END"],
                "output_config": {
                    "effort": "low",
                    "format": {"type": "json_schema", "schema": LOOSE["schema"]},
                },
            },
        ),
    ],
)
def test_a_providers_own_api_is_told_all_that_the_member_asked_for(
    start_server, model, monkeypatch, provider, asked, expected
):
    monkeypatch.setenv("GITHARNESS_PROVIDER", provider)
    monkeypatch.setenv("GITHARNESS_MODEL", HELLO["model"])
    model.script["other"] = Http(body={"output": [], "content": []})
    model.answer = lambda sent: Http(404) if "chat" in sent.path else model.scripted(sent)
    options = {"parallel_tool_calls": False, "response_format": {"type": "json_schema", "json_schema": LOOSE}}
    start_server().client.post(CHAT, json=HELLO | asked | options).raise_for_status()
    assert {name: model.requests[-1].body.get(name) for name in expected} == expected
