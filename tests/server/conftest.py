from contextlib import ExitStack

import pytest

from githarness.server.config import Config
from githarness.server.db import open_database
from tests.hosts.bot import BUG
from tests.support.github import GitHub
from tests.support.github.app import App
from tests.support.server import running_server


@pytest.fixture
def start_server(tmp_path):
    """Call it with fields of `Config`. The server inherits the test's variables, such as `model` sets."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running_server(tmp_path / "server", **settings))


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def database(tmp_path):
    """A migrated database, with no server."""
    return open_database(Config(data_dir=tmp_path / "data"))


@pytest.fixture
def app(tmp_path, model):
    """A GitHub App on the loopback GitHub: `start_server(**app.settings)` acts as it."""
    model.finds("pay.py", BUG, title="Division by zero")
    with GitHub(tmp_path / "github") as hub:
        yield App(hub)
    assert hub.violations == []
