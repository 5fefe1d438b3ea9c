"""Laying a tree out so that commands can run in it."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from githarness.git.repository import Repository
from githarness.processes import clean_environment
from githarness.workspace import node, python
from githarness.workspace.checkout import Checkout
from githarness.workspace.files import link, remove
from githarness.workspace.redirection import Redirection
from githarness.workspace.slots import claim_slot, short_hash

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
def lay_out(repository: Repository, tree: str, key_variables: Collection[str] = ()) -> Iterator["Workspace"]:
    """`tree` is the id of a tree or a commit. `key_variables` are withheld besides the usual credentials."""
    with claim_slot(repository.root) as slot:
        yield Workspace(repository, tree, slot, key_variables)


class Workspace:
    root: Path
    folder: Path  # holds `root` and all else that commands need to write
    scratch: Path  # empty at first, and outside `root`
    borrowed: list[Path]  # outside `folder`, and only read: packages, git objects, programs
    secrets: list[str]  # for `run_command` to mask

    def __init__(self, repository: Repository, tree: str, slot: Path, key_variables: Collection[str]) -> None:
        self.folder, self.scratch = slot, slot / "scratch"
        self.root = slot / "tree" / (repository.root.name or "root")
        self.secrets = [os.environ.get(name, "").strip() for name in key_variables]
        self._inherited = clean_environment(key_variables)
        self._refusals = self.scratch / "refusals"
        remove(self.scratch)
        self.scratch.mkdir()
        self._checkout = Checkout(repository, tree, self.root, slot / "indexes")
        self._checkout.create()

        installed = dict(self._installed(repository.root))
        modules = {real: copy for real, copy in installed.items() if real.name == "node_modules"}
        self._own_venvs = [copy for real, copy in installed.items() if real not in modules]
        programs = [Path(each) for each in self._inherited.get("PATH", "").split(os.pathsep) if each]
        prefixes = [each.parent for each in programs if each.is_absolute()]
        active = [*prefixes, *map(Path, filter(None, [self._inherited.get("VIRTUAL_ENV")]))]
        self._venvs = {
            each.resolve(): self.scratch / f"venv-{short_hash(str(each.resolve()))}"
            for each in filter(python.is_venv, active)
        } | {real.resolve(): copy for real, copy in installed.items() if real not in modules}
        conda = [each.resolve() for each in prefixes if os.path.isdir(each / "conda-meta")]
        origins = _working_trees(repository)
        exempt = [each for each in [*self._venvs, *conda] if not any(o.is_relative_to(each) for o in origins)]
        self._redirect = Redirection(origins, self.root, [slot, *exempt])

        node.borrow_modules(modules, self._redirect)
        for venv, copy in self._venvs.items():
            python.stand_in(venv, copy, self._redirect, self._refusals)
        for real, copy in installed.items():
            if not copy.exists():  # a second name for one environment
                link(self._venvs[real.resolve()], copy)
        python.install_import_guard(self.scratch / "guard", self._redirect, self._refusals)
        self._settle()

        objects = [each.objects for each in self._checkout.with_submodules()]
        interpreters = [(venv / python.SCRIPTS / "python").resolve().parent.parent for venv in self._venvs]
        tools = [each for each in programs if each.is_absolute() and not self._redirect(each)]
        outside = [*self._venvs, *modules, *objects, repository.common_dir / "objects", *interpreters, *tools]
        self.borrowed = list(dict.fromkeys(filter(os.path.exists, outside)))

    @property
    def absent_submodules(self) -> list[str]:
        """Those that the user has not checked out. They are empty here too."""
        folders = (folder for each in self._checkout.with_submodules() for folder in each.absent_submodules)
        return [folder.relative_to(self.root).as_posix() for folder in folders]

    def environment(self, cwd: str = ".", extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """The variables for a command in `cwd`, which finds the nearest of the project's environments."""
        bytecode = {"PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        env = self._inherited | _FIXED | bytecode | dict(extra or {})
        for name in env.keys() & _PATH_VARIABLES:
            env[name] = os.pathsep.join(map(self.redirect, env[name].split(os.pathsep)))
        start = self.root / cwd
        folders = [each for each in (start, *start.parents) if each.is_relative_to(self.root)]
        venvs = [venv for folder in folders for venv in self._own_venvs if venv.parent == folder]
        active = Path(env.get("VIRTUAL_ENV", ""))
        # Of two environments side by side, the user has said which they mean.
        venvs.sort(key=lambda venv: (-len(venv.parts), venv != active))
        if venvs:
            env["VIRTUAL_ENV"] = str(venvs[0])
        first = [Path(env["VIRTUAL_ENV"], python.SCRIPTS)] if env.get("VIRTUAL_ENV") else []
        first += [folder / "node_modules/.bin" for folder in folders]
        _prepend(env, "PATH", [each for each in first if each.is_dir()])
        _prepend(env, "PYTHONPATH", [self.scratch / "guard"])
        return env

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
        self._settle()

    def take_refusal(self) -> str | None:
        """Why a command since the last call was kept from running code that is not the tree's."""
        if not self._refusals.exists():
            return None
        with self._refusals.open(encoding="utf-8", errors="replace") as log:
            cause = log.readline(1000).strip()
        self._refusals.unlink()
        return cause

    def _settle(self) -> None:
        # Python takes bytecode for fresh when the source has the same size and the same second.
        remove(self.folder / "bytecode" / self.folder.relative_to(self.folder.anchor))
        for path in self._checkout.paths(mode="120"):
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
                for entry in sorted(
                    os.scandir(working_tree / folder.relative_to(self.root)), key=lambda e: e.name
                ):
                    real, copy = Path(entry.path), folder / entry.name
                    is_new = entry.is_dir() and not os.path.lexists(copy)
                    if is_new and (entry.name == "node_modules" or python.is_venv(real)):
                        yield real, copy


def _working_trees(repository: Repository) -> list[Path]:
    """All of them, since an environment is often shared between a repository's working trees."""
    lines = repository.text("worktree", "list", "--porcelain").split("\n")
    listed = {
        Path(line.removeprefix("worktree ")).resolve() for line in lines if line.startswith("worktree ")
    }
    return sorted({repository.root, *listed}, key=lambda path: -len(path.parts))


def _prepend(env: dict[str, str], name: str, folders: list[Path]) -> None:
    env[name] = os.pathsep.join(filter(None, [*map(str, folders), env.get(name)]))
