"""Finding a sandbox that works here, and running a command in it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from githarness.errors import UsageError
from githarness.processes import CannotStart, Finished, clean_environment, run_command
from githarness.settings import SandboxSettings, Settings
from githarness.workspace import backends
from githarness.workspace.backends import View

_PROGRAMS = {"bubblewrap": "bwrap", "seatbelt": "sandbox-exec", "docker": "docker", "podman": "podman"}
_ENGINES = ("docker", "podman")
_PROBE_SECONDS = 30

_found: dict[str, "Sandbox | None"] = {}
_probing = Lock()


@dataclass(frozen=True)
class Sandbox:
    name: str
    program: str
    settings: SandboxSettings
    usage: str = ""

    @property
    def has_own_programs(self) -> bool:
        return self.name in _ENGINES

    def widen(self, view: View) -> View:
        """With the system's files and the user's `read_paths`."""
        named = [Path(each).expanduser() for each in self.settings.read_paths]
        return replace(view, readable=[*backends.system_files(self.name), *view.readable, *named])

    def run(
        self,
        arguments: list[str],
        view: View,
        *,
        cwd: Path,
        env: dict[str, str],
        timeout: float,
        on_line: Callable[[str], None] | None = None,
        secrets: Collection[str] = (),
    ) -> Finished:
        view, name = self.widen(view), f"githarness-{os.urandom(8).hex()}"
        if self.has_own_programs:
            wrapper = backends.container(self.name, name, view, cwd, env, self.settings)
        elif self.name == "seatbelt":
            wrapper = backends.seatbelt(view, env, self.settings)
        else:
            wrapper = backends.bubblewrap(view, cwd, env, self.settings, self.usage)
        # The command's variables apply only inside, where no loader setting can reach the launcher.
        outer = clean_environment() if self.has_own_programs else {}
        try:
            finished = run_command(
                [self.program, *wrapper, *arguments],
                cwd=cwd if self.name == "seatbelt" else Path(cwd.anchor),
                env=outer,
                timeout=timeout,
                on_line=on_line,
                secrets=secrets,
                memory_mb=None if self.has_own_programs else self.settings.memory_mb,
            )
        finally:
            if self.has_own_programs:  # a container outlives the client that started it
                removal = [self.program, "rm", "--force", name]
                run_command(removal, cwd=Path(cwd.anchor), env=outer, timeout=_PROBE_SECONDS)
        is_engines = self.has_own_programs and finished.exit_code == 125
        if is_engines or (finished.exit_code and finished.output.startswith(f"{_PROGRAMS[self.name]}: ")):
            raise CannotStart(f"The sandbox could not be started: {finished.output.strip()[:500]}")
        return finished


def find_sandbox(settings: Settings) -> Sandbox | None:
    """The first back end that the settings allow and that really runs a command here."""
    own = settings.sandbox
    if own.backend in _ENGINES and not own.image:
        raise UsageError(f"`sandbox.backend` is {own.backend}, so set `sandbox.image` to the image to run.")
    for path in own.read_paths:
        if not os.path.isabs(os.path.expanduser(path)):
            raise UsageError(f"`sandbox.read_paths` holds `{path}`. Start each path with / or ~/.")
    automatic = [*(_ENGINES if own.image else ()), "bubblewrap", "seatbelt"]
    names = {"auto": automatic, "none": []}.get(own.backend, [own.backend])
    key = own.model_dump_json()
    with _probing:
        if key not in _found:
            _found[key] = next(filter(None, (_probe(name, own) for name in names)), None)
        return _found[key]


def _probe(name: str, settings: SandboxSettings) -> Sandbox | None:
    program = shutil.which(_PROGRAMS[name])
    if not program or not os.path.isabs(program):
        return None
    with tempfile.TemporaryDirectory() as temporary, suppress(CannotStart):
        folder, usage = Path(temporary).resolve(), ""
        if name == "bubblewrap":
            usage = run_command([program, "--help"], cwd=folder, env={}, timeout=_PROBE_SECONDS).output
        sandbox = Sandbox(name, program, settings, usage)
        command = ["/bin/sh", "-c", ": > ran"]
        sandbox.run(command, View([folder], [], []), cwd=folder, env={}, timeout=_PROBE_SECONDS)
        if (folder / "ran").exists():
            return sandbox
    return None
