"""From the module that an import names to its path in a tree. None for other projects' modules."""

import re
import sys
from collections.abc import Iterable, Iterator
from posixpath import basename, dirname, join, normpath, splitext

from githarness.context.imports import SELF
from githarness.context.sources import Snapshot
from githarness.context.syntax import extensions_of, family_of


def locate(tree: Snapshot, origin: str, module: str) -> str | None:
    """A file, or a folder for a Go or Java package."""
    if module == SELF:
        return origin
    finders = {"python": _python, "javascript": _javascript, "go": _go, "rust": _rust, "java": _java, "c": _c}
    return finders[family_of(origin)](tree, origin, module)


def submodule(tree: Snapshot, path: str, name: str) -> str | None:
    if basename(path) == "__init__.py":
        return _python_file(tree, join(dirname(path), name))
    if path.endswith(".rs"):
        stem = join(_rust_folder(path), name)
        return _first(tree, (f"{stem}.rs", f"{stem}/mod.rs"))
    return None


def folders_above(path: str) -> Iterator[str]:
    while path:
        path = dirname(path)
        yield path


def java_twins(folder: str) -> list[str]:
    """A package is spread over the main and the test sources."""
    return list(dict.fromkeys((folder, folder.replace("src/test/", "src/main/"))))


def _first(tree: Snapshot, paths: Iterable[str]) -> str | None:
    return next(filter(tree.has, paths), None)


def _changed_paths(tree: Snapshot) -> Iterator[str]:
    return (path for file in tree.change.files[:200] for path in file.paths)


def _python_file(tree: Snapshot, stem: str) -> str | None:
    return _first(tree, (join(stem, "__init__.py"), f"{stem}.py"))


def _python(tree: Snapshot, origin: str, module: str) -> str | None:
    name = module.lstrip(".")
    stem, above = name.replace(".", "/"), list(folders_above(origin))
    if dots := len(module) - len(name):
        return _python_file(tree, join(above[dots - 1], stem)) if dots <= len(above) else None
    if name.partition(".")[0] in sys.stdlib_module_names:
        return None
    roots = [join(folder, inner).rstrip("/") for folder in above for inner in ("", "src", "lib")]
    # In a repository of several projects, a package may be installed from anywhere.
    top = f"/{name.partition('.')[0]}/"
    roots += [path.partition(top)[0] for path in _changed_paths(tree) if top in path]
    outside_packages = (root for root in roots if not tree.has(join(root, "__init__.py")))
    return next(filter(None, (_python_file(tree, join(root, stem)) for root in outside_packages)), None)


def _javascript(tree: Snapshot, origin: str, module: str) -> str | None:
    if module.startswith(("@/", "~/")):
        stems = [join(folder, "src", module[2:]) for folder in folders_above(origin)]
    elif module.startswith("."):
        stems = [normpath(join(dirname(origin), module))]
    else:
        return None
    endings = [*extensions_of("javascript"), ".d.ts"]
    for stem in stems:
        bare = splitext(stem)[0] if family_of(stem) else stem
        choices = [stem] * bool(family_of(stem)) + [bare + each for each in endings]
        if found := _first(tree, choices + [normpath(f"{stem}/index{each}") for each in endings]):
            return found
    return None


def _go(tree: Snapshot, origin: str, module: str) -> str | None:
    for manifest in tree.sources(join(folder, "go.mod") for folder in folders_above(origin))[:1]:
        named = re.search(r"(?m)^module\s+(\S+)", manifest.version.text)
        if named and f"{module}/".startswith(f"{named[1]}/"):
            folder = join(dirname(manifest.path), module[len(named[1]) + 1 :]).rstrip("/")
            return folder if tree.paths_in(folder) else None
    return None


def _rust_folder(path: str) -> str:
    return dirname(path) if basename(path) in ("mod.rs", "lib.rs", "main.rs") else path.removesuffix(".rs")


def _rust(tree: Snapshot, origin: str, module: str) -> str | None:
    """Only the first segment of a path: the others may be re-exports."""
    if module == "self":
        return origin
    if module == "super":
        folder = dirname(_rust_folder(origin))
        return _first(
            tree, (f"{folder}.rs", *(join(folder, name) for name in ("mod.rs", "lib.rs", "main.rs")))
        )
    above = list(folders_above(origin))
    if module == "crate":
        return _first(tree, (join(folder, name) for folder in above for name in ("lib.rs", "main.rs")))
    spellings = (module, module.replace("_", "-"))
    folders = [*above[-2:], *(join(parent, name) for parent in ("", "crates") for name in spellings)]
    for manifest in tree.sources(join(folder, "Cargo.toml") for folder in folders):
        named = re.search(r'(?m)^name\s*=\s*"(.+)"', manifest.version.text)
        if named and named[1] in spellings:
            return _first(tree, [join(dirname(manifest.path), "src/lib.rs")])
    return None


def _java(tree: Snapshot, origin: str, module: str) -> str | None:
    stem = module.replace(".", "/")
    roots = [twin.rstrip("/") for folder in folders_above(origin) for twin in java_twins(f"{folder}/")]
    roots += [path.partition(f"/{stem}")[0] for path in _changed_paths(tree) if f"/{stem}" in path]
    return _first(tree, (join(root, stem) + ending for ending in (".java", "") for root in roots))


def _c(tree: Snapshot, origin: str, module: str) -> str | None:
    nearby = (
        normpath(join(folder, inner, module))
        for folder in folders_above(origin)
        for inner in ("", "include", "src")
    )
    return _first(tree, nearby) or _first(
        tree, (path for path in _changed_paths(tree) if path.endswith(f"/{module}"))
    )
