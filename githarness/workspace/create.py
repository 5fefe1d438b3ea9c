"""Creating a workspace: a copy of a tree, in a reusable folder, in which commands can run."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from githarness.file_kinds import is_prose
from githarness.git.repository import Repository
from githarness.processes import Finished, clean_environment, run_command
from githarness.temporary import TemporaryFolder
from githarness.workspace import node, python
from githarness.workspace.checkout import Checkout
from githarness.workspace.environments import Environments, modules_above
from githarness.workspace.files import clear, is_direct, is_plain_file, link, remove, short_hash, walk
from githarness.workspace.mirror import Mirror
from githarness.workspace.redirection import Redirection, replace_linked_commands

_KEPT_SECONDS = 14 * 86_400
# These name toolchains and download caches, which CI often keeps in the working tree. They hold no project code.
_NOT_REDIRECTED = re.compile(
    r"HOME|USERPROFILE|TMPDIR|TE?MP|XDG_\w+|(JAVA|CARGO|RUSTUP|GEM|GRADLE_USER|ANDROID)_HOME|GO(ROOT|PATH)"
    r"|GO(MOD)?CACHE|(PIP|UV|POETRY)_CACHE_DIR|npm_config_cache|\w*(SSL_CERT|CA_BUNDLE|CA_CERTS)\w*"
)
_CACHE = re.compile(r"\..*cache|__pycache__|\.coverage|coverage|\.hypothesis|target")
_FIXED = {
    "CARGO_TARGET_DIR": "target",  # one shared with the working tree would pass its builds off as fresh
    "CARGO_BUILD_BUILD_DIR": "target",
    "UV_NO_SYNC": "1",
}


@contextmanager
def create_workspace(
    repository: Repository,
    tree: str,
    key_variables: Collection[str] = (),
    words: Iterable[str] = (),
    left_out: Collection[str] = (),
) -> Iterator["Workspace"]:
    """`tree` is the id of a tree or a commit. `key_variables` are withheld besides the usual credentials.

    `words` are those of the commands that will run. An environment that they name is copied too.
    `left_out` are paths of the tree that are not to be written.
    """
    with claim_slot(repository.root) as slot:
        checkout = Checkout(repository, tree, root_in(slot, repository), slot / "indexes", left_out)
        yield Workspace(repository, checkout, slot, key_variables, words)


def root_in(slot: Path, repository: Repository) -> Path:
    """It lies deep enough for each `node_modules` above the working tree to have a folder above it too."""
    levels = ["up" for _ in modules_above(repository.root)[1:]]
    return slot.joinpath("tree", *levels, repository.root.name or "root")


class Workspace:
    root: Path
    folder: Path  # holds `root` and all else that commands need to write
    scratch: Path  # empty at first, and outside `root`
    _copies_linked_packages = True
    _redirects_files = True

    def __init__(
        self,
        repository: Repository,
        checkout: Checkout,
        slot: Path,
        key_variables: Collection[str],
        words: Iterable[str],
    ) -> None:
        self.folder, self.scratch, self.root = slot, slot / "scratch", checkout.root
        self._repository, self._checkout = repository, checkout
        self.secrets = [os.environ.get(name, "").strip() for name in key_variables]
        self._inherited = _without_hook_environment(clean_environment(key_variables))
        self._words, self._store = list(words), slot / "installed"
        self._refusals = self.scratch / "refusals"
        self._create()

    def _create(self) -> None:
        remove(self.scratch)
        self.scratch.mkdir()
        repository, checkout = self._repository, self._checkout
        self._installed = found = Environments(
            repository.root, checkout, self._store, self._variables(), self._words
        )
        clear(self.folder / "tree", {self.root, *found.copies.values()})
        clear(self._store, set(found.copies.values()))
        checkout.create(set(found.copies.values()))
        python.borrow_version_files(
            repository, self.root, (path.parent for path in checkout.named("__init__.py"))
        )

        # All working trees count, since they often share one environment.
        origins = sorted({repository.root, *repository.working_trees()}, key=lambda path: -len(path.parts))
        programs = [Path(folder) for folder in self._inherited.get("PATH", "").split(os.pathsep)]
        prefixes = (folder.parent.resolve() for folder in programs if folder.is_absolute())
        self._tool_prefixes = [
            prefix
            for prefix in prefixes
            if (python.is_venv(prefix) or python.is_conda(prefix))
            and not any(origin.is_relative_to(prefix) for origin in origins)
        ]
        self._redirect = Redirection(
            origins, self.root, [self.folder, *self._tool_prefixes], dict(found.copies)
        )
        self._copy_installed()
        self._stand_ins = {
            str(folder): stand_ins
            for number, folder in enumerate(dict.fromkeys(programs))
            if replace_linked_commands(
                folder, stand_ins := self.scratch / f"commands-{number}", self._redirect, self._refusals
            )
        }
        self._reset_bytecode_and_links()
        found_in = checkout.files_with(self._redirect.spellings) if self._redirects_files else []
        self.redirected_files = [file for file in found_in if not is_prose(file.name)]
        self._redirect_files()

    def _redirect_files(self) -> None:
        """Keep the tree's scripts and settings from reaching the user's files by a path that they spell out."""
        self.redirected_files = list(filter(self._redirect.rewrite_spelled_out, self.redirected_files))
        self._checkout.hide_edits(self.redirected_files)

    def _variables(self) -> Mapping[str, str]:
        """The user's variables that say where environments are."""
        return self._inherited

    def _copy_installed(self) -> None:
        copies, folders = self._redirect.installed, {}
        while pending := [real for real in copies if real not in folders]:  # links can add more
            for real in pending:
                if not is_direct(copies[real].parent):
                    raise OSError(f"{copies[real].parent} is a link.")
                mirror = self._mirror(real, copies[real], self._link_target)
                folders[real] = mirror.update(left_out=(".git", *node.CACHES))
        clear(self.folder / "linked", set(copies.values()))
        projects = python.find_projects(self.root, self._checkout.named(*python.MANIFESTS))
        for real, copy in copies.items():
            if python.is_venv(real) or python.is_conda(real):
                python.relocate(copy, self._redirect, projects, self._refusals)
            else:
                node.relocate(copy, folders[real], self._redirect)
        for alias, copy in self._installed.aliases.items():
            alias.parent.mkdir(parents=True, exist_ok=True)
            link(copy, alias)
        for file, text in self._installed.files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        python.install_import_guard(self.scratch / "guard", self._redirect, projects, self._refusals)

    def _mirror(self, source: Path, copy: Path, retarget: Callable[[Path], Path] = Path.readlink) -> Mirror:
        return Mirror(source, copy, self.folder / "records" / short_hash(str(copy)), retarget)

    def _link_target(self, original: Path) -> Path:
        """Where the copy of a link that leaves its environment or `node_modules` should lead."""
        target = original.parent / original.readlink()
        if original.parent.name == python.SCRIPTS and original.name.startswith(("python", "pypy")):
            return target
        real = Path(os.path.realpath(target))
        is_package = "node_modules" in original.parts and real.is_dir() and os.access(real, os.W_OK)
        if self._copies_linked_packages and is_package and not self._redirect(target):
            for folder in node.packages_needed_by(real):  # as after `npm link`
                if not self._redirect(folder) and not self.folder.is_relative_to(folder):
                    self._redirect.installed[folder] = (
                        self.folder / "linked" / folder.relative_to(folder.anchor)
                    )
        return self._redirect(target) or real

    @property
    def absent_submodules(self) -> list[str]:
        """The submodules that the user has not checked out. They are empty here too."""
        folders = (
            folder for checkout in self._checkout.with_submodules() for folder in checkout.absent_submodules
        )
        return [folder.relative_to(self.root).as_posix() for folder in folders]

    def environment(self, cwd: str = ".", extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """The variables for a command in `cwd`, which finds the nearest of the project's environments."""
        extra, start = extra or {}, self.root / cwd
        env = self._inherited | _FIXED | {"PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")} | dict(extra)
        programs = list(self._programs(env.get("PATH", os.defpath)))
        env = {
            name: value if _NOT_REDIRECTED.fullmatch(name) else self.redirect(value)
            for name, value in env.items()
        }
        env |= {name: value for name, value in self._installed.variables.items() if name not in extra}
        if "PATH" not in extra:  # the change must not replace an installed program
            programs.sort(key=lambda folder: self._comes_from_tree(start / folder))
        active = Path(env.get("VIRTUAL_ENV", ""))
        # The innermost environment comes first. Of two for one folder, the active one does.
        defaults = [pair for pair in self._installed.defaults if start.is_relative_to(pair[0])]
        if defaults:
            env["VIRTUAL_ENV"] = str(
                min(defaults, key=lambda pair: (-len(pair[0].parts), pair[1] != active))[1]
            )
        first = [Path(env["VIRTUAL_ENV"], python.SCRIPTS)] if env.get("VIRTUAL_ENV") else []
        above = [folder for folder in (start, *start.parents) if folder.is_relative_to(self.folder / "tree")]
        first += [folder / "node_modules/.bin" for folder in above]
        first = [folder for folder in first if folder.is_dir() and not self._comes_from_tree(folder)]
        env["PATH"] = os.pathsep.join([*map(str, first), *programs])
        env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(self.scratch / "guard"), env.get("PYTHONPATH")])
        )
        return env

    def _programs(self, path_variable: str) -> Iterator[str]:
        for folder in path_variable.split(os.pathsep):
            if stand_ins := self._stand_ins.get(str(Path(folder))):
                yield str(stand_ins)
            yield self.redirect(folder)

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
                arguments,
                cwd=cwd,
                env=env,
                timeout=timeout,
                on_line=on_line,
                secrets=self.secrets,
                folders=[self.root, self.scratch, self._store],
            )

    @contextmanager
    def _launching(self, program: str, cwd: Path, env: dict[str, str]) -> Iterator[Callable[..., Finished]]:
        """Gives `run_command`, or what takes its place, for one command."""
        yield run_command

    def redirect(self, value: str) -> str:
        """The text, with each path into the working tree or an environment leading to its copy."""
        if os.path.isabs(value) and (stand_ins := self._stand_ins.get(os.path.dirname(value))):
            command = stand_ins / os.path.basename(value)
            value = str(command) if os.path.isfile(command) else value
        return self._redirect.text(value)

    def restore(self) -> None:
        """Undo what commands did to the tree's own files. What they built stays."""
        self._checkout.restore()
        self._reset_bytecode_and_links()
        self._redirect_files()

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that restores the tree's files and removes all that were added from now on."""
        present = set(walk(self.root, lambda folder: folder.name != ".git"))

        def roll_back() -> None:
            for path in walk(self.root, lambda folder: folder.name != ".git"):
                if path not in present:
                    remove(path)
            self.restore()

        return roll_back

    def built(self) -> set[Path]:
        """What commands have added beside the tree's files, other than caches."""
        checkout = self._checkout
        entries = walk(self.root, checkout.folders.__contains__)
        return {path for path in entries if not _CACHE.fullmatch(path.name) and not checkout.holds(path)}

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
            map(folder.is_relative_to, self._installed.places)
        )

    def _reset_bytecode_and_links(self) -> None:
        # Python takes bytecode for fresh when the source has the same size and the same second.
        compiled = self.folder / "bytecode" / self.folder.relative_to(self.folder.anchor)
        clear(
            compiled, {compiled / copy.relative_to(self.folder) for copy in self._installed.copies.values()}
        )
        for path in self._checkout.links():
            if path.is_symlink() and path.readlink().is_absolute() and (target := self._redirect(path)):
                path.unlink()
                link(target, path)


@contextmanager
def claim_slot(working_tree: Path, kind: str = "copies") -> Iterator[Path]:
    """Lock a folder for one run. It is kept for its build caches, and reused only for the same `kind`.

    It is outside the repository, because tools search parent folders for packages and settings.
    """
    home = cache_folder() / f"{kind}-1"
    if not _make_writable_folder(home):  # as in a coding agent's sandbox
        with TemporaryFolder() as folder:
            if (slot := Path(folder).resolve()).is_relative_to(working_tree):
                raise OSError(f"Neither {home} nor a temporary folder outside the repository can be written.")
            yield slot
        return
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


def _make_writable_folder(folder: Path) -> bool:
    """It tries a write, since `os.access` does not see a Landlock sandbox."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    return False


def cache_folder() -> Path:
    return user_cache_path("githarness", appauthor=False).resolve()


def _without_hook_environment(env: dict[str, str]) -> dict[str, str]:
    """The pre-commit framework activates its environment for githarness, which would hide the project's."""
    own = Path(env.get("VIRTUAL_ENV", ""))
    if own.name.startswith("py_env-") and env.get("PRE_COMMIT"):
        programs = [folder for folder in env["PATH"].split(os.pathsep) if Path(folder).parent != own]
        env["PATH"] = os.pathsep.join([*programs, str(own / python.SCRIPTS)])
        del env["VIRTUAL_ENV"]
    return env


def _lock(slot: Path) -> FileLock:
    return FileLock(slot.with_suffix(".lock"))


def remove_slots(working_tree: Path) -> None:
    """Remove the copies that are kept for this working tree, except those in use."""
    for home in cache_folder().glob("*-1"):
        _prune(home, also_of=working_tree)


def _prune(home: Path, also_of: Path | None = None) -> None:
    for origin in list(home.glob("*/origin")):
        with suppress(OSError):  # in use, or another run is pruning it
            is_old = time.time() - origin.stat().st_mtime > _KEPT_SECONDS
            working_tree = Path(os.fsdecode(origin.read_bytes()))
            if is_old or working_tree == also_of or not os.path.exists(working_tree):
                with _lock(origin.parent).acquire(blocking=False):
                    remove(origin.parent)
