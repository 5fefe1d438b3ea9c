import json
import threading

import pytest

from githarness.llm import api
from githarness.llm.budget import Clock, estimate_tokens
from githarness.llm.errors import TooLarge
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model
from tests.llm.asking import Reply, ask
from tests.support.model import Http, _Handler


@pytest.fixture
def pages(monkeypatch):
    served = {}

    def get(handler):
        handler.send_response(200 if handler.path in served else 404)
        handler.end_headers()
        handler.wfile.write(json.dumps(served.get(handler.path)).encode())

    monkeypatch.setattr(_Handler, "do_GET", get, raising=False)
    monkeypatch.setattr(api, "_PROBE_SECONDS", 10)
    return served


@pytest.mark.parametrize(
    ("path", "page", "window"),
    [
        ("/props", {"default_generation_settings": {"n_ctx": 2048}}, 2048),
        (
            "/v1/models",
            {"data": [{"id": "a", "max_model_len": 9}, {"id": "scripted", "max_model_len": 6000}]},
            6000,
        ),
        ("/api/ps", {"models": [{"name": "scripted:latest", "context_length": 32768}]}, 32768),
        ("/api/ps", {"models": []}, 4096),
        ("/props", ["nonsense"], 128_000),
    ],
)
def test_a_prompt_is_sized_to_the_servers_window(connect, model, pages, path, page, window):
    pages[path] = page
    model.script[None] = Http(404)  # the request to load a model
    client = connect()
    capacity = client.prompt_capacity("standard")
    assert window * 0.7 < capacity < window
    model.requests.clear()
    model.script["critique"] = ["Prose. " * 999, {"findings": []}]
    client.ask("critique", "json", "a b" * (capacity - 2), Reply)
    assert all(estimate_tokens(each.text) + each.body["max_tokens"] <= window for each in model.requests)
    with pytest.raises(TooLarge):
        ask(client, "a b" * window)
    assert len(model.requests) == 2


def test_ollama_loads_the_model_and_so_tells_its_real_window(connect, model, pages):
    def load(request):
        assert (request.path, request.body) == ("/api/chat", {"model": "scripted", "messages": []})
        pages["/api/ps"] = {"models": [{"name": "scripted", "context_length": 32768}]}
        return Http(body={"done_reason": "load"})

    pages["/api/ps"], model.script[None] = {"models": []}, load
    assert connect().prompt_capacity("think") > 20_000


def test_the_setting_overrides_the_server(connect, pages):
    pages["/api/ps"] = {"models": []}
    assert connect(models__context_window=64_000).prompt_capacity("standard") > 50_000


def test_a_probe_that_is_never_answered_holds_nothing_up(connect, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(_Handler, "do_GET", lambda _: released.wait(), raising=False)
    try:
        assert ask(connect(seconds=4, clock=Clock())).findings == []
    finally:
        released.set()


@pytest.mark.parametrize(
    ("provider", "host", "is_probed"),
    [
        ("compatible", "192.168.1.4", True),
        ("compatible", "gpu", True),
        ("compatible", "api.example.com", False),
        ("openai", "127.0.0.1", False),
    ],
)
def test_only_self_hosted_endpoints_are_probed(provider, host, is_probed):
    assert Model("m", PROVIDERS[provider], f"http://{host}/v1").is_self_hosted is is_probed
