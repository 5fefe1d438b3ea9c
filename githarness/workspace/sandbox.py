"""Finding a sandbox that works here, and the arguments that put each kind around a command."""

import glob
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from githarness.errors import UsageError
from githarness.processes import CannotStart, Finished, clean_environment, run_command
from githarness.settings import SandboxSettings, Settings
from githarness.temporary import TemporaryFolder

_PROGRAMS = {"bubblewrap": "bwrap", "seatbelt": "sandbox-exec", "docker": "docker", "podman": "podman"}
_ENGINES = ("docker", "podman")
_PROBE_SECONDS = 30
# Glob patterns for the system files that every command may read.
_LINUX = """
    /usr /bin /sbin /lib* /nix/store /sys/devices/system/cpu /etc/ld.so* /etc/alternatives /etc/passwd
    /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/localtime /etc/os-release
    /etc/protocols /etc/services /etc/mime.types /etc/fonts /etc/ssl/certs /etc/ssl/openssl.cnf
    /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/crypto-policies /etc/java*
    /etc/maven/m2.conf /etc/maven/logging /etc/python3*
"""
_MACOS = """
    /usr /bin /sbin /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple
    /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode*.app /opt/homebrew/Cellar
    /opt/homebrew/opt /opt/homebrew/lib /opt/homebrew/etc/openssl* /private/etc/ssl /private/etc/hosts
    /private/var/db/timezone /private/var/select
"""
_SEATBELT = """\
(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_SEATBELT_NETWORK = """\
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"""

_found: dict[str, "Sandbox | None"] = {}
_probing = Lock()


@dataclass(frozen=True)
class FileAccess:
    """The paths that a command sees besides the system's own files. The innermost entry decides."""

    writable: list[Path]
    readable: list[Path]
    hidden: list[Path]

    def rules(self) -> list[tuple[Path, str]]:
        """Real paths, outermost first, without those that change nothing."""
        kinds = {
            Path(os.path.realpath(path)): kind
            for kind in ("hidden", "readable", "writable")
            for path in getattr(self, kind)
            if os.path.exists(path)
        }
        rules: dict[Path, str] = {}
        for path in sorted(kinds, key=lambda path: path.parts):
            if kinds[path] != _kind_at(path, rules):
                rules[path] = kinds[path]
        return list(rules.items())

    def can_read(self, path: Path) -> bool:
        return _kind_at(Path(os.path.realpath(path)), dict(self.rules())) != "hidden"


@dataclass(frozen=True)
class Sandbox:
    name: str
    program: str
    settings: SandboxSettings
    usage: str = ""

    @property
    def is_container(self) -> bool:
        return self.name in _ENGINES

    def widen(self, access: FileAccess) -> FileAccess:
        """Add the system's files and the user's `read_paths`."""
        patterns = {"bubblewrap": _LINUX, "seatbelt": _MACOS}.get(self.name, "").split()
        system = [Path(path) for pattern in patterns for path in glob.glob(pattern)]
        named = [Path(path).expanduser() for path in self.settings.read_paths]
        return replace(access, readable=[*system, *access.readable, *named])

    def run(
        self,
        arguments: list[str],
        access: FileAccess,
        *,
        cwd: Path,
        env: dict[str, str],
        timeout: float,
        on_line: Callable[[str], None] | None = None,
        secrets: Collection[str] = (),
        folders: Sequence[Path] = (),
    ) -> Finished:
        access, name = self.widen(access), f"githarness-{os.urandom(8).hex()}"
        if self.is_container:
            wrapper = container(self.name, name, access, cwd, env, self.settings)
        elif self.name == "seatbelt":
            wrapper = seatbelt(access, env, self.settings)
        else:
            wrapper = bubblewrap(access, cwd, env, self.settings, self.usage)
        # The command's variables apply only inside, where no loader setting can reach the launcher.
        finished = run_command(
            [self.program, *wrapper, *arguments],
            cwd=cwd if self.name == "seatbelt" else Path(cwd.anchor),
            env=clean_environment() if self.is_container else {},
            timeout=timeout,
            on_line=on_line,
            secrets=secrets,
            folders=folders,
            memory_mb=None if self.is_container else self.settings.memory_mb,
            cleanup=[self.program, "rm", "--force", name] if self.is_container else (),
        )
        engine_failed = self.is_container and finished.exit_code == 125
        if engine_failed or (finished.exit_code and finished.output.startswith(f"{_PROGRAMS[self.name]}: ")):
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
    with TemporaryFolder() as temporary, suppress(CannotStart):
        folder, usage = Path(temporary).resolve(), ""
        if name == "bubblewrap":
            usage = run_command([program, "--help"], cwd=folder, env={}, timeout=_PROBE_SECONDS).output
        sandbox = Sandbox(name, program, settings, usage)
        command = ["/bin/sh", "-c", ": > ran"]
        sandbox.run(command, FileAccess([folder], [], []), cwd=folder, env={}, timeout=_PROBE_SECONDS)
        if (folder / "ran").exists():
            return sandbox
    return None


def bubblewrap(
    access: FileAccess, cwd: Path, env: dict[str, str], settings: SandboxSettings, usage: str
) -> list[str]:
    """`usage` is the program's help text, which lists the options that its version has."""
    arguments = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    if settings.network:
        arguments.append("--share-net")
    if "--disable-userns" in usage:
        arguments.append("--disable-userns")
    size = ["--size", str(settings.memory_mb * 2**19)] if "--size" in usage else []
    arguments += ["--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp"]
    # A socket accepts connections even through a read-only mount.
    rules = dict(FileAccess(access.writable, access.readable, [*access.hidden, *_sockets()]).rules())
    locked = ["/proc", "/dev", "/"]
    for path, kind in rules.items():
        if kind != "hidden":
            arguments += ["--bind" if kind == "writable" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            arguments += ["--tmpfs", str(path)]
            locked.append(str(path))
        else:
            arguments += ["--dev-bind", os.devnull, str(path)]
    for path in _links_on_the_way(access.readable):
        if _kind_at(path, rules) == "hidden" and not path.is_relative_to("/proc"):
            arguments += ["--symlink", os.readlink(path), str(path)]
    arguments += [part for folder in locked for part in ("--remount-ro", folder)]
    arguments += [part for variable in env.items() for part in ("--setenv", *variable)]
    # With the shell as process 1, bubblewrap returns only when every process inside is gone.
    shell = ["/bin/sh", "-c", '(exec "$@"); exit $?', "sh"]
    return [*arguments, "--chdir", str(cwd), "--as-pid-1", "--", *shell]


def seatbelt(access: FileAccess, env: dict[str, str], settings: SandboxSettings) -> list[str]:
    actions = {
        "hidden": "deny file-read-data file-write*",
        "readable": "allow file-read* file-read-data file-map-executable",
        "writable": "allow file-read* file-read-data file-map-executable file-write*",
    }
    profile = _SEATBELT + (_SEATBELT_NETWORK if settings.network else "")
    parameters = []
    for number, (path, kind) in enumerate(access.rules()):  # the last rule that matches decides
        parameters += ["-D", f"P{number}={path}"]
        profile += f'({actions[kind]} (subpath (param "P{number}")))\n'
    return [*parameters, "-p", profile, "/usr/bin/env", *map("=".join, env.items())]


def container(
    engine: str, name: str, access: FileAccess, cwd: Path, env: dict[str, str], settings: SandboxSettings
) -> list[str]:
    memory = f"{settings.memory_mb}m"
    arguments = ["run", "--rm", "--init", "--pull=never", f"--name={name}", "--read-only", "--cap-drop=ALL"]
    arguments += ["--security-opt=no-new-privileges", "--pids-limit=1024", "--tmpfs=/tmp:rw,exec"]
    arguments += [f"--memory={memory}", f"--memory-swap={memory}", f"--workdir={cwd}"]
    arguments += [] if settings.network else ["--network=none"]
    if engine == "podman":
        arguments += ["--userns=keep-id", "--http-proxy=false"]
    elif sys.platform != "win32":
        arguments.append(f"--user={os.getuid()}:{os.getgid()}")
    for path, kind in access.rules():
        source = [] if kind == "hidden" and path.is_dir() else [os.devnull if kind == "hidden" else path]
        fields = ["type=bind" if source else "type=tmpfs", *(f"source={file}" for file in source)]
        fields += [f"target={path}"] if kind == "writable" else [f"target={path}", "readonly"]
        arguments.append("--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields))
    # The image's own PATH follows the project's.
    arguments += [f"--env={'FIRST_PATH' if key == 'PATH' else key}={value}" for key, value in env.items()]
    start = 'PATH="${FIRST_PATH:+$FIRST_PATH:}$PATH"; exec "$@"'
    return [*arguments, "--entrypoint=/bin/sh", "--", str(settings.image), "-c", start, "sh"]


def _kind_at(path: Path, rules: dict[Path, str]) -> str:
    return next((rules[folder] for folder in (path, *path.parents) if folder in rules), "hidden")


def _sockets() -> Iterator[Path]:
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().splitlines():
            if (name := line.split(None, 7)[-1]).startswith(b"/"):
                yield Path(os.fsdecode(name))


def _links_on_the_way(paths: Iterable[Path]) -> list[Path]:
    """Each link that must exist for these paths to lead where they do outside."""
    pending, seen, links = list(paths), set(), set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        pending.append(path.parent)
        if os.path.islink(path):
            real = Path(os.path.realpath(path.parent), path.name)
            links.add(real)
            pending.append(real.parent / os.readlink(real))
    return sorted(links)
