"""Creating a workspace: a copy of a tree, in a reusable folder, in which commands can run."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from githarness.git.repository import Repository
from githarness.processes import Finished, clean_environment, run_command
from githarness.workspace import node, python
from githarness.workspace.checkout import SYMLINK, Checkout
from githarness.workspace.files import Redirection, is_plain_file, link, remove, short_hash, walk

_KEPT_SECONDS = 14 * 86_400
_PATH_VARIABLES = (
    *("PYTHONPATH", "MYPYPATH", "NODE_PATH", "GOWORK", "RUBYLIB", "BUNDLE_GEMFILE", "PERL5LIB", "CLASSPATH"),
    *("GITHUB_WORKSPACE", "CI_PROJECT_DIR", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PATH"),
)
_FIXED = {
    "CARGO_TARGET_DIR": "target",  # one shared with the working tree would pass its builds off as fresh
    "CARGO_BUILD_BUILD_DIR": "target",
    "UV_NO_SYNC": "1",
}


@contextmanager
def create_workspace(
    repository: Repository, tree: str, key_variables: Collection[str] = ()
) -> Iterator["Workspace"]:
    """`tree` is the id of a tree or a commit. `key_variables` are withheld besides the usual credentials."""
    with claim_slot(repository.root) as slot:
        checkout = Checkout(repository, tree, root_in(slot, repository), slot / "indexes")
        yield Workspace(repository, checkout, slot, key_variables)


def root_in(slot: Path, repository: Repository) -> Path:
    return slot / "tree" / (repository.root.name or "root")


class Workspace:
    root: Path
    folder: Path  # holds `root` and all else that commands need to write
    scratch: Path  # empty at first, and outside `root`
    _module_store: Path | None = None

    def __init__(
        self, repository: Repository, checkout: Checkout, slot: Path, key_variables: Collection[str]
    ) -> None:
        self.folder, self.scratch, self.root = slot, slot / "scratch", checkout.root
        self._repository, self._checkout = repository, checkout
        self._secrets = [os.environ.get(name, "").strip() for name in key_variables]
        self._inherited = clean_environment(key_variables)
        self._refusals = self.scratch / "refusals"
        self._create()

    def _create(self) -> None:
        remove(self.scratch)
        self.scratch.mkdir()
        self._checkout.create()
        python.borrow_version_files(self._repository, self.root, self._checkout.paths())

        self._borrowed = installed = dict(self._installed(self._repository.root))
        modules = {real: copy for real, copy in installed.items() if real.name == "node_modules"}
        self._own_venvs = [copy for real, copy in installed.items() if real not in modules]
        programs = map(Path, self._inherited.get("PATH", "").split(os.pathsep))
        prefixes = [folder.parent for folder in programs if folder.is_absolute()]
        active = [*prefixes, *map(Path, filter(None, [self._inherited.get("VIRTUAL_ENV")]))]
        self._venvs = {
            venv.resolve(): self.scratch / f"venv-{short_hash(str(venv.resolve()))}"
            for venv in filter(python.is_venv, active)
        } | {real.resolve(): copy for real, copy in installed.items() if real not in modules}
        conda = [prefix.resolve() for prefix in prefixes if os.path.isdir(prefix / "conda-meta")]
        # All working trees count, since they often share one environment.
        working_trees = {self._repository.root, *self._repository.working_trees()}
        origins = sorted(working_trees, key=lambda path: -len(path.parts))
        exempt = [env for env in [*self._venvs, *conda] if not any(o.is_relative_to(env) for o in origins)]
        projects = python.find_projects(self.root, self._checkout.paths())
        self._redirect = Redirection(origins, self.root, [self.folder, *exempt], projects)

        node.borrow_modules(modules, self._redirect, self._module_store)
        for venv, copy in self._venvs.items():
            python.shadow_venv(venv, copy, self._redirect, self._refusals)
        for real, copy in installed.items():
            if not copy.exists():  # a second name for one environment
                link(self._venvs[real.resolve()], copy)
        python.install_import_guard(self.scratch / "guard", self._redirect, self._refusals)
        self._reset_bytecode_and_links()

    @property
    def absent_submodules(self) -> list[str]:
        """The submodules that the user has not checked out. They are empty here too."""
        folders = (
            folder for checkout in self._checkout.with_submodules() for folder in checkout.absent_submodules
        )
        return [folder.relative_to(self.root).as_posix() for folder in folders]

    def environment(self, cwd: str = ".", extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """The variables for a command in `cwd`, which finds the nearest of the project's environments."""
        bytecode = {"PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        env = self._inherited | _FIXED | bytecode | dict(extra or {})
        for name in env.keys() & _PATH_VARIABLES:
            env[name] = os.pathsep.join(map(self.redirect, env[name].split(os.pathsep)))
        start = self.root / cwd
        folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(self.root)]
        venvs = [venv for folder in folders for venv in self._own_venvs if venv.parent == folder]
        active = Path(env.get("VIRTUAL_ENV", ""))
        # The innermost environment comes first. Of two in one folder, the active one does.
        venvs.sort(key=lambda venv: (-len(venv.parts), venv != active))
        if venvs:
            env["VIRTUAL_ENV"] = str(venvs[0])
        first = [Path(env["VIRTUAL_ENV"], python.SCRIPTS)] if env.get("VIRTUAL_ENV") else []
        first += [folder / "node_modules/.bin" for folder in folders]
        first = [folder for folder in first if folder.is_dir() and not self._comes_from_tree(folder)]
        if "PATH" in env and "PATH" not in (extra or {}):  # the change must not replace an installed program
            env["PATH"] = os.pathsep.join(
                sorted(
                    env["PATH"].split(os.pathsep), key=lambda folder: self._comes_from_tree(start / folder)
                )
            )
        _prepend(env, "PATH", first)
        _prepend(env, "PYTHONPATH", [self.scratch / "guard"])
        return env

    def run(
        self,
        arguments: list[str],
        *,
        cwd: Path,
        env: dict[str, str],
        timeout: float,
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        with self._launching(arguments[0], cwd, env) as launch:
            return launch(
                arguments, cwd=cwd, env=env, timeout=timeout, on_line=on_line, secrets=self._secrets
            )

    @contextmanager
    def _launching(self, program: str, cwd: Path, env: dict[str, str]) -> Iterator[Callable[..., Finished]]:
        """Gives `run_command`, or what takes its place, for one command."""
        yield run_command

    def redirect(self, value: str) -> str:
        """An absolute path into the working tree or a virtual environment, as its counterpart here."""
        if os.path.isabs(value) and "\0" not in value:
            path = Path(value)
            for venv in (path, *path.parents[:2]):
                if copy := self._venvs.get(Path(os.path.realpath(venv))):
                    return str(copy / path.relative_to(venv))
        return self._redirect.text(value)

    def restore(self) -> None:
        """Undo what commands did to the tree's own files. What they built stays."""
        self._checkout.restore()
        self._reset_bytecode_and_links()

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that restores the tree's files and removes all that were added from now on."""
        present = set(walk(self.root, lambda folder: folder.name != ".git"))

        def roll_back() -> None:
            for path in walk(self.root, lambda folder: folder.name != ".git"):
                if path not in present:
                    remove(path)
            self.restore()

        return roll_back

    def take_refusal(self) -> str | None:
        """Why a command since the last call was kept from running code that is not the tree's."""
        if not is_plain_file(self._refusals):
            return None
        with self._refusals.open(encoding="utf-8", errors="replace") as log:
            cause = log.readline(1000).strip()
        self._refusals.unlink()
        return cause

    def _comes_from_tree(self, folder: Path) -> bool:
        return folder.is_relative_to(self.root) and not any(
            map(folder.is_relative_to, self._borrowed.values())
        )

    def _reset_bytecode_and_links(self) -> None:
        # Python takes bytecode for fresh when the source has the same size and the same second.
        remove(self.folder / "bytecode" / self.folder.relative_to(self.folder.anchor))
        for path in self._checkout.paths(SYMLINK):
            if path.is_symlink() and path.readlink().is_absolute() and (target := self._redirect(path)):
                path.unlink()
                link(target, path)

    def _installed(self, working_tree: Path) -> Iterator[tuple[Path, Path]]:
        """Each `node_modules` and virtual environment beside the tree's files, and its place here."""
        folders = {self.root}
        for path in self._checkout.paths():
            while (path := path.parent) not in folders:
                folders.add(path)
        for folder in sorted(folders):
            with suppress(OSError):  # not in the working tree
                for real in sorted((working_tree / folder.relative_to(self.root)).iterdir()):
                    copy = folder / real.name
                    is_new = os.path.isdir(real) and not os.path.lexists(copy)
                    if is_new and (real.name == "node_modules" or python.is_venv(real)):
                        yield real, copy


@contextmanager
def claim_slot(working_tree: Path, kind: str = "copies") -> Iterator[Path]:
    """Lock a folder for one run. It is kept for its build caches, and reused only for the same `kind`.

    It is outside the repository, because tools search parent folders for packages and settings.
    """
    home = cache_folder() / f"{kind}-1"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prune(home)
    for number in count():
        slot = home / f"{short_hash(str(working_tree))}-{number}"
        try:
            held = _lock(slot).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            slot.mkdir(exist_ok=True)
            (slot / "origin").write_bytes(os.fsencode(working_tree))
            yield slot
            return


def cache_folder() -> Path:
    return user_cache_path("githarness", appauthor=False).resolve()


def _lock(slot: Path) -> FileLock:
    return FileLock(slot.with_suffix(".lock"))


def _prune(home: Path) -> None:
    for origin in list(home.glob("*/origin")):
        with suppress(OSError):  # in use, or another run is pruning it
            is_old = time.time() - origin.stat().st_mtime > _KEPT_SECONDS
            if is_old or not os.path.exists(origin.read_bytes()):
                with _lock(origin.parent).acquire(blocking=False):
                    remove(origin.parent)


def _prepend(env: dict[str, str], name: str, folders: list[Path]) -> None:
    env[name] = os.pathsep.join(filter(None, [*map(str, folders), env.get(name)]))
