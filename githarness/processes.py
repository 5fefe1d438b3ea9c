"""Child processes: what they inherit, and how they end."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from githarness.secrets import MASK, mask
from githarness.temporary import remove_abandoned
from githarness.text import decode

MAX_OUTPUT = 16_000  # characters
_MARGIN = 16_000  # characters that are masked but never shown, since the cut may fall inside a secret
_KEPT_BYTES = 4 * MAX_OUTPUT + _MARGIN
_SHORTEST_SECRET = 8
_MOST_PROCESSES = 1024
_WATCH_SECONDS = 0.2
# It reads the command's process id. Its input ends early only if this process is killed.
_WATCHDOG = (
    "import os, sys; group = sys.stdin.read(); sys.path[:] = sys.argv[1].split(os.pathsep);"
    "from githarness.processes import end_orphans; end_orphans(int(group or 0), sys.argv[2], sys.argv[3:])"
)
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")

# Hooks export GIT_* variables that would aim a child's git at the user's own index.
_WITHHELD = re.compile(
    r"^(GIT_|GITHARNESS_|PRE_COMMIT_(?!HOME)|INPUT_|ACTIONS_)|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$"
    r"|(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|PAT)(_|$)|(API|ACCESS|PRIVATE)_?KEY|_KEY$",
    re.IGNORECASE,
)


class CannotStart(Exception):
    """The message says why a command could not be run."""


@dataclass(frozen=True)
class Finished:
    exit_code: int | None  # None after a timeout
    output: str  # the end of stdout and stderr together, masked
    excess: str | None = None  # the memory or process limit that ended it


ProcessId = tuple[int, float]  # the number and the start, since numbers are used again


def process_id(pid: int) -> ProcessId:
    import psutil

    process = psutil.Process(pid)
    # Counted from the boot, the start does not move when the clock is set.
    return process.pid, round(process.create_time() - psutil.boot_time(), 1)


def is_alive(known: ProcessId) -> bool:
    import psutil

    started = start_of(known[0])
    return started is not None and abs(started - psutil.boot_time() - known[1]) < 2


def start_of(pid: int) -> float | None:
    """When the process with this number started. None if it has ended."""
    import psutil

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None


def clean_environment(also_without: Collection[str] = ()) -> dict[str, str]:
    """This process's variables without credentials and without git's."""
    named = {name.upper() for name in also_without}
    return {
        name: value
        for name, value in os.environ.items()
        if not _WITHHELD.search(name) and name.upper() not in named
    }


def login_environment() -> dict[str, str]:
    """For a program of the user's that logs in somewhere: its variables stay, and git's and ours go."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "GITHARNESS_"))}
    return kept | {"PATH": _path_outside_repository()}


def _path_outside_repository() -> str:
    """Hook managers and `npm run` put a repository's folders on PATH, where it could supply any program."""
    here = home = Path.home().resolve()
    with suppress(FileNotFoundError):  # a background review may outlast its worktree
        here = Path.cwd().resolve()
    # A home folder that is kept in git is the user's own, and holds their programs.
    roots = [
        folder
        for folder in (here, *here.parents)
        if _is_working_tree(folder) and not home.is_relative_to(folder)
    ]

    def is_outside(folder: Path) -> bool:
        steps = [Path(os.path.realpath(step)) for step in (folder, *folder.parents)]
        return folder.is_absolute() and not any(step.is_relative_to(root) for step in steps for root in roots)

    return os.pathsep.join(folder for folder in os.get_exec_path() if is_outside(Path(folder))) or os.defpath


def _is_working_tree(folder: Path) -> bool:
    # An empty `.git`, which Codex's sandbox leaves in folders that it may write to, makes no repository.
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git/HEAD")


def find_own_program(name: str) -> str:
    """Look up a program of the user's, which the current repository must not supply."""
    try:
        return find_program(name, Path.home(), login_environment())
    except CannotStart:
        if not os.path.dirname(name) and (found := shutil.which(name)):
            raise CannotStart(
                f"`{name}` is only at {found}, where a repository could replace it. Install it elsewhere."
            ) from None
        raise


def run_command(
    arguments: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    on_line: Callable[[str], None] | None = None,
    secrets: Collection[str] = (),
    memory_mb: int | None = None,
    cleanup: Sequence[str] = (),
    folders: Sequence[Path] = (),
) -> Finished:
    """Run one command with no shell and no input. However it ends, nothing that it started survives.

    `on_line` sees all output, unmasked. `secrets` are masked besides whatever looks like one.
    `memory_mb` is for all its processes together, and also limits their number.
    `cleanup` is a command that ends what is not a descendant, such as a container.
    Paths in the output are made relative to the first of `folders` that holds them.
    """
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    reader = None
    try:
        with supervised(arguments, cwd, env, cleanup, **streams) as child:
            assert child.stdout
            reader = _OutputReader(child.stdout, on_line)
            exit_code, excess = _wait(child, timeout, memory_mb)
    finally:
        if reader:
            reader.finish()
    return Finished(exit_code, reader.masked(secrets, folders), excess)


@contextmanager
def supervised(
    arguments: Sequence[str], cwd: Path, env: Mapping[str, str], cleanup: Sequence[str] = (), **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, and end it with all that it started when the block ends or this process is killed."""
    command = [find_program(arguments[0], cwd, env), *arguments[1:]]
    marker = f"CHILD_OF_RUN_{os.urandom(8).hex().upper()}"  # inherited even by a daemon
    with interruptible(), _watchdog(marker, cleanup) as watch:
        try:
            child = subprocess.Popen(
                command, cwd=cwd, env={**env, "PWD": str(cwd), marker: "1"}, start_new_session=True, **streams
            )
        except (OSError, ValueError) as error:
            raise CannotStart(f"`{arguments[0]}` could not be started: {error}.") from None
        try:
            watch(child.pid)
            yield child
        finally:
            if child.poll() is None:
                end_tree(child.pid)
            _end_marked(child.pid, marker)
            child.wait()


@contextmanager
def _watchdog(marker: str, cleanup: Sequence[str]) -> Iterator[Callable[[int], object]]:
    """Start a process that outlives this one if that is killed outright, and then ends the command."""
    import_path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(os.path.isabs, sys.path)])
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCHDOG, import_path, marker, *cleanup],
        cwd=Path(sys.executable).anchor,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        pipe = watchdog.stdin.fileno()
        try:
            yield lambda pid: os.write(pipe, str(pid).encode())
        finally:
            _clean_up(cleanup)
            watchdog.kill()


def end_orphans(group: int, marker: str, cleanup: Sequence[str]) -> None:
    if group:
        end_tree(group)
    _end_marked(group, marker)
    _clean_up(cleanup)
    remove_abandoned()


def _clean_up(command: Sequence[str]) -> None:
    if command:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, env=clean_environment(), input=b"", capture_output=True, timeout=30)


def _wait(
    child: subprocess.Popen[bytes], timeout: float, memory_mb: int | None
) -> tuple[int | None, str | None]:
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(min(left, _WATCH_SECONDS) if memory_mb else left), None
        if memory_mb and (excess := _exceeded_limit(child.pid, memory_mb)):
            return 137, excess  # as a shell reports a kill
    return None, None


def _exceeded_limit(pid: int, memory_mb: int) -> str | None:
    """Measure use, since an address-space limit would end node, go and the JVM, which reserve far more."""
    import psutil

    used, processes = 0, []
    with suppress(psutil.Error):
        processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    if len(processes) > _MOST_PROCESSES:
        return f"Ended for running more than {_MOST_PROCESSES} processes."
    for process in processes:
        with suppress(psutil.Error):
            used += process.memory_info().rss
    is_over = used > memory_mb * 2**20
    return f"Ended for using more than {memory_mb} MB of memory (`sandbox.memory_mb`)." if is_over else None


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> str:
    """Look a program up as the child would: from its folder, on its PATH, with Windows's extensions."""
    folders = [""] if os.path.dirname(name) else env.get("PATH", os.defpath).split(os.pathsep)
    suffixes = [""]
    if sys.platform == "win32":
        known = env.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
        suffixes = [""] if name.lower().endswith(tuple(known)) else known
    for path in (os.path.join(cwd, folder, name + suffix) for folder in folders for suffix in suffixes):
        if "\0" not in path and shutil.which(path):
            return path
    raise CannotStart(f"`{name}` was not found, or is not executable. Install it, or correct the command.")


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat a request to terminate as Ctrl-C, so that children are ended first."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def end_tree(pid: int) -> None:
    """Kill a process and all its descendants."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()


class _OutputReader(threading.Thread):
    """Drains a pipe and keeps its end."""

    def __init__(self, pipe: IO[bytes], on_line: Callable[[str], None] | None) -> None:
        super().__init__(daemon=True)
        self._pipe, self._on_line = pipe, on_line
        self._tail, self._was_cut = b"", False
        self._pipe_name = f"pipe:[{os.fstat(pipe.fileno()).st_ino}]"
        self.start()

    def run(self) -> None:
        unfinished = b""
        with self._pipe:
            while chunk := os.read(self._pipe.fileno(), 65_536):
                self._was_cut |= len(self._tail) + len(chunk) > _KEPT_BYTES
                self._tail = (self._tail + chunk)[-_KEPT_BYTES:]
                whole, _, unfinished = (unfinished + chunk).rpartition(b"\n")
                unfinished = unfinished[-_KEPT_BYTES:]
                self._pass_on(whole)
        self._pass_on(unfinished)

    def finish(self) -> None:
        self.join(1)
        if self.is_alive():  # a daemon that left the process group and dropped the marker holds the pipe
            for pid in _processes_writing_to(self._pipe_name):
                end_tree(pid)
            self.join(2)

    def masked(self, secrets: Collection[str], folders: Sequence[Path]) -> str:
        plain = _plain(self._tail)
        text = without_secrets(relative_to(folders, plain), secrets)
        margin = len(relative_to(folders, plain[:_MARGIN])) if self._was_cut else 0
        start = max(len(text) - MAX_OUTPUT, margin)
        return f"[earlier output left out]\n{text[start:]}" if start else text

    def _pass_on(self, lines: bytes) -> None:
        if self._on_line:
            for line in _plain(lines).split("\n"):
                self._on_line(line)


def relative_to(folders: Sequence[Path], text: str) -> str:
    """This comes before masking, which can take a folder's generated name for a secret."""
    for folder in folders:
        text = text.replace(f"{folder}{os.sep}", "")
        text = re.sub(rf"{re.escape(str(folder))}(?![\w-]|\.\w)", ".", text)
    return text


def without_secrets(text: str, secrets: Collection[str]) -> str:
    """Mask these values, and whatever else looks like a secret."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return mask(text)


def _plain(output: bytes) -> str:
    return decode(_ESCAPES.sub(b"", output)).replace("\r\n", "\n").replace("\r", "\n")


def _end_marked(group: int, marker: str) -> None:
    if group and sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    give_up = time.monotonic() + 5
    while (survivors := list(_processes_with_variable(marker))) and time.monotonic() < give_up:
        for pid in survivors:
            end_tree(pid)


def _processes_with_variable(marker: str) -> Iterator[int]:
    import psutil

    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if marker in psutil.Process(pid).environ():
                yield pid


def _processes_writing_to(pipe_name: str) -> Iterator[int]:
    """The processes that can write to a pipe. Only Linux tells."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (folder / "fd").iterdir():
                if os.readlink(link) == pipe_name and link.lstat().st_mode & 0o200:
                    yield int(folder.name)
