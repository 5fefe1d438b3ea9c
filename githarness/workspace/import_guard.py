"""Runs as `sitecustomize` in a command's own Python, so it imports nothing of githarness's.

An import that would come from the user's working tree, or from an installed snapshot of the project,
comes from the copy or is refused.
"""

from __future__ import annotations

import csv
import glob
import json
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_HERE = os.path.dirname(__file__)
SNAPSHOT = "`{}` is installed as a snapshot of the project. Install the project with `pip install -e`."


def plain_name(distribution: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution).lower()


def source_folder(project: str, module: str) -> str | None:
    """The folder of a project from which a top-level module is imported."""
    for folder in [*(os.path.join(project, name) for name in ("src", "lib", "python")), project]:
        start = glob.escape(os.path.join(folder, module))
        if any(glob.glob(start + end) for end in (".py", "/*.py", "/*/__init__.py")):
            return folder
    return None


class _ImportGuard:
    def __init__(self) -> None:
        with open(os.path.join(_HERE, "guard.json"), encoding="utf-8") as file:
            self._settings = json.load(file)
        # An interpreter may be installed in the working tree, but a stray pyvenv.cfg must not exempt all of it.
        self._exempt = self._settings["exempt"] + [
            prefix
            for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix))
            if not any(_is_inside(origin, prefix) for origin in self._settings["origins"])
        ]
        self._snapshots: set[str] = set()

    def sources_for(self, packages: str) -> list[str]:
        """The copy's folders that take the place of the project's installs in one folder of `sys.path`."""
        projects, sources = self._settings["projects"], []
        is_readable = os.path.isdir(packages) and os.access(packages, os.R_OK)
        for record in os.listdir(packages) if projects and is_readable else []:
            name, kind = os.path.splitext(record)
            project = projects.get(plain_name(name.split("-")[0])) if kind.endswith("-info") else None
            if project and not _is_inside(packages, self._settings["copy"]):
                files = _installed_files(os.path.join(packages, record))
                self._snapshots.update(os.path.normpath(os.path.join(packages, file)) for file in files)
                modules = {re.split(r"[/.]", file)[0] for file in files}
                sources += [source_folder(project, module) for module in sorted(modules) if module]
        return [source for source in sources if source]

    def in_copy(self, path: str) -> str | None:
        real = os.path.realpath(path)
        if not any(_is_inside(real, folder) for folder in self._exempt):
            for origin in self._settings["origins"]:
                if _is_inside(real, origin):
                    return str(self._settings["copy"]) + real[len(origin) :]
        return None

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # type: ignore[arg-type]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        if os.path.normpath(spec.origin) in self._snapshots:
            cause = SNAPSHOT.format(name)
        else:
            copy = self.in_copy(spec.origin)
            if copy is None:
                return spec
            if os.path.exists(copy):
                return spec_from_file_location(name, copy)
            cause = f"Python finds `{name}` in the working tree, but that file is not part of the change."
        with open(self._settings["refusals"], "a", encoding="utf-8") as log:
            log.write(cause + "\n")
        raise ModuleNotFoundError(cause, name=name)


def _installed_files(record: str) -> list[str]:
    """The modules that an install copied. An editable one copies none."""
    if re.search(r'"editable": *true', "".join(_lines(record, "direct_url.json"))):
        return []
    listed = [row[0] for row in csv.reader(_lines(record, "RECORD")) if row and row[0].endswith(".py")]
    names = _lines(record, "top_level.txt")  # all that an egg-info is sure to have
    return listed or [name + end for name in names for end in (".py", "/__init__.py")]


def _lines(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _is_inside(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(os.path.join(folder, "")))


def _install() -> None:
    guard = _ImportGuard()
    entries = [guard.in_copy(entry) or entry for entry in sys.path]
    sys.path[:] = dict.fromkeys(folder for entry in entries for folder in [*guard.sources_for(entry), entry])
    sys.meta_path.insert(0, guard)  # type: ignore[arg-type]
    hidden = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(_HERE) + 1 :])
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _install()
