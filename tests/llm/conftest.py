import socket
from contextlib import ExitStack

import pytest

from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.routing import choose_route
from githarness.settings import load_settings
from tests.llm.clock import ManualClock


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def connect(model, clock):
    """Opens a client, on the scripted model unless told otherwise. `models__fallback=` sets `models.fallback`."""
    with ExitStack() as stack:

        def opened(seconds=20, connect_seconds=10, route=None, clock=clock, **keys):
            settings = load_settings(lambda _: None, {key.replace("__", "."): keys[key] for key in keys})
            budget, events = Budget(settings.cost, seconds, clock=clock), []
            client = Client(
                route or choose_route(settings, "supervise"),
                budget,
                connect_seconds=connect_seconds,
                on_event=lambda name, **fields: events.append({"name": name, **fields}),
            )
            client.budget, client.events = budget, events
            return stack.enter_context(client)

        yield opened


@pytest.fixture
def closed_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/v1"
