"""A workspace for commands that a model wrote, and which of the user's programs and caches they may read."""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from githarness.git.repository import Repository
from githarness.processes import CannotStart, Finished, find_program, run_command
from githarness.workspace import python
from githarness.workspace.create import Workspace, cache_folder, claim_slot, root_in
from githarness.workspace.files import (
    is_direct,
    is_folder,
    is_plain_file,
    link,
    make_folder,
    remove,
    sanitize,
    short_hash,
)
from githarness.workspace.sandbox import FileAccess, Sandbox
from githarness.workspace.untrusted_checkout import Changes, SubmoduleEdits, UntrustedCheckout

_INHERITED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|CI|VIRTUAL_ENV|CONDA_PREFIX|PYENV_VERSION|RUSTUP_TOOLCHAIN"
    r"|JAVA_HOME|GOROOT|CGO_ENABLED|DEVELOPER_DIR|SDKROOT|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT"
)
_PROGRAMS = (
    *("python", "python3", "uv", "pytest", "ruff", "node", "npm", "npx", "pnpm", "yarn", "bun", "deno"),
    *("go", "gofmt", "cargo", "rustc", "java", "mvn", "gradle", "ruby", "git", "make", "cmake", "rg"),
    *("poetry", "pipenv", "hatch", "pdm"),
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
_OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "MAVEN_ARGS": "--offline",
    "PIP_NO_INDEX": "1",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
}


@contextmanager
def create_sandboxed_workspace(
    repository: Repository,
    tree: str,
    sandbox: Sandbox | None,
    key_variables: Collection[str] = (),
    words: Iterable[str] = (),
    *,
    judges: bool = False,
    submodule_edits: SubmoduleEdits | None = None,
) -> Iterator["SandboxedWorkspace"]:
    """One that `judges` starts with no build output but what `keep_build_of` made."""
    # What a sandboxed command has left must never run outside the sandbox.
    kind = "approved" if not sandbox else "judging" if judges else "sandboxed"
    with claim_slot(repository.root, kind) as slot:
        checkout = UntrustedCheckout(repository, tree, root_in(slot, repository), slot, submodule_edits or {})
        yield SandboxedWorkspace(repository, checkout, slot, sandbox, key_variables, words, judges)


class SandboxedWorkspace(Workspace):
    _checkout: UntrustedCheckout

    def __init__(
        self,
        repository: Repository,
        checkout: UntrustedCheckout,
        slot: Path,
        sandbox: Sandbox | None,
        key_variables: Collection[str],
        words: Iterable[str],
        judges: bool,
    ) -> None:
        self._trusted_builds = slot / "builds" if judges and sandbox else None
        self._redirects_files = judges  # a command's edits are collected, and must not name the copy
        self._sandbox, self._cache = sandbox, slot / "cache"
        self._copies_linked_packages = not sandbox  # in a sandbox, `read_paths` decides who may read them
        super().__init__(repository, checkout, slot, key_variables, words)

    def _variables(self) -> Mapping[str, str]:
        return os.environ

    def _create(self) -> None:
        self._inherited = {
            name: value for name, value in self._inherited.items() if _INHERITED.fullmatch(name)
        }
        super()._create()
        self._checkout.note_links()
        for folder, kept in self._builds():
            if kept.is_dir():
                self._mirror(kept, folder).update()
            else:
                remove(folder)
        make_folder(self._cache)
        for name in ("home", "tmp"):
            (self.scratch / name).mkdir()
        pairs = self._installed.copies.items()
        copied = [path for pair in pairs if python.package_folders(pair[0]) for path in pair]
        environments = [*copied, *filter(python.is_venv, self._tool_prefixes)]
        self._tools = Toolchains(self._inherited, environments, self.scratch / "home")

    def keep_build_of(self, command: list[str], cwd: str, extra: Mapping[str, str], timeout: float) -> None:
        """Build this tree, which must be trusted, unless that was done for the same dependencies."""
        manifests = self._checkout.named("Cargo.toml", "Cargo.lock", "go.mod", "go.sum")
        contents = [path.read_bytes() for path in manifests if is_plain_file(path)]
        done = self.folder / f"built-{short_hash(str([command, cwd, contents]))}"
        if done.exists():
            return
        with suppress(CannotStart):  # the gate will say what is missing
            ran = self.run(command, cwd=self.root / cwd, env=self.environment(cwd, extra), timeout=timeout)
            for folder, kept in self._builds():
                if is_folder(folder):
                    self._mirror(folder, kept).update()
            if ran.exit_code is not None:
                done.touch()

    def _builds(self) -> list[tuple[Path, Path]]:
        """Each folder of build output, and where its trusted content is kept."""
        if not self._trusted_builds:
            return []
        targets = (manifest.with_name("target") for manifest in self._checkout.named("Cargo.toml"))
        folders = [self._cache, *(target for target in targets if not self._checkout.holds(target))]
        return [(folder, self._trusted_builds / short_hash(str(folder))) for folder in folders]

    def restore(self) -> None:
        self._create()

    def checkpoint(self) -> Callable[[], None]:
        return self._create

    def changes(self) -> tuple[Changes, bool]:
        return self._checkout.changes(set(self._installed.places))

    def environment(self, cwd: str = ".", extra: Mapping[str, str] | None = None) -> dict[str, str]:
        sandbox, home = self._sandbox, str(self.scratch / "home")
        temporary = "/tmp" if sandbox and sandbox.name != "seatbelt" else str(self.scratch / "tmp")
        own = {"HOME": home, "USERPROFILE": home, "TERM": "dumb", "GOCACHE": str(self._cache / "go")}
        own |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary) | self._tools.cache_variables
        # No bytecode is kept, so that a later run cannot load it in place of the tree's code.
        own |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPYCACHEPREFIX": "",
            "npm_config_update_notifier": "false",
        }
        own |= _OFFLINE if sandbox and not sandbox.settings.network else {}
        if not (sandbox and sandbox.is_container):
            return super().environment(cwd, own | self._tools.program_variables | dict(extra or {}))
        env = super().environment(cwd, own | dict(extra or {}))
        folders = [path for path in env["PATH"].split(os.pathsep) if path.endswith("node_modules/.bin")]
        env = {name: value for name, value in env.items() if not _INHERITED.fullmatch(name)}
        return env | {"PATH": ":".join(folders)} | dict(extra or {})

    @contextmanager
    def _launching(self, program: str, cwd: Path, env: dict[str, str]) -> Iterator[Callable[..., Finished]]:
        if self._sandbox:
            access = self._file_access(self._sandbox)
            if not self._sandbox.is_container:
                _require_program(program, cwd, env, self._sandbox.widen(access))
            yield partial(self._sandbox.run, access=access)
        else:
            yield run_command
        sanitize(self.root, set(self._installed.places))
        sanitize(self.scratch)

    def _file_access(self, sandbox: Sandbox) -> FileAccess:
        trees = self._redirect.origins
        private = [
            path.resolve() for path in (Path.home(), cache_folder(), self._repository.common_dir, *trees)
        ]
        tools = [*self._tools.caches, *([] if sandbox.is_container else self._tools.programs)]
        # In the working tree, only installed dependencies may be read.
        tools = [path for path in tools if not self._redirect(path) and not path.is_relative_to(self.folder)]
        readable = [
            path
            for path in [*tools, *self._installed.copies]
            if not any(folder.is_relative_to(os.path.realpath(path)) for folder in private)
        ]
        return FileAccess(
            writable=[
                self.root,
                self.scratch,
                self._cache,
                self._store,
                *filter(is_direct, self._installed.copies.values()),
            ],
            readable=[*readable, self._checkout.pack_folder],
            hidden=[*private, *self._tools.credentials],
        )


def _require_program(name: str, cwd: Path, env: dict[str, str], access: FileAccess) -> None:
    """Raise if the sandbox hides the program, which would otherwise look like a failed command."""
    outside, folders = find_program(name, cwd, env), env.get("PATH", os.defpath).split(os.pathsep)
    others = [] if os.path.dirname(name) else [cwd / folder / name for folder in folders]
    if not any(os.path.isfile(path) and access.can_read(path) for path in [Path(outside), *others]):
        raise CannotStart(f"`{name}` is outside the sandbox. Add its folder to `sandbox.read_paths`.")


class Toolchains:
    """The folders of the user's compilers, runners and dependency caches, and the variables that name them."""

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
        folders += [
            version for folder in folders if folder.name == "versions" for version in _versions(folder)
        ]
        return [folder / name for folder in folders for name in _CREDENTIALS if os.path.isfile(folder / name)]

    def _find_programs(self, env: dict[str, str], environments: list[Path]) -> None:
        folders = [Path(path) for path in env.get("PATH", "").split(os.pathsep) if os.path.isabs(path)]
        self.programs += [path for path in folders if not path.is_relative_to(Path.home())]
        self.programs += [
            *environments,
            *(Path(env[name]) for name in ("JAVA_HOME", "GOROOT") if env.get(name)),
        ]
        found = [shutil.which(name, path=os.pathsep.join(map(str, folders))) for name in _PROGRAMS]
        for program in [*map(Path, filter(None, found)), *(path / "bin/python" for path in environments)]:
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
            self.caches += [path for path in modules.iterdir() if path.name != "cache"]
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
