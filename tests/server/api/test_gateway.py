import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import openai
import pytest
from sqlalchemy import select

from githarness.server.api.gateway import LARGEST_BODY
from githarness.server.db.schema import Hold, Spend
from tests.hosts.bot import BUG, PAY
from tests.support.model import Http, calling
from tests.support.server import wait_for

KEY = "provider/key-of-the-server"
PRICED = "gpt-4o"
HELLO = {"model": PRICED, "messages": [{"role": "user", "content": "A private question."}]}
CHAT = "/v1/chat/completions"
STREAM = {"Content-Type": "text/event-stream"}


@pytest.fixture
def provider(model, monkeypatch):
    monkeypatch.setenv("GITHARNESS_API_KEY", KEY)
    monkeypatch.setenv("GITHARNESS_MODEL", PRICED)
    model.script["other"] = "An answer."
    return model


@pytest.fixture
def server(provider, start_server):
    return start_server()


def rows(server, table):
    with server.database.begin() as session:
        return session.scalars(select(table)).all()


def through(server, token):
    return {"GITHARNESS_BASE_URL": f"{server.url}/v1", "GITHARNESS_API_KEY": token}


def event(**chunk):
    return f"data: {json.dumps(chunk)}\n\n".encode()


def saying(text):
    return event(choices=[{"index": 0, "delta": {"content": text}}])


def test_review_and_run_work_through_it_and_are_booked(server, provider, project):
    token = server.add_member("ada", monthlyBudget=5)
    provider.finds("pay.py", BUG)
    provider.script["scaffolder"] = [calling(("write_file", {"path": "a.py", "content": "A = 1\n"})), "Done."]
    project.stage({"pay.py": PAY})
    review = project.report(env=through(server, token))
    task = project.report("Add A", "--agent", "scaffolder", command="run", env=through(server, token))
    assert [each["evidence"] for each in review["findings"]] == ["confirmed"]
    assert (task["status"], task["proposal"]["files"]) == ("SUCCEEDED", ["a.py"])
    assert provider.requests[-1].body["messages"][-1]["role"] == "tool"
    assert {each.headers["authorization"] for each in provider.requests} == {f"Bearer {KEY}"}
    assert token not in repr(provider.requests)
    spending = server.client_for(token).get("/api/members/ada/spending").json()
    assert spending["byStage"].keys() == {"critique", "reflection", "scaffolder"}
    assert spending["spentUsd"] == pytest.approx(review["usage"]["costUsd"] + task["usage"]["costUsd"])
    assert server.client_for(token).get("/api/members/admin/spending").status_code == 403
    stored = b"".join(each.read_bytes() for each in server.folder.rglob("*") if each.is_file())
    assert BUG.encode() not in stored and KEY.encode() not in stored

    server.client.put("/api/members/ada", json={"monthlyBudget": 0})
    asked = len(provider.requests)
    refused = project.report("--no-cache", env=through(server, token))
    assert (refused["status"], len(provider.requests)) == ("BLOCKED", asked)
    assert "402" in refused["files"][0]["reason"] and "Ask an admin" in refused["files"][0]["reason"]


WRITE = {"path": "a.py", "content": "A = 1\n"}
NATIVE = {
    "anthropic": (
        "claude-haiku-4-5",
        "content",
        {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
        {"type": "tool_use", "id": "one", "name": "write_file", "input": WRITE},
        {"type": "text", "text": "Done."},
    ),
    "openai": (
        PRICED,
        "output",
        {"type": "reasoning", "summary": [], "encrypted_content": "signed"},
        {"type": "function_call", "call_id": "one", "name": "write_file", "arguments": json.dumps(WRITE)},
        {"type": "message", "content": [{"type": "output_text", "text": "Done."}]},
    ),
}


@pytest.mark.parametrize("name", NATIVE)
def test_members_use_tools_through_a_providers_own_api(provider, start_server, project, monkeypatch, name):
    model, field, thought, call, text = NATIVE[name]
    usage = {"input_tokens": 11, "output_tokens": 7}
    replies = [Http(body={field: items, "usage": usage}) for items in ([thought, call], [text])]
    provider.script |= {"scaffolder": replies, "other": replies[-1]}
    provider.answer = lambda sent: Http(404) if "chat" in sent.path else provider.scripted(sent)
    monkeypatch.setenv("GITHARNESS_MODEL", model)
    with monkeypatch.context() as patch:
        patch.setenv("GITHARNESS_PROVIDER", name)
        patch.setenv("GITHARNESS_API_KEY", "")
        patch.setenv("GITHARNESS_MODELS_API_KEY_COMMAND", f"echo {KEY}")
        server = start_server()
    task = project.report("Add A", "--agent", "scaffolder", command="run", env=through(server, server.token))
    assert (task["status"], task["proposal"]["files"]) == ("SUCCEEDED", ["a.py"])
    assert json.dumps(thought) in json.dumps(provider.requests[-1].body)
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {KEY}"}
    assert {(spend.input_tokens, spend.output_tokens) for spend in rows(server, Spend)} == {(11, 7)}

    tool = {"type": "function", "function": {"name": "find", "type": "web_search"}}
    streamed = server.client.post(CHAT, json=HELLO | {"model": model, "stream": True, "tools": [tool]})
    assert "Done." in streamed.text and "web_search" not in json.dumps(provider.requests[-1].body)


def test_the_providers_quirks_apply(provider, start_server, monkeypatch):
    monkeypatch.setenv("GITHARNESS_PROVIDER", "deepseek")
    server = start_server()
    schema = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {}}}
    server.client.post(CHAT, json=HELLO | {"response_format": schema, "models": ["dearer"], "max_tokens": 9})
    assert provider.requests[0].body == HELLO | {
        "thinking": {"type": "disabled"},
        "temperature": 0,
        "max_tokens": 9,
        "response_format": {"type": "json_object"},
    }
    provider.script["other"] = [Http(400, {"error": {"message": "Unknown field: thinking"}}), "An answer."]
    assert server.client.post(CHAT, json=HELLO | {"reasoning_effort": "high"}).status_code == 200
    first, second = (each.body for each in provider.requests[1:])
    assert (first["reasoning_effort"], "thinking" in first, "thinking" in second) == ("max", True, False)
    provider.script["other"] = Http(400, {"error": {"message": "No max_completion_tokens, no max_tokens"}})
    assert server.client.post(CHAT, json=HELLO).status_code == 400
    assert all(each.body.keys() & {"max_tokens", "max_completion_tokens"} for each in provider.requests)
    assert server.client.get("/v1/models").json()["data"][0]["max_model_len"] == 1_000_000


def test_bad_requests_never_reach_the_provider(server, provider):
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]
    changes = [{"n": 2}, {"messages": picture}, {"tools": [{"type": "web_search"}]}, {"max_tokens": 0}]
    changes += [
        {"messages": [{"role": "assistant", "native_output": [{"type": "message", "content": [part]}]}]}
        for part in ({"type": "input_file"}, {"type": "input_image"})
    ]
    assert {server.client.post(CHAT, json=HELLO | each).status_code for each in changes} == {400}
    assert server.client.post(CHAT, content=b"{").status_code == 400
    assert server.client.post(CHAT, content=iter([b" " * LARGEST_BODY, b" "])).status_code == 413
    other = server.client.post(CHAT, json=HELLO | {"model": "dearer"})
    assert other.status_code == 403 and PRICED in other.json()["error"]["message"]
    assert provider.requests == []
    server.client.post(CHAT, json=HELLO, headers={"X-Githarness-Stage": "<b>any text</b>"})
    assert [each.stage for each in (*provider.requests, *rows(server, Spend))] == ["other", "other"]
    provider.script["answer"] = "An answer."
    server.client.post(CHAT, json=HELLO, headers={"X-Githarness-Stage": "answer"})
    assert (provider.requests[-1].stage, rows(server, Spend)[-1].stage) == ("answer", "answer")


def test_the_key_never_comes_back(server, provider):
    echo = {"error": {"message": f"Bad key {KEY}"}}
    escaped = json.dumps({"choices": [{"message": {"content": KEY}}]}).replace("/", "\\/").encode()
    replies = [
        (Http(401, {"error": {"message": "Wrong key: ***the-server"}}), 424),
        (Http(302, headers={"Location": f"{provider.url}/{KEY}"}), 424),
        (Http(400, echo), 400),
        (Http(429, echo, {"X-Key": KEY}), 429),
        (Http(500, echo), 502),
        (Http(200, echo), 502),
        (Http(200, escaped), 200),
    ]
    for provider.script["other"], status in replies:
        for stream in (False, True):
            reply = server.client.post(CHAT, json=HELLO | {"stream": stream})
            assert reply.status_code == status and "the-server" not in f"{reply.text}{reply.headers}"
    provider.script["other"] = Http(200, saying(KEY) + event(**echo), STREAM)
    assert "the-server" not in server.client.post(CHAT, json=HELLO | {"stream": True}).text
    assert "the-server" not in server.process.log.read_text()
    assert rows(server, Hold) == []


def test_streams_arrive_as_they_are_written_and_are_paid_for(server, provider):
    seen = Event()

    def chunks():
        yield saying("One")
        assert seen.wait(30)
        yield saying(" two") + event(choices=[], usage={"prompt_tokens": 11, "completion_tokens": 7})
        yield b"data: [DONE]\n\n"

    provider.script["other"] = [Http(200, chunks(), STREAM), calling(("grep", {"pattern": "x"}))]
    sdk = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token).chat.completions
    texts = []
    for chunk in sdk.create(**HELLO, stream=True):
        texts.append(chunk.choices[0].delta.content)
        seen.set()
    assert texts == ["One", " two"]
    assert [(each.input_tokens, each.output_tokens) for each in rows(server, Spend)] == [(11, 7)]
    (whole,) = sdk.create(**HELLO, stream=True)
    assert whole.choices[0].delta.tool_calls[0].function.name == "grep"


def test_leaving_a_stream_ends_it_upstream_and_is_paid_for(server, provider):
    ended = Event()

    def endless():
        try:
            while True:
                yield saying("word ")
                time.sleep(0.02)
        finally:
            ended.set()

    provider.script["other"] = lambda _: Http(200, endless(), STREAM)
    with server.client.stream("POST", CHAT, json=HELLO | {"stream": True}) as reply:
        next(reply.iter_lines())
    assert ended.wait(30)
    assert wait_for(lambda: rows(server, Spend))[0].output_tokens > 0
    assert rows(server, Hold) == [] and "Traceback" not in server.process.log.read_text()


def test_budgets_hold_under_concurrent_requests(server, provider):
    def at_the_limit(request):
        time.sleep(0.1)
        usage = {"prompt_tokens": 5, "completion_tokens": request.body["max_tokens"]}
        return Http(body={"choices": [{"message": {"content": "Long."}}], "usage": usage})

    def statuses(token, stage, count):
        headers = {"Authorization": f"Bearer {token}", "X-Githarness-Stage": stage}
        with (
            httpx.Client(base_url=server.url, headers=headers, timeout=60) as client,
            ThreadPoolExecutor(20) as pool,
        ):
            replies = pool.map(lambda _: client.post(CHAT, json=HELLO | {"max_tokens": 1000}), range(count))
            return [each.status_code for each in replies]

    provider.script |= dict.fromkeys(("critique", "route"), at_the_limit)  # a cent for each call
    ada, bob = server.add_member("ada", monthlyBudget=0.055), server.add_member("bob")
    answers = statuses(ada, "critique", 20)
    assert (answers.count(200), answers.count(402)) == (6, 14)  # the sixth is granted a shorter reply
    assert 0.05 < sum(each.usd for each in rows(server, Spend)) <= 0.055

    budgets = "/api/members/bob/stage-budgets"
    assert server.client_for(bob).put(budgets, json={}).status_code == 403
    assert server.client.put(budgets, json={"route": -1}).status_code == 400
    server.client.put(budgets, json={"route": 0.021}).raise_for_status()
    assert statuses(bob, "route", 10).count(200) == 2
    assert statuses(bob, "critique", 3) == [200] * 3


def test_a_prompt_that_takes_a_token_for_each_byte_stays_within_the_budget(server, provider):
    def at_the_limits(request):
        usage = {"prompt_tokens": len(request.text.encode()), "completion_tokens": request.body["max_tokens"]}
        return Http(body={"choices": [{"message": {"content": "Long."}}], "usage": usage})

    def ask(characters):
        messages = [{"role": "user", "content": "7" * characters}]
        return ada.post(CHAT, json=HELLO | {"messages": messages})

    ada = server.client_for(server.add_member("ada", monthlyBudget=0.05))
    provider.script["other"] = at_the_limits
    refused = ask(30_000)
    assert (refused.status_code, ask(9000).status_code) == (402, 200)
    assert "0.0500 USD left" in refused.text and "needs 0.078" in refused.text
    assert 0.045 < sum(spend.usd for spend in rows(server, Spend)) <= 0.05


def test_a_budget_is_not_spent_at_an_unknown_price(model, start_server):
    model.script["other"], hello, server = "An answer.", HELLO | {"model": "scripted"}, start_server()
    refused = server.client_for(server.add_member("ada", monthlyBudget=1)).post(CHAT, json=hello)
    assert refused.status_code == 402 and "price of scripted is unknown" in refused.text
    assert server.client.post(CHAT, json=hello).status_code == 200
    assert [each.usd for each in rows(server, Spend)] == [None]
