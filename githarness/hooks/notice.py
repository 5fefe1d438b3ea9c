"""Writing a few lines to the terminal that a commit was made from, only while its shell waits at the prompt."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click
import psutil

from githarness.processes import ProcessId, is_alive

_SHELLS = {"sh", "bash", "zsh", "fish", "dash", "ash", "ksh", "mksh", "csh", "tcsh", "nu", "pwsh", "elvish"}
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 3  # for the prompt to come back once git has ended
_LONGEST_WAIT = 1800


def tell(ancestors: Sequence[ProcessId], news: Callable[[], Sequence[str]], *, may_wait: bool) -> bool:
    """Write what is still news once the shell is idle. False if it was not.

    `ancestors` are the hook's. With `may_wait`, it outwaits their git, which may have an editor open.
    """
    with suppress(psutil.Error, OSError, AttributeError):  # Windows has no terminal devices
        alive = [psutil.Process(ancestor[0]) for ancestor in ancestors if is_alive(ancestor)]
        shell = next(filter(_is_interactive_shell, alive), None)
        if not shell:
            return False
        gits = [process for process in alive if process.name() == "git"]
        started = git_last_seen = time.monotonic()
        while not _is_at_prompt(shell):
            now = time.monotonic()
            git_last_seen = now if any(git.is_running() for git in gits) else git_last_seen
            if not may_wait or now > min(git_last_seen + _GRACE_SECONDS, started + _LONGEST_WAIT):
                return False
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # the shell may still be drawing its prompt
        if (lines := news()) and _is_at_prompt(shell):
            _write_above_prompt(str(shell.terminal()), lines)
            return True
    return False


def _is_interactive_shell(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        options = process.cmdline()[1:]
        runs_script = any(
            (word[:1] == "-" and word[:2] != "--" and "c" in word) or (word[:1] != "-" and before[:2] != "--")
            for before, word in zip(["", *options], options, strict=False)
        )
        return process.name().lstrip("-") in _SHELLS and bool(process.terminal()) and not runs_script
    return False


def _is_at_prompt(shell: psutil.Process) -> bool:
    """Whether the terminal is the shell's own: a program that it runs gets a process group, or else shares its."""
    if (stat := Path(f"/proc/{shell.pid}/stat")).exists():
        foreground = stat.read_text().rpartition(")")[2].split()[5]
    else:
        foreground = subprocess.run(
            ["ps", "-o", "tpgid=", "-p", str(shell.pid)], capture_output=True, text=True
        ).stdout
    # After `exec vim`, the process is the same but is no shell.
    if foreground.strip() != str(shell.pid) or not _is_interactive_shell(psutil.Process(shell.pid)):
        return False
    # A key binding can run a full-screen program, such as a fuzzy finder, in the shell's own group.
    for child in shell.children():
        with suppress(ProcessLookupError):  # it has just ended
            if os.getpgid(child.pid) == shell.pid:
                return False
    return True


def _write_above_prompt(device: str, lines: Sequence[str]) -> None:
    with open(os.open(device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "w", encoding="utf-8") as terminal:
        plain = os.environ.get("TERM", "dumb") == "dumb"
        if plain or os.environ.get("NO_COLOR"):
            lines = list(map(click.unstyle, lines))
        text, count = "\r\n".join(lines), len(lines)
        if plain or count >= (os.get_terminal_size(terminal.fileno()).lines or 24):
            terminal.write(f"\r\n{text}\r\n")
            return
        # Make room below, insert unwrapped lines above the cursor's row, and go back to what is being typed.
        room, down = "\x1bD" * count + f"\x1b[{count}A", f"\x1b[{count}B"
        terminal.write(f"{room}\x1b7\r\x1b[{count}L\x1b[?7l{text}\x1b[?7h\x1b8{down}")
