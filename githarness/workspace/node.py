"""`node_modules` for the copy, in which links to the project's own packages lead to the copy's."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from githarness.workspace.files import Redirection, is_direct, is_link, is_plain_file, link, remove

_CACHES = {".cache", ".vite", ".vite-temp", ".vitest", ".tmp"}
_STORES = {".bin", ".pnpm", ".store", ".bun", ".deno"}


def borrow_modules(folders: Mapping[Path, Path], redirect: Redirection, store: Path | None = None) -> None:
    """`folders` maps each real `node_modules` to its place in the copy.

    A write to a hard link reaches the user's file. With `store`, all hard links are made there.
    """
    local = {path: target for copy in folders.values() for path, target in _file_dependencies(copy)}
    # Node follows a link before it looks for that package's dependencies. Through a linked
    # dependency it would therefore reach the project's packages in the working tree.
    deep = bool(local) or any(
        _own_package(package, redirect) for real in folders for package in _packages(real)
    )
    deep = deep or any(any(real.glob(".pnpm/@prisma+client*")) for real in folders)
    deep = deep or any(_checks_types_with_vitest(real) for real in folders)
    for real, copy in folders.items():
        if deep and store:
            stored = store / copy.relative_to(redirect.copy)
            stored.parent.mkdir(parents=True, exist_ok=True)
            _mirror(real, stored, redirect, deep=True, share=True)
            _mirror(stored, copy, redirect, deep=False, share=False)
        else:
            _mirror(real, copy, redirect, deep, share=deep)
    for path, target in local.items():
        for place in [path, *([store / path.relative_to(redirect.copy)] if store else [])]:
            if is_direct(place.parent) and place.exists():  # some installers copy these
                remove(place)
                link(target, place)


def _checks_types_with_vitest(modules: Path) -> bool:
    manifest = modules.parent / "package.json"
    return (modules / "vitest").is_dir() and manifest.is_file() and b"--typecheck" in manifest.read_bytes()


def _packages(modules: Path) -> Iterator[Path]:
    for pattern in ("*", "@*/*", ".pnpm/node_modules/*", ".pnpm/node_modules/@*/*"):
        yield from modules.glob(pattern)


def _own_package(path: Path, redirect: Redirection) -> Path | None:
    target = redirect(path) if is_link(path) else None
    return target if target and "node_modules" not in target.relative_to(redirect.copy).parts else None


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


def _is_written_to(folder: Path) -> bool:
    """Generators write to hidden folders such as `.prisma`, and Prisma to its client too."""
    is_hidden = folder.parent.name == "node_modules" and folder.name[0] == "." and folder.name not in _STORES
    return is_hidden or folder.parts[-2:] == ("@prisma", "client")


def _mirror(real: Path, copy: Path, redirect: Redirection, deep: bool, share: bool) -> None:
    copy.mkdir()
    is_top = real.name == "node_modules"
    for entry in list(os.scandir(real)):
        source, path = Path(entry.path), copy / entry.name
        if is_top and entry.name in _CACHES:
            continue
        if entry.is_symlink() or (os.name == "nt" and is_link(source)):
            link((deep and redirect(source)) or source, path)
        elif entry.is_dir():
            # vitest keeps the compiler's build record in its own package.
            is_vitest = entry.name.partition("@")[0] == "vitest" and real.name in ("node_modules", ".pnpm")
            if _is_written_to(source) or (is_vitest and (deep or not redirect(source))):
                _mirror(source, path, redirect, deep=True, share=False)
            elif (
                deep
                or entry.name.startswith(("@", ".bin"))
                or (entry.name == ".pnpm" and not redirect(source))
            ):
                _mirror(source, path, redirect, deep, share)
            else:
                link(source, path)
        elif real.name == ".bin":  # pnpm's launchers name absolute paths
            launcher = source.read_bytes()
            for origin in redirect.origins:
                launcher = launcher.replace(os.fsencode(f"{origin}/"), os.fsencode(f"{redirect.copy}/"))
            path.write_bytes(launcher)
            shutil.copymode(source, path)
        elif is_top or not share:  # installers rewrite their records in place
            shutil.copy2(source, path)
        else:
            try:
                os.link(source, path)
            except OSError:  # another file system
                shutil.copy2(source, path)
