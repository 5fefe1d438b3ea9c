"""Making a copied `node_modules` lead to the copy's packages."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from githarness.workspace.files import is_direct, is_plain_file, link, remove
from githarness.workspace.redirection import Redirection

CACHES = (
    ".cache",
    ".vite",
    ".vite-temp",
    ".vitest",
    ".tmp",
)  # they hold what was built from the working tree


def relocate(modules: Path, folders: Iterable[str], redirect: Redirection) -> None:
    """`folders` are all those in `modules`."""
    # pnpm's launchers and records name absolute paths.
    launchers = (Path(folder) for folder in folders if folder.endswith(f"{os.sep}.bin"))
    for file in [*(file for folder in launchers for file in folder.iterdir()), *modules.glob(".pnpm-*.json")]:
        if not file.is_symlink():
            redirect.rewrite(file)
    for path, folder in _file_dependencies(modules):  # some installers copy these
        target = redirect(folder) or folder.resolve()
        if is_direct(path.parent) and path.exists() and target.is_relative_to(redirect.copy):
            remove(path)
            link(target, path)


def packages_needed_by(package: Path) -> list[Path]:
    """The folders from which a package outside the project loads itself and its dependencies."""
    above = [folder for folder in package.parents if folder.name == "node_modules"]
    top = above[-1] if above else package
    return [top, *filter(os.path.isdir, (folder / "node_modules" for folder in top.parents))]


def _file_dependencies(modules: Path) -> Iterator[tuple[Path, Path]]:
    if not is_plain_file(modules.parent / "package.json"):
        return
    with suppress(OSError, ValueError, TypeError, AttributeError):  # the gate will say what is wrong with it
        manifest = json.loads((modules.parent / "package.json").read_bytes())
        for name, source in (manifest.get("dependencies", {}) | manifest.get("devDependencies", {})).items():
            target = modules.parent / source.removeprefix("file:")
            is_name = ".." not in Path(name).parts and not Path(name).anchor
            if is_name and source.startswith("file:") and target.is_dir():
                yield modules / name, target
