"""What the fork server does once for all calls. Nothing here may depend on a test's variables or files."""

import pkgutil
from contextlib import suppress
from importlib import import_module

from jinja2 import UndefinedError
from pydantic import BaseModel

import githarness
from githarness.hosts.github import api
from githarness.report.markdown import fill
from githarness.resources import templates

LIBRARIES = """
    alembic.command chardet filelock genai_prices.data git.cmd httpcore2 jinja2 openai pathspec platformdirs psutil re2
    sqlite3 tomlkit tomllib tree_sitter yaml
"""
# These are large and seldom needed, or act when they are imported.
LEFT_OUT = (
    "githarness.__main__",
    "githarness.cli.ui.tui",
    "githarness.server.db.migrations",
    "githarness.workspace.import_guard",
    "githarness.workspace.pytest_selection",
)


def preload():
    for name in LIBRARIES.split():
        import_module(name)
    for module in _modules(githarness):
        for value in vars(module).values():
            if (
                isinstance(value, type)
                and value.__module__ == module.__name__
                and issubclass(value, BaseModel)
            ):
                value.model_rebuild()
    for name in templates().list_templates(filter_func=lambda name: name.endswith((".md.j2", ".sh.j2"))):
        with suppress(UndefinedError):  # it is compiled by then
            fill(name)
    api.SECONDS_BETWEEN_WRITES = 0  # the loopback GitHub accepts bursts


def _modules(package):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.name not in LEFT_OUT:
            yield (module := import_module(found.name))
            if found.ispkg:
                yield from _modules(module)
