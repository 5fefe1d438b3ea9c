import gc
import os
import sys

import pytest
from hypothesis import settings
from platformdirs import user_cache_path

from githarness.cli.options import AGENT_VARIABLES
from tests.support import forking
from tests.support.model import ScriptedModel
from tests.support.project import Project

HOSTS = ("GITHUB_", "GITLAB_", "CI_", "GITEA_", "FORGEJO_")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="start a new interpreter for every command")


def pytest_configure(config):
    config.addinivalue_line("markers", "fresh: start a new interpreter for every command")
    # Without bytecode, each process that a test starts would compile the product again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_collection_finish():
    gc.freeze()  # or each full collection would visit every module and test again


@pytest.fixture(scope="session")
def fork_server():
    with forking.running_fork_server() as folder:
        yield folder


@pytest.fixture(autouse=True)
def forked_commands(request, monkeypatch):
    is_fresh = request.config.getoption("fresh") or request.node.get_closest_marker("fresh")
    if "tmp_path" in request.fixturenames and forking.is_supported() and not is_fresh:
        monkeypatch.setattr(Project, "programs", [request.getfixturevalue("fork_server"), *Project.programs])


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, settings or git configuration."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHARNESS_", *HOSTS, "PRE_COMMIT", "OPENAI_")) or name.endswith(
            "_API_KEY"
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("GITHARNESS_HOOKS_WAIT", "200")  # so that no result depends on the machine's speed
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):  # or each test of a gate would copy the environment
        monkeypatch.delenv(name, raising=False)
    for name in AGENT_VARIABLES:  # the suite may itself be run by a coding agent
        monkeypatch.delenv(name, raising=False)
    (home / "gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    for variable, tool in (("GOCACHE", "go-build"), ("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")):
        monkeypatch.setenv(variable, os.environ.get(variable) or str(user_cache_path(tool)))
    # Compiling the secret scanner's rules takes seconds.
    monkeypatch.setenv("KF_RULE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "rules"))
    # On a busy machine, llama-server's threads spend most of their time spinning while they wait for each other.
    for name in ("LLAMA_ARG_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("GITHARNESS_CONTEXT_SEMANTIC", "false")  # or each test would download the model
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("PRE_COMMIT_HOME", str(home / "pre-commit"))
    return home


@pytest.fixture
def project(tmp_path):
    """A real repository with one commit."""
    created = Project(tmp_path / "project")
    created.commit({"README.md": "A project.\n"})
    return created


@pytest.fixture
def model(monkeypatch):
    """A scripted model on loopback, selected for every role."""
    with ScriptedModel() as server:
        monkeypatch.setenv("GITHARNESS_BASE_URL", server.url)
        monkeypatch.setenv("GITHARNESS_API_KEY", "scripted")
        monkeypatch.setenv("GITHARNESS_MODEL", "scripted")
        yield server
