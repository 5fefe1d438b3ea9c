"""The argument list that puts each kind of sandbox around a command."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from githarness.settings import SandboxSettings

_LINUX = (
    *("/usr", "/bin", "/sbin", "/lib*", "/nix/store", "/sys/devices/system/cpu", "/etc/ld.so*"),
    *(
        "/etc/alternatives",
        "/etc/passwd",
        "/etc/group",
        "/etc/nsswitch.conf",
        "/etc/hosts",
        "/etc/resolv.conf",
    ),
    *(
        "/etc/localtime",
        "/etc/os-release",
        "/etc/protocols",
        "/etc/services",
        "/etc/mime.types",
        "/etc/fonts",
    ),
    *(
        "/etc/ssl/certs",
        "/etc/ssl/openssl.cnf",
        "/etc/ca-certificates",
        "/etc/pki/ca-trust",
        "/etc/pki/tls/certs",
    ),
    *("/etc/crypto-policies", "/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging", "/etc/python3*"),
)
_MACOS = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *(
        "/Library/Apple",
        "/Library/Developer",
        "/Library/Frameworks",
        "/Library/Java",
        "/Applications/Xcode*.app",
    ),
    *("/opt/homebrew/Cellar", "/opt/homebrew/opt", "/opt/homebrew/lib", "/opt/homebrew/etc/openssl*"),
    *("/private/etc/ssl", "/private/etc/hosts", "/private/var/db/timezone", "/private/var/select"),
)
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


@dataclass(frozen=True)
class View:
    """What a command sees besides the system's own files. The innermost entry decides."""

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
        for path in sorted(kinds, key=lambda each: each.parts):
            if kinds[path] != _kind_at(path, rules):
                rules[path] = kinds[path]
        return list(rules.items())

    def shows(self, path: Path) -> bool:
        return _kind_at(Path(os.path.realpath(path)), dict(self.rules())) != "hidden"


def system_files(backend: str) -> list[Path]:
    patterns = {"bubblewrap": _LINUX, "seatbelt": _MACOS}.get(backend, ())
    return [Path(path) for pattern in patterns for path in glob.glob(pattern)]


def bubblewrap(
    view: View, cwd: Path, env: dict[str, str], settings: SandboxSettings, usage: str
) -> list[str]:
    """`usage` is the program's help text, which shows the options that its version has."""
    arguments = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    arguments += ["--share-net"] * settings.network + ["--disable-userns"] * ("--disable-userns" in usage)
    size = ["--size", str(settings.memory_mb * 2**19)] * ("--size" in usage)
    arguments += ["--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp"]
    # A socket accepts connections even through a read-only mount.
    rules = dict(View(view.writable, view.readable, [*view.hidden, *_sockets()]).rules())
    locked = ["/proc", "/dev", "/"]
    for path, kind in rules.items():
        if kind != "hidden":
            arguments += ["--bind" if kind == "writable" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            arguments += ["--tmpfs", str(path)]
            locked.append(str(path))
        else:
            arguments += ["--dev-bind", os.devnull, str(path)]
    for path in _links_on_the_way(view.readable):
        if _kind_at(path, rules) == "hidden" and not path.is_relative_to("/proc"):
            arguments += ["--symlink", os.readlink(path), str(path)]
    arguments += [part for folder in locked for part in ("--remount-ro", folder)]
    arguments += [part for variable in env.items() for part in ("--setenv", *variable)]
    # With the shell as process 1, bubblewrap returns only when every process inside is gone.
    return [
        *arguments,
        "--chdir",
        str(cwd),
        "--as-pid-1",
        "--",
        "/bin/sh",
        "-c",
        '(exec "$@"); exit $?',
        "sh",
    ]


def seatbelt(view: View, env: dict[str, str], settings: SandboxSettings) -> list[str]:
    actions = {
        "hidden": "deny file-read-data file-write*",
        "readable": "allow file-read* file-read-data file-map-executable",
        "writable": "allow file-read* file-read-data file-map-executable file-write*",
    }
    profile = _SEATBELT + _SEATBELT_NETWORK * settings.network
    parameters = []
    for number, (path, kind) in enumerate(view.rules()):  # the last rule that matches decides
        parameters += ["-D", f"P{number}={path}"]
        profile += f'({actions[kind]} (subpath (param "P{number}")))\n'
    return [*parameters, "-p", profile, "/usr/bin/env", *map("=".join, env.items())]


def container(
    engine: str, name: str, view: View, cwd: Path, env: dict[str, str], settings: SandboxSettings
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
    for path, kind in view.rules():
        source = [] if kind == "hidden" and path.is_dir() else [os.devnull if kind == "hidden" else path]
        fields = ["type=bind" if source else "type=tmpfs", *(f"source={each}" for each in source)]
        fields += [f"target={path}", *["readonly"] * (kind != "writable")]
        arguments.append("--mount=" + ",".join('"' + each.replace('"', '""') + '"' for each in fields))
    # The image's own PATH follows the project's.
    arguments += [f"--env={'FIRST_PATH' if key == 'PATH' else key}={value}" for key, value in env.items()]
    start = 'PATH="${FIRST_PATH:+$FIRST_PATH:}$PATH"; exec "$@"'
    return [*arguments, "--entrypoint=/bin/sh", "--", str(settings.image), "-c", start, "sh"]


def _kind_at(path: Path, rules: dict[Path, str]) -> str:
    return next((rules[each] for each in (path, *path.parents) if each in rules), "hidden")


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
