import pytest

from githarness.llm.errors import ModelError, NoModel, TooLarge
from githarness.llm.routing import choose_route
from githarness.settings import load_settings
from tests.support.model import Http, completion

TOOLS = [{"type": "function", "function": {"name": "grep", "parameters": {"type": "object"}}}]
TASK = [{"role": "user", "content": "Find it."}]
SIGNED = {"google": {"thought_signature": "c2ln"}}


def call(arguments="{}", **fields):
    return {"type": "function", "function": {"name": "grep", "arguments": arguments}} | fields


def test_calls_come_back_in_one_shape_with_ids_of_their_own(connect, model):
    calls = [call(id="a", index=0, extra=None), call({"x": 1}, id="a"), call(""), call(id="old")]
    model.script["agent"] = lambda request: completion(None, request, tool_calls=calls)
    history = [*TASK, {"role": "assistant", "tool_calls": [call(id="old")]}]
    tidy = connect().complete("agent", history, tools=TOOLS)["tool_calls"]
    assert model.requests[0].body["tools"] == TOOLS
    assert tidy[0] == call(id="a")
    assert len({each["id"] for each in tidy} - {"old"}) == 4
    assert [each["function"]["arguments"] for each in tidy] == ["{}", '{"x": 1}', "{}", "{}"]


@pytest.mark.parametrize(
    ("provider", "thoughts", "signatures"),
    [
        ("deepseek", ["Hm.", ""], [None, None]),
        ("gemini", [None, None], ["c2ln", "skip_thought_signature_validator"]),
        ("openai", [None, None], [None, None]),
        ("compatible", ["Hm.", None], ["c2ln", None]),
    ],
)
def test_each_provider_gets_back_the_fields_it_needs(connect, model, provider, thoughts, signatures):
    model.script["agent"] = "Done."
    history = [
        *TASK,
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call(id="a", extra_content=SIGNED)]},
        {"role": "assistant", "tool_calls": [call('{"broken', id="b")]},
    ]
    connect(models__provider=provider).complete("agent", history, tools=TOOLS)
    turns = model.requests[0].body["messages"][1:]
    calls = [turn["tool_calls"][0] for turn in turns]
    assert [turn.get("reasoning_content") for turn in turns] == thoughts
    assert [
        c.get("extra_content", {}).get("google", {}).get("thought_signature") for c in calls
    ] == signatures
    assert calls[1]["function"]["arguments"] == "{}"


def test_a_model_that_refuses_tools_with_reasoning_is_asked_without(connect, model):
    refusal = Http(400, {"error": {"message": "Function tools with reasoning_effort are not supported."}})
    model.script["agent"] = lambda request: (
        "Ok" if request.body.get("reasoning_effort") == "none" else refusal
    )
    client = connect(models__provider="openai")
    assert [client.complete("agent", TASK, "standard", TOOLS)["content"] for _ in range(2)] == ["Ok", "Ok"]
    assert len(model.requests) == 3
    model.script["agent"] = refusal
    with pytest.raises(ModelError, match="400"):
        client.complete("agent", TASK, "think", TOOLS)


def test_tools_count_towards_the_window(connect):
    with pytest.raises(TooLarge):
        connect(models__context_window=2000).complete("agent", TASK, tools=TOOLS * 100)


def test_local_only_passes_over_hosted_models(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "unused")
    with pytest.raises(NoModel, match="localOnly"):
        choose_route(load_settings(lambda _: None), "test", local_only=True)
    settings = load_settings(lambda _: None, {"models.fallback": "ollama:small"})
    route = choose_route(settings, "test", local_only=True)
    assert (route.primary.label, route.fallback) == ("ollama:small", None)
