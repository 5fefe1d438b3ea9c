"""Runs as `sitecustomize` in a command's own Python, so it imports nothing of githarness's.

An import that would come from the user's working tree comes from the copy, or is refused.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_HERE = os.path.dirname(__file__)


class _Guard:
    def __init__(self) -> None:
        with open(os.path.join(_HERE, "guard.json"), encoding="utf-8") as file:
            self._settings = json.load(file)
        # An interpreter may be installed in the working tree, but a stray pyvenv.cfg must not exempt all of it.
        self._exempt = self._settings["exempt"] + [
            prefix
            for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix))
            if not any(_is_inside(origin, prefix) for origin in self._settings["origins"])
        ]

    def in_copy(self, path: str) -> str | None:
        real = os.path.realpath(path)
        if not any(_is_inside(real, folder) for folder in self._exempt):
            for origin in self._settings["origins"]:
                if _is_inside(real, origin):
                    return str(self._settings["copy"]) + real[len(origin) :]
        return None

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # type: ignore[arg-type]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        copy = self.in_copy(spec.origin) if spec and spec.has_location and spec.origin else None
        if copy is None:
            return spec
        if os.path.exists(copy):
            return spec_from_file_location(name, copy)
        cause = f"Python finds `{name}` in the working tree, but that file is not part of the change."
        with open(self._settings["refusals"], "a", encoding="utf-8") as log:
            log.write(cause + "\n")
        raise ModuleNotFoundError(cause, name=name)


def _is_inside(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(os.path.join(folder, "")))


def _install() -> None:
    guard = _Guard()
    sys.path[:] = [guard.in_copy(entry) or entry for entry in sys.path]
    sys.meta_path.insert(0, guard)  # type: ignore[arg-type]
    hidden = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(_HERE) + 1 :])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _install()
