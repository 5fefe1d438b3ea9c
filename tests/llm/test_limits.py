import socket
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from githarness.llm.budget import Clock, estimate_tokens
from githarness.llm.errors import OutOfBudget, OutOfTime, Unreachable
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model, Route
from githarness.threads import run_parallel
from tests.llm.asking import ANSWER, GOOD, ask, refusal
from tests.support.model import Http, completion


def at(url):
    return Model("m", PROVIDERS["compatible"], url, window=9000)


def test_calls_under_way_are_booked_before_the_client_has_closed(connect, model):
    arrived, release = threading.Barrier(3), threading.Event()

    def silent(_request):
        arrived.wait(20)
        release.wait(20)
        return GOOD

    model.script["critique"] = silent
    client = connect()
    run_parallel([partial(ask, client)] * 2, 2)
    arrived.wait(20)
    client.__exit__()
    outcomes, usage = [each["outcome"] for each in client.events], client.budget.usage
    release.set()
    assert outcomes == ["abandoned"] * 2
    assert usage.input_tokens == sum(each["inputTokens"] for each in client.events) > 0


def test_keep_alive_bytes_do_not_outlast_the_deadline_and_the_reader_stops(connect, model, clock):
    hung_up = threading.Event()

    def blank_lines():
        try:
            while True:
                yield b"\n"
                clock.time += 0.01
        finally:
            hung_up.set()

    model.script["critique"] = lambda _: Http(body=blank_lines())
    client = connect(seconds=1)
    with pytest.raises(OutOfTime):
        ask(client)
    assert hung_up.wait(10)
    assert client.budget.usage.input_tokens > 0


def test_a_slow_answer_is_not_taken_for_being_offline(connect, model, clock):
    def slow(_request):
        clock.time += 0.8
        clock.wait_until_read(2)
        return GOOD

    model.script["critique"] = slow
    assert ask(connect(connect_seconds=0.5)) == ANSWER


def test_a_closed_port_is_tried_once_and_costs_nothing(connect, closed_url):
    client = connect(models__base_url=closed_url)
    for _ in range(2):
        with pytest.raises(Unreachable):
            ask(client)
    assert [event["outcome"] for event in client.events] == ["unreachable"]
    assert (client.budget.usage.calls, client.budget.usage.cost_usd) == (0, 0)


def test_dropped_packets_mean_unreachable_and_the_fallback_takes_over(connect, model, clock, monkeypatch):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, ExitStack() as waiting:
        with suppress(OSError):
            while True:
                waiting.enter_context(socket.create_connection(full.getsockname(), timeout=0.1))
        silent = at(f"http://127.0.0.1:{full.getsockname()[1]}/v1")
        open_connection = socket.create_connection

        def timed(address, *rest, **options):
            if address == full.getsockname():
                clock.time += 1
            return open_connection(address, *rest, **options)

        monkeypatch.setattr(socket, "create_connection", timed)
        with pytest.raises(Unreachable):
            ask(connect(route=Route(silent), connect_seconds=0.2))
        model.script["critique"] = GOOD
        assert ask(connect(route=Route(silent, at(model.url)), connect_seconds=1)) == ANSWER


def test_hanging_dns_is_waited_for_once_in_all(connect, closed_url, clock, monkeypatch):
    released = threading.Event()

    def hang(*_):
        clock.time += 1
        released.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", hang)
    client = connect(route=Route(at(closed_url), at(closed_url)), connect_seconds=0.3)
    try:
        calls = run_parallel([partial(ask, client)] * 12, 3)
        assert all(isinstance(call.exception(10), Unreachable) for call in calls)
        assert len(client.events) <= 6
    finally:
        released.set()


def use_everything(request):
    reply = completion(GOOD, request)
    reply.body["usage"]["completion_tokens"] = request.body["max_tokens"]
    time.sleep(0.02)
    return reply


@pytest.mark.parametrize("limit", [{"cost__per_task_tokens": 30_000}, {"cost__per_task_limit": 0.3}])
def test_limits_hold_under_concurrent_calls(connect, model, limit):
    model.script["critique"] = use_everything
    client = connect(clock=Clock(), models__model="gpt-4o", **limit)
    outcomes = [type(call.exception()) for call in run_parallel([partial(ask, client)] * 12, 12)]
    usage = client.budget.usage
    assert (usage.calls, outcomes.count(OutOfBudget)) == (4, 8)
    assert usage.input_tokens + usage.output_tokens <= limit.get("cost__per_task_tokens", 2e6)
    assert usage.cost_usd <= limit.get("cost__per_task_limit", 2)


def test_calls_wait_for_reservations_that_turn_out_smaller(connect, model):
    model.script["critique"] = GOOD
    client = connect(clock=Clock(), cost__per_task_tokens=9000)
    assert [call.result() for call in run_parallel([partial(ask, client)] * 8, 8)] == [ANSWER] * 8


@pytest.mark.parametrize("name", ["deepseek-flash", "gpt-4o"])
@pytest.mark.parametrize("limit", [0, 1e-6])
def test_a_tiny_limit_stops_the_first_call(connect, model, name, limit):
    with pytest.raises(OutOfBudget, match="per_task_limit"):
        ask(connect(models__model=name, cost__per_task_limit=limit))
    assert not model.requests


def test_a_reply_cut_by_the_budget_blames_the_budget(connect, model):
    model.script["critique"] = lambda request: completion("{", request, "length")
    with pytest.raises(OutOfBudget):
        ask(connect(cost__per_task_tokens=1000))


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": -5, "completion_tokens": "many"}])
def test_missing_usage_is_estimated_and_an_unknown_price_is_not_zero(connect, model, usage):
    model.script["critique"] = [
        refusal(503),
        lambda r: Http(body=completion(GOOD, r).body | {"usage": usage}),
    ]
    client = connect()
    ask(client, "word " * 600)
    used = client.budget.usage
    assert (used.calls, used.cost_usd) == (1, None)
    assert used.input_tokens > 1000 and used.output_tokens > 10


def test_the_estimate_allows_for_other_scripts():
    assert estimate_tokens("abcdef") == 2
    assert estimate_tokens("漢字" * 50) >= 200
