"""Finding what is installed for a project, inside it or not, and choosing a place for each copy."""

import os
import re
import sys
import tomllib
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path, user_config_path, user_data_path

from githarness.workspace import python
from githarness.workspace.checkout import Checkout
from githarness.workspace.files import short_hash


class Environments:
    """Python environments and `node_modules` folders. No tool is run, since it could run the project's code."""

    def __init__(
        self, working_tree: Path, checkout: Checkout, store: Path, env: Mapping[str, str], words: list[str]
    ) -> None:
        """Copies outside the tree go in `store`. `words` are those of the commands that will run."""
        self.copies: dict[Path, Path] = {}  # by the real folder
        self.aliases: dict[Path, Path] = {}  # further names for a copy
        self.defaults: list[tuple[Path, Path]] = []  # a folder of the tree, and an environment to use in it
        self.variables: dict[str, str] = {}  # they lead each tool to the copies
        self.files: dict[Path, str] = {}  # the tools' own records, to be written beside the copies
        self._working_tree, self._root, self._store, self._env = working_tree, checkout.root, store, env
        self._words = {part for word in words for part in (word, *re.split(r"""[\s'"=;&|]+""", word))}

        for manifest in checkout.named("pyproject.toml"):
            self._find_poetry(manifest.parent)
        for manifest in checkout.named("pyproject.toml", "hatch.toml"):
            self._find_hatch(manifest.parent)
        for manifest in checkout.named("Pipfile"):
            self._find_pipenv(manifest)
        self._find_in_tree(checkout)
        for real, folder in zip(modules_above(working_tree), self._root.parents, strict=False):
            self._add(real, folder / real.name)
        for real in filter(_is_environment, self._in_use(checkout)):
            self._add_outside(real)
        for real in _folders_in(env.get("NODE_PATH", "")):
            if not real.is_relative_to(working_tree) and os.access(real, os.W_OK):
                self._add_outside(real)
        if conda := [str(copy.parent) for real, copy in self.copies.items() if python.is_conda(real)]:
            name = "CONDA_ENVS_DIRS" if "CONDA_ENVS_DIRS" in env else "CONDA_ENVS_PATH"
            self.variables[name] = os.pathsep.join(dict.fromkeys(filter(None, [*conda, env.get(name)])))

    @property
    def places(self) -> list[Path]:
        return [*self.copies.values(), *self.aliases]

    def _add(self, real: Path, copy: Path) -> None:
        if not self._working_tree.is_relative_to(real.resolve()):
            first = self.copies.setdefault(real.resolve(), copy)
            if first != copy:
                self.aliases[copy] = first

    def _add_outside(self, real: Path) -> None:
        real = real.resolve()
        if not any(map(real.is_relative_to, self.copies)):
            self._add(real, self._store / short_hash(str(real.parent)) / real.name)

    def _original(self, path: Path) -> Path:
        return self._working_tree / path.relative_to(self._root)

    def _find_in_tree(self, checkout: Checkout) -> None:
        own = []
        for folder in sorted(checkout.folders):
            for entry in _entries(self._original(folder)):
                if entry.is_dir() and (entry.name == "node_modules" or _is_environment(Path(entry))):
                    copy = folder / entry.name
                    if not checkout.holds(copy):
                        self._add(Path(entry), copy)
                        own += [(folder, copy)] if python.is_venv(Path(entry)) else []
        is_active = self._env.get("VIRTUAL_ENV") or _is_environment(Path(self._env.get("CONDA_PREFIX", "/")))
        self.defaults = own if is_active else own + self.defaults

    def _in_use(self, checkout: Checkout) -> Iterator[Path]:
        """What may be an environment that is active, on PATH, or named by a command or the project."""
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
            yield from _folders_in(self._env.get(name, ""))
        named = [Path(word) for word in sorted(self._words) if os.path.isabs(word) and os.path.exists(word)]
        for path in [*_folders_in(self._env.get("PATH", "")), *named]:
            for prefix in (path, *path.parents[:2]):
                # The environment that githarness runs from is a tool's, unless the project is in it too.
                is_tools = prefix.resolve() == Path(sys.prefix).resolve()
                if not is_tools or python.has_install_from(prefix, self._working_tree):
                    yield prefix
        names = set(self._words)
        for file in map(self._original, checkout.named("environment.yml", "environment.yaml")):
            names.update(re.findall(r"""(?m)^name: *['"]?([\w.-]+)""", _text(file)))
        listed = _text(Path.home() / ".conda/environments.txt").splitlines()
        yield from (prefix for prefix in map(Path, listed) if prefix.name in names)

    def _find_poetry(self, project: Path) -> None:
        original, own = self._original(project), self._store / "poetry"
        folder = self._env.get("POETRY_CONFIG_DIR") or user_config_path("pypoetry", False, roaming=True)
        files = [original / "poetry.toml", Path(folder, "config.toml")]
        cache = self._env.get("POETRY_CACHE_DIR") or _setting(files, "cache-dir")
        pattern = self._env.get("POETRY_VIRTUALENVS_PATH") or _setting(files, "virtualenvs", "path")
        store = original / os.path.expanduser(
            (pattern or "{cache-dir}/virtualenvs")
            .replace("{cache-dir}", cache or str(user_cache_path("pypoetry", False)))
            .replace("{project-dir}", str(original))
        )
        old, new = (_path_id(os.path.normcase(path)) for path in (original, project))
        self._add_managed(project, store.glob(f"*-{old}-py*"), own, old, new)
        choices = own / "envs.toml"  # what `poetry env use` chose
        self.files[choices] = (self.files.get(choices) or _text(store / choices.name)).replace(old, new)
        self.variables["POETRY_VIRTUALENVS_PATH"] = str(own)

    def _find_pipenv(self, pipfile: Path) -> None:
        data = self._env.get("XDG_DATA_HOME", "~/.local/share")
        default = "~/.virtualenvs" if os.name == "nt" else f"{data}/virtualenvs"
        store = Path(os.path.expandvars(self._env.get("WORKON_HOME") or default)).expanduser()
        old, new, own = _path_id(str(self._original(pipfile))), _path_id(str(pipfile)), self._store / "pipenv"
        custom = self._env.get("PIPENV_CUSTOM_VENV_NAME")
        found = [store / custom] if custom else store.glob(f"*-{old}*")
        self._add_managed(pipfile.parent, found, own, old, new)
        self.variables["WORKON_HOME"] = str(own)

    def _add_managed(self, project: Path, found: Iterable[Path], own: Path, old: str, new: str) -> None:
        copies = {real: own / real.name.replace(old, new) for real in found if python.is_venv(real)}
        for real, copy in copies.items():
            self._add(real, copy)
            if len(copies) == 1:  # among several, only the tool knows which is meant
                self.defaults.append((project, copy))

    def _find_hatch(self, project: Path) -> None:
        own = self._store / "hatch"
        config = Path(self._env.get("HATCH_CONFIG") or user_config_path("hatch", False) / "config.toml")
        chosen = self._env.get("HATCH_DATA_DIR") or _setting([config], "dirs", "data")
        data = Path(chosen or user_data_path("hatch", False)).expanduser()
        moved = _setting([config], "dirs", "env", "virtual")
        store = self._original(project) / Path(moved or data / "env/virtual").expanduser()
        old, new = (
            _path_id(str(path).casefold() if sys.platform in ("win32", "darwin") else str(path))
            for path in (self._original(project), project)
        )
        for real in filter(python.is_venv, store.glob(f"*/{old}/*")):
            self._add(real, own / "env/virtual" / str(real.relative_to(store)).replace(old, new))
        for real in filter(python.is_venv, data.glob("env/.internal/*")):  # those of `hatch test` and `fmt`
            self._add(real, own / real.relative_to(data))
        for pattern in (f"{old}/*/*.json", ".internal/*.json"):  # they say that nothing needs installing
            for record in data.glob(f"env/.metadata/{pattern}"):
                self.files[own / str(record.relative_to(data)).replace(old, new)] = _text(record)
        self.variables["HATCH_DATA_DIR"] = str(own)
        if moved:
            self.files[own / config.name] = re.sub(r"(?m)^virtual *=.*", "", _text(config))
            self.variables["HATCH_CONFIG"] = str(own / config.name)


def modules_above(working_tree: Path) -> list[Path]:
    """The `node_modules` of parent folders, which Node searches too. The nearest comes first."""
    return [
        folder / "node_modules" for folder in working_tree.parents if os.path.isdir(folder / "node_modules")
    ]


def _is_environment(folder: Path) -> bool:
    """Conda's base is left out: like the system's Python, it is the machine's and not one project's."""
    is_conda = python.is_conda(folder) and not os.path.isdir(folder / "condabin")
    return python.is_venv(folder) or (is_conda and bool(python.package_folders(folder)))


def _path_id(path: str) -> str:
    """What Poetry, Pipenv and Hatch put in an environment's name to tie it to one folder."""
    return urlsafe_b64encode(sha256(os.fsencode(path)).digest()).decode()[:8]


def _folders_in(variable: str) -> list[Path]:
    return [Path(path) for path in variable.split(os.pathsep) if os.path.isabs(path) and os.path.isdir(path)]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text("utf-8", "replace") if file.is_file() else ""
    return ""


def _setting(files: list[Path], *keys: str) -> str | None:
    """The value in the first of these TOML files that has it."""
    for file in files:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            value = tomllib.loads(_text(file))
            for key in keys:
                value = value[key]
            return str(value)
    return None
