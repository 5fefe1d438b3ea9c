"""Which of the user's programs and dependency caches a confined command may read, and how it finds them."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from githarness.workspace.files import link

INHERITED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|CI|VIRTUAL_ENV|CONDA_PREFIX|PYENV_VERSION|RUSTUP_TOOLCHAIN"
    r"|JAVA_HOME|GOROOT|CGO_ENABLED|DEVELOPER_DIR|SDKROOT|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT"
)
_PROGRAMS = (
    *("python", "python3", "uv", "pytest", "ruff", "node", "npm", "npx", "pnpm", "yarn", "bun", "deno"),
    *("go", "gofmt", "cargo", "rustc", "java", "mvn", "gradle", "ruby", "git", "make", "cmake", "rg"),
)
# One of these shows that the folder above a `bin` is one program's installation.
_INSTALLATIONS = (
    *("pyvenv.cfg", "conda-meta", "lib/python*/os.py", "include/node", "pkg/tool", "lib/modules"),
    *("lib/rustlib", "lib/ruby", "boot/plexus*", "lib/gradle*", "package.json"),
)
# A variable, its default below the home folder, and the parts that hold no credentials.
_MANAGERS = (
    ("PYENV_ROOT", ".pyenv", "bin libexec plugins pyenv.d shims version versions"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "."),
    ("NVM_DIR", ".nvm", "versions"),
    ("RUSTUP_HOME", ".rustup", "toolchains settings.toml update-hashes downloads tmp"),
    ("COREPACK_HOME", ".cache/node/corepack", "."),
)
_CREDENTIALS = ("pip.conf", ".condarc", "condarc", "etc/npmrc", "conf/settings.xml", "conda-meta/state")


class Toolchains:
    def __init__(self, env: dict[str, str], environments: Iterable[Path], own_home: Path) -> None:
        """`environments` are Python's. `own_home` is the command's home folder, which this fills."""
        self.programs: list[Path] = []
        self.caches: list[Path] = []
        self.program_variables: dict[str, str] = {}
        self.cache_variables: dict[str, str] = {}
        for variable, default, parts in _MANAGERS:
            if (folder := _home_of(variable, default)).is_dir():
                self.program_variables[variable] = str(folder)
                self.programs += [folder / part for part in parts.split()]
        self._find_programs(env, list(environments))
        self._borrow_caches(own_home)

    @property
    def credentials(self) -> list[Path]:
        folders = [*self.programs, Path("/usr"), Path("/usr/local"), Path("/usr/share/maven")]
        folders += [each for folder in folders if folder.name == "versions" for each in _versions(folder)]
        return [folder / name for folder in folders for name in _CREDENTIALS if os.path.isfile(folder / name)]

    def _find_programs(self, env: dict[str, str], environments: list[Path]) -> None:
        folders = [Path(each) for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each)]
        self.programs += [each for each in folders if not each.is_relative_to(Path.home())]
        self.programs += [
            *environments,
            *(Path(env[name]) for name in ("JAVA_HOME", "GOROOT") if env.get(name)),
        ]
        found = [shutil.which(name, path=os.pathsep.join(map(str, folders))) for name in _PROGRAMS]
        for program in [*map(Path, filter(None, found)), *(each / "bin/python" for each in environments)]:
            self.programs.append(program)
            for prefix in {program.parent.parent, Path(os.path.realpath(program)).parent.parent}:
                if any(any(prefix.glob(pattern)) for pattern in _INSTALLATIONS):
                    self.programs.append(prefix)

    def _borrow_caches(self, own_home: Path) -> None:
        cargo, own_cargo = _home_of("CARGO_HOME", ".cargo"), own_home / ".cargo"
        own_cargo.mkdir()
        self.programs.append(cargo / "bin")
        for cache in (cargo / "registry", cargo / "git"):
            if cache.is_dir():
                self.caches.append(cache)
                link(cache, own_cargo / cache.name)
        (own_cargo / "config.toml").write_text("".join(_cargo_sources(cargo)), encoding="utf-8")
        self.cache_variables["CARGO_HOME"] = str(own_cargo)

        go_path = os.environ.get("GOPATH", "").split(os.pathsep)[0] or Path.home() / "go"
        if (modules := Path(os.environ.get("GOMODCACHE") or Path(go_path, "pkg/mod"))).is_dir():
            self.caches += [each for each in modules.iterdir() if each.name != "cache"]
            self.caches.append(modules / "cache/download")  # `cache/vcs` has the addresses of remotes
            self.cache_variables["GOMODCACHE"] = str(modules)

        if (maven := Path.home() / ".m2/repository").is_dir():
            self.caches.append(maven)
            (own_home / ".m2").mkdir()
            link(maven, own_home / ".m2/repository")
            # Without settings.xml, Maven would disown whatever came from a mirror named there.
            untracked = "-Daether.enhancedLocalRepository.trackingFilename=untracked"
            self.cache_variables["MAVEN_OPTS"] = f"-Duser.home={own_home} {untracked}"


def _home_of(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def _versions(folder: Path) -> list[Path]:
    return [*folder.glob("*"), *folder.glob("node/*"), *folder.glob("*/envs/*")]


def _cargo_sources(cargo_home: Path) -> Iterator[str]:
    """Mirrors name the registry's folders, so cargo needs them. The rest of the file may hold tokens."""
    with suppress(OSError, ValueError, AttributeError):
        config = tomllib.loads((cargo_home / "config.toml").read_text("utf-8-sig"))
        for table in ("source", "registries"):
            for name, fields in config.get(table, {}).items():
                for key in fields.keys() & {"replace-with", "registry", "index"}:
                    if "@" not in fields[key]:
                        yield f"{table}.{json.dumps(name)}.{key} = {json.dumps(fields[key])}\n"
