"""A workspace for commands that a model wrote."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from githarness.git.repository import Repository
from githarness.processes import CannotStart, Finished, find_program, run_command
from githarness.workspace.backends import View
from githarness.workspace.create import Workspace, root_in
from githarness.workspace.files import defuse, is_folder, remove
from githarness.workspace.sandbox import Sandbox
from githarness.workspace.slots import cache_folder, claim_slot
from githarness.workspace.toolchains import INHERITED, Toolchains
from githarness.workspace.untrusted_checkout import Changes, UntrustedCheckout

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
    repository: Repository, tree: str, sandbox: Sandbox | None, key_variables: Collection[str] = ()
) -> Iterator["SandboxedWorkspace"]:
    # What a sandboxed command has left must never run outside the sandbox.
    with claim_slot(repository.root, "sandboxed" if sandbox else "approved") as slot:
        yield SandboxedWorkspace(repository, tree, slot, sandbox, key_variables)


class SandboxedWorkspace(Workspace):
    _checkout: UntrustedCheckout
    _module_store: Path

    def __init__(
        self,
        repository: Repository,
        tree: str,
        slot: Path,
        sandbox: Sandbox | None,
        key_variables: Collection[str],
    ) -> None:
        self._sandbox, self._cache, self._module_store = sandbox, slot / "cache", slot / "modules"
        checkout = UntrustedCheckout(repository, tree, root_in(slot, repository), slot)
        super().__init__(repository, checkout, slot, key_variables)

    def _lay_out(self) -> None:
        self._inherited = {
            name: value for name, value in self._inherited.items() if INHERITED.fullmatch(name)
        }
        remove(self._module_store)
        if not is_folder(self._cache):
            remove(self._cache)
            self._cache.mkdir()
        self._cache.chmod(0o700)
        super()._lay_out()
        self._checkout.note_links()
        for name in ("home", "tmp"):
            (self.scratch / name).mkdir()
        self._tools = Toolchains(self._inherited, self._venvs, self.scratch / "home")

    def restore(self) -> None:
        self._lay_out()

    def checkpoint(self) -> Callable[[], None]:
        return self._lay_out

    def changes(self) -> tuple[Changes, bool]:
        return self._checkout.changes(set(self._borrowed.values()))

    def environment(self, cwd: str = ".", extra: Mapping[str, str] | None = None) -> dict[str, str]:
        sandbox, home = self._sandbox, str(self.scratch / "home")
        temporary = "/tmp" if sandbox and sandbox.name != "seatbelt" else str(self.scratch / "tmp")
        own = {"HOME": home, "USERPROFILE": home, "TERM": "dumb", "GOCACHE": str(self._cache / "go")}
        own |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary) | self._tools.cache_variables
        # No bytecode is kept, so none can stand in for the tree's code in a later run.
        own |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPYCACHEPREFIX": "",
            "npm_config_update_notifier": "false",
        }
        own |= _OFFLINE if sandbox and not sandbox.settings.network else {}
        if not (sandbox and sandbox.has_own_programs):
            return super().environment(cwd, own | self._tools.program_variables | dict(extra or {}))
        env = super().environment(cwd, own | dict(extra or {}))
        folders = [each for each in env["PATH"].split(os.pathsep) if each.endswith("node_modules/.bin")]
        env = {name: value for name, value in env.items() if not INHERITED.fullmatch(name)}
        return env | {"PATH": ":".join(folders)} | dict(extra or {})

    @contextmanager
    def _launching(self, program: str, cwd: Path, env: dict[str, str]) -> Iterator[Callable[..., Finished]]:
        if self._sandbox:
            view = self._view(self._sandbox)
            if not self._sandbox.has_own_programs:
                _require_program(program, cwd, env, self._sandbox.widen(view))
            yield partial(self._sandbox.run, view=view)
        else:
            yield run_command
        defuse(self.root)
        defuse(self.scratch)

    def _view(self, sandbox: Sandbox) -> View:
        trees = self._redirect.origins
        private = [
            each.resolve() for each in (Path.home(), cache_folder(), self._repository.common_dir, *trees)
        ]
        tools = [*self._tools.caches, *([] if sandbox.has_own_programs else self._tools.programs)]
        # Of the working tree, only its installed dependencies.
        tools = [each for each in tools if not self._redirect(each)]
        modules = [each for each in self._borrowed if each.name == "node_modules"]
        readable = [
            each
            for each in [*tools, *modules]
            if not any(folder.is_relative_to(os.path.realpath(each)) for folder in private)
        ]
        return View(
            writable=[self.root, self.scratch, self._cache],
            readable=[*readable, self._module_store, self._checkout.pack_folder],
            hidden=[*private, *self._tools.credentials],
        )


def _require_program(name: str, cwd: Path, env: dict[str, str], view: View) -> None:
    """A missing program is not the command's failure."""
    outside, folders = find_program(name, cwd, env), env.get("PATH", os.defpath).split(os.pathsep)
    others = [] if os.path.dirname(name) else [cwd / folder / name for folder in folders]
    if not any(os.path.isfile(each) and view.shows(each) for each in [Path(outside), *others]):
        raise CannotStart(f"`{name}` is outside the sandbox. Add its folder to `sandbox.read_paths`.")
