"""Running the command line at a real pseudo-terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest


def at_terminal(project, *arguments, typed=""):
    """The exit code and what appeared on the screen."""
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "githarness", *arguments]
    process = subprocess.Popen(command, cwd=project.root, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.write(screen, typed.encode())
    output = b""
    with suppress(OSError):  # how Linux reports that the other end has closed
        while chunk := os.read(screen, 4096):
            output += chunk
    os.close(screen)
    return process.wait(60), output.decode()
