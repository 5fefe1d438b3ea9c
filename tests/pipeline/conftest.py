import pytest

from tests.pipeline.looping import Loop
from tests.pipeline.pushing import Pusher
from tests.support.github import github  # noqa: F401  (a fixture)


@pytest.fixture(autouse=True)
def without_agents(isolated_user, monkeypatch):
    monkeypatch.setenv("GITHARNESS_SKIP", "agents")
    monkeypatch.delenv("GH_TOKEN", raising=False)


@pytest.fixture
def plain(project, model):
    """`main` is on the remote, and githarness's own hook is installed."""
    return Pusher(project, "plain")


@pytest.fixture(params=["plain", "framework"])
def either(request, project, model):
    return Pusher(project, request.param)


@pytest.fixture
def loop(plain, model):
    """On a branch of `plain`, with a model that finds one defect."""
    created = Loop(plain, model)
    yield created
    created.released.set()
