"""A plugin for a gate's own pytest, so it imports nothing of githarness's. It runs only the named tests."""

from __future__ import annotations

import json
import os
from typing import Any

# Both are taken away, so that a pytest that one of the tests starts is left alone.
_NAMES = set(json.loads(os.environ.pop("SELECTED_TESTS", "[]")))
os.environ.pop("PYTEST_PLUGINS", None)


def pytest_configure(config: Any) -> None:
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    if hasattr(config.option, "dist"):  # xdist's workers would not load this plugin
        config.option.dist, config.option.tx = "no", []


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    items[:] = [item for item in items if config.cwd_relative_nodeid(item.nodeid) in _NAMES]
