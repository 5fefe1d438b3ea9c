"""Quick starts of the command line, most of whose time in a test would otherwise go to imports.

`server.py` loads githarness once, and forks a process for each call. `client.py` stands in for the `githarness`
program, and for the interpreter that hooks and background runs start. It lends that process its arguments,
folder, variables and streams, and ends as that process ends.

A test that is about starting a process takes the mark `fresh`, or runs `sys.executable` itself.
`pytest --fresh` treats every test so, as do systems other than Linux.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.forking.client import READ_AT_START

HERE = Path(__file__).parent


def is_supported():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return " " not in sys.executable and len(sys.executable) < 120  # as the client's first line requires


@contextmanager
def running_fork_server():
    """Yields a folder for PATH. The server has none of the variables that a test could depend on."""
    kept = {name: value for name, value in os.environb.items() if name.startswith((*READ_AT_START, b"PATH"))}
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        client = Path(folder, "bin/githarness")
        client.parent.mkdir()
        client.write_text(f"#!{sys.executable} -IS\n{(HERE / 'client.py').read_text()}")
        client.chmod(0o755)
        Path(folder, "bin/githarness-python").symlink_to(client)
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.forking.server", str(listener.fileno())],
            cwd=HERE.parents[2],
            env=kept,
            stdin=subprocess.PIPE,  # it ends when this closes
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        listener.close()
        with server:
            assert server.stdout.readline() == b"ready\n"
            yield client.parent
