import json
import subprocess
import sys

import pytest

from githarness.llm.errors import BadReply, ModelError, TooLarge
from tests.llm.asking import ANSWER, GOOD, ask, refusal
from tests.support.model import Http, ScriptedModel, completion


def test_a_call_is_labelled_masked_and_reported(connect, model):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    model.script["critique"] = GOOD
    client = connect()
    assert ask(client, f"token = '{token}' in \udcff.py") == ANSWER
    [request], [event] = model.requests, client.events
    assert (request.stage, request.headers["authorization"]) == ("critique", "Bearer scripted")
    assert token not in request.text
    assert client.answered_by == {event["model"]}
    assert set(event) == {"name", "stage", "model", "inputTokens", "outputTokens", "costUsd", "ms", "outcome"}
    assert (event["outcome"], event["inputTokens"]) == ("answered", client.budget.usage.input_tokens)


def test_building_a_client_imports_neither_the_sdk_nor_the_prices(model):
    code = """if True:
        import sys
        from githarness.llm import budget, client, routing
        from githarness.settings import load_settings
        settings = load_settings(lambda _: None)
        with client.Client(routing.choose_route(settings, "test"), budget.Budget(settings.cost, 9)) as opened:
            opened.prompt_capacity("standard")
        print({"openai", "httpx2", "genai_prices"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("provider", "mode", "expected"),
    [
        ("deepseek", "standard", {"thinking": {"type": "disabled"}, "temperature": 0, "max_tokens": 8192}),
        (
            "deepseek",
            "think_max",
            {"thinking": {"type": "enabled"}, "reasoning_effort": "max", "max_tokens": 65536},
        ),
        ("openai", "think", {"reasoning_effort": "medium", "max_completion_tokens": 32768}),
        ("azure", "standard", {"reasoning_effort": "low", "max_completion_tokens": 8192}),
        ("anthropic", "standard", {"max_tokens": 8192}),
        ("gemini", "think_max", {"reasoning_effort": "high", "max_tokens": 65536}),
        ("openrouter", "standard", {"reasoning_effort": "none", "max_tokens": 8192}),
        ("ollama", "standard", {"reasoning_effort": "none", "temperature": 0, "max_tokens": 1024}),
    ],
)
def test_each_provider_gets_its_own_parameters(connect, model, provider, mode, expected):
    ask(connect(models__provider=provider, models__model="m"), mode=mode)
    body = model.requests[0].body
    assert body.pop("response_format")["type"] == ("json_object" if provider == "deepseek" else "json_schema")
    assert "JSON" in body.pop("messages")[0]["content"]
    assert body == {"model": "m"} | expected


def test_the_sdks_own_variables_and_proxies_do_not_touch_a_loopback_call(
    connect, model, monkeypatch, closed_url
):
    monkeypatch.delenv("GITHARNESS_API_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Own: ambient\nAuthorization: ambient")
    for name in ("OPENAI_BASE_URL", "http_proxy"):
        monkeypatch.setenv(name, closed_url)
    monkeypatch.setenv("no_proxy", "")
    ask(connect())
    assert "authorization" not in model.requests[0].headers
    assert "ambient" not in str(model.requests[0])


def test_a_redirect_is_not_followed(connect, model):
    with ScriptedModel() as other:
        model.script["critique"] = Http(307, headers={"Location": f"{other.url}/chat/completions"})
        with pytest.raises(ModelError, match="redirects"):
            ask(connect())
        assert not other.requests


def test_rejected_parameters_are_given_up_once_for_the_run(connect, model):
    def picky(request):
        if "max_tokens" in request.body:
            return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        for name in {"temperature", "response_format"} & set(request.body):
            return refusal(400, "Unsupported.", param=name)
        return GOOD

    model.script["critique"] = picky
    client = connect()
    assert ask(client) == ask(client) == ANSWER
    assert len(model.requests) == 6
    assert set(model.requests[-1].body) == {"model", "messages", "max_completion_tokens"}


def test_thinking_is_given_up_before_the_token_limit(connect, model):
    model.script["critique"] = [refusal(400, "max_tokens must be greater than thinking.budget_tokens"), GOOD]
    ask(connect(models__provider="anthropic"), mode="think")
    assert {"reasoning_effort", "max_tokens"} & set(model.requests[1].body) == {"max_tokens"}


@pytest.mark.parametrize("bad", ["Looks fine.", "", None, {}, {"findings": "none"}])
def test_a_bad_reply_is_repaired_once(connect, model, bad):
    model.script["critique"] = [bad, GOOD, bad]
    client = connect()
    assert ask(client) == ANSWER
    assert "cannot be used" in model.requests[1].text
    with pytest.raises(BadReply):
        ask(client)
    assert len(model.requests) == 4


def test_a_failed_check_is_told_to_the_model(connect, model):
    def check(reply):
        if not reply.findings:
            raise ValueError("finding 1 has no verdict")

    model.script["critique"] = [{"findings": []}, GOOD]
    assert ask(connect(), check=check) == ANSWER
    assert "finding 1 has no verdict" in model.requests[1].text


@pytest.mark.parametrize(
    "hiccup",
    [
        refusal(429),
        refusal(503),
        Http(502, b"<html>"),
        Http(200, b"\n\n"),
        Http(200, b"{", {"Content-Length": "99"}),
        refusal(200, code=502),
        refusal(200),
        lambda request: completion({"findings": []}, request, "insufficient_system_resource"),
    ],
)
def test_a_transient_failure_is_retried_twice(connect, model, hiccup):
    model.script["critique"] = [hiccup, hiccup, GOOD, hiccup]
    client = connect()
    assert ask(client) == ANSWER
    with pytest.raises(ModelError):
        ask(client)
    assert len(model.requests) == 6


def test_retry_after_is_waited_for(connect, model, clock):
    arrivals = []

    def limited(_):
        arrivals.append(clock.now())
        return GOOD if arrivals[1:] else refusal(429, headers={"Retry-After": "7"})

    model.script["critique"] = limited
    assert ask(connect()) == ANSWER
    assert arrivals == [0, 7]


def test_the_pause_before_a_retry_grows(connect, model, clock):
    model.script["critique"] = [refusal(503), refusal(503), GOOD]
    assert ask(connect()) == ANSWER
    first, second = clock.sleeps
    assert 0.375 <= first <= 0.5 and 1.125 <= second <= 1.5


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (refusal(400), ModelError),
        (refusal(429, headers={"Retry-After": "3600"}), ModelError),
        (refusal(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), ModelError),
        (refusal(400, "The maximum context length is 9, less max_tokens."), TooLarge),
        (refusal(500, type="exceed_context_size_error"), TooLarge),
        (lambda request: completion(GOOD, request, "length"), TooLarge),
        (lambda request: completion(None, request, refusal="No."), BadReply),
        (lambda request: completion({"findings": []}, request, "content_filter"), BadReply),
    ],
)
def test_what_would_fail_again_is_sent_once(connect, model, reply, error):
    model.script["critique"] = reply
    with pytest.raises(error) as raised:
        ask(connect())
    assert (raised.type, len(model.requests)) == (error, 1)


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (refusal(401, "Wrong key open-sesame\n\x1b[2J"), "GITHARNESS_API_KEY"),
        (Http(400, [{"error": {"message": "API key not valid."}}]), "GITHARNESS_API_KEY"),
        (refusal(402), "credit"),
        (refusal(429, code="insufficient_quota"), "credit"),
        (refusal(404), "name"),
    ],
)
def test_a_refused_account_fails_the_remaining_calls_at_once(connect, model, monkeypatch, reply, remedy):
    monkeypatch.setenv("GITHARNESS_API_KEY", "open-sesame")
    model.script["critique"] = reply
    client = connect()
    for _ in range(2):
        with pytest.raises(ModelError, match=remedy) as raised:
            ask(client)
        assert str(raised.value).isprintable() and "sesame" not in str(raised.value)
    assert len(model.requests) == 1


@pytest.mark.parametrize("failure", [refusal(503), refusal(404), "Prose."])
def test_the_fallback_answers_when_the_primary_cannot(connect, model, failure):
    model.script["critique"] = lambda request: GOOD if request.body["model"] == "spare" else failure
    client = connect(models__fallback="spare")
    assert ask(client) == ANSWER
    assert [label.split()[0] for label in client.answered_by] == ["spare"]


def test_complete_keeps_vendor_fields(connect, model):
    model.script["route"] = lambda request: completion("Hi", request, reasoning_content="Hm", refusal=None)
    message = connect().complete("route", [{"role": "user", "content": "Hello"}])
    assert message == {"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}
    assert "response_format" not in model.requests[0].body


@pytest.mark.parametrize(
    "complaint",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "`max_tokens` must be less than or equal to `4096`, which is less than the `context_window`",
        "maxOutputTokens is 8192 but the supported range is from 1 (inclusive) to 4097 (exclusive).",
        "max_tokens exceeds the model limit of 4,096.",
    ],
)
def test_a_cap_that_the_endpoint_names_holds_for_the_run(connect, model, complaint):
    model.script["critique"] = [refusal(400, complaint), GOOD]
    client = connect()
    assert ask(client) == ask(client) == ANSWER
    assert [request.body["max_tokens"] for request in model.requests] == [8192, 4096, 4096]


@pytest.mark.parametrize(
    "limited",
    [
        Http(429, [{"error": {"message": "Quota.", "details": [{"retryDelay": "34s"}]}}]),
        refusal(429, "Rate limit is exceeded. Try again in 34 seconds."),
        refusal(429, headers={"retry-after-ms": "34000"}),
    ],
)
def test_a_named_delay_is_waited_out_as_often_as_the_deadline_allows(connect, model, clock, limited):
    model.script["critique"] = [limited, limited, limited, GOOD, limited]
    client = connect(seconds=150)
    assert ask(client) == ANSWER
    with pytest.raises(ModelError, match="429"):
        ask(client)
    assert clock.sleeps == [34] * 4


@pytest.mark.parametrize(
    "cut",
    [
        {"content": "<think>Hm, hm, hm"},
        {"content": '{"fin', "reasoning_content": "Hm. " * 99},
        {"content": "", "reasoning": '{"findings": []}'},
    ],
)
def test_reasoning_is_told_from_an_answer_wherever_it_is_written(connect, model, cut):
    model.script["critique"] = [
        lambda request: completion(request=request, finish_reason="length", **cut),
        GOOD,
    ]
    assert ask(connect(), mode="think") == ANSWER
    assert [request.body["reasoning_effort"] for request in model.requests] == ["medium", "low"]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_an_answer_in_the_reasoning_counts_but_a_draft_there_does_not(connect, model, field):
    def reasoning(text):
        return lambda request: completion("", request, **{field: text})

    client = connect()
    model.script["critique"] = reasoning(f"Let me look.\n{json.dumps(GOOD)}")
    assert ask(client) == ANSWER
    model.script["critique"] = reasoning(
        f'Perhaps\n{json.dumps(GOOD)}\nNo.\n```json\n{{"findings": []}}\n```'
    )
    assert ask(client).findings == []
    for rest in ("Now let me read the change.", 'I see [{"a": 1}]. Let me', "if x {\n}", '{"path": "a.py"}'):
        model.script["critique"] = reasoning('The format:\n{"findings": []}\n' + rest)
        with pytest.raises(BadReply):
            ask(client)


@pytest.mark.parametrize(
    ("reason", "error"),
    [
        ("MAX_TOKENS", TooLarge),
        ("model_length", TooLarge),
        ("content_filter: RECITATION", BadReply),
        ("SAFETY", BadReply),
        ("abort", BadReply),
    ],
)
def test_a_reply_that_was_stopped_is_no_answer_whatever_the_word_for_it(connect, model, reason, error):
    model.script["critique"] = lambda request: completion('{"findings": []}\nWait, line 3', request, reason)
    with pytest.raises(error):
        ask(connect())


def test_a_request_above_a_minutes_allowance_is_made_smaller_and_not_waited_for(connect, model, clock):
    too_large = refusal(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 36278.")
    model.script["critique"] = [too_large, GOOD, too_large]
    client = connect()
    assert ask(client, mode="think") == ANSWER
    with pytest.raises(TooLarge):
        ask(client, mode="think")
    assert [request.body["max_tokens"] for request in model.requests] == [32768, 10000, 10000]
    assert not clock.sleeps
