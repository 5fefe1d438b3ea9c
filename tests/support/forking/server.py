"""Loads githarness once, and forks a process for each call of `client.py`."""

import atexit
import gc
import marshal
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress

from tests.support.forking.client import conditions
from tests.support.forking.preload import preload


def serve(listener):
    """Returns only in a fork, with its call."""
    connections = {}  # by the process id of the fork that works for each
    ends = {}  # files that become readable when these processes end
    while True:
        ready, _, _ = select.select([sys.stdin, listener, *connections.values(), *ends.values()], [], [])
        for pid in list(ends):
            # A client sends nothing after its call, so it was killed if its connection is readable.
            if sys.stdin in ready or connections[pid] in ready or ends[pid] in ready:
                if ends[pid] not in ready:
                    os.kill(pid, signal.SIGKILL)
                    with suppress(ProcessLookupError):  # it may have no group yet
                        os.killpg(pid, signal.SIGKILL)
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                os.close(ends.pop(pid))
                with connections.pop(pid) as connection, suppress(OSError):
                    connection.sendall(code.to_bytes(4, signed=True))
        if sys.stdin in ready:
            os._exit(0)
        if listener not in ready:
            continue
        connection, files = listener.accept()[0], []
        with suppress(OSError, EOFError):  # the client may be killed at any moment
            size, files, _, _ = socket.recv_fds(connection, 4, 4)
            needed, *call = marshal.loads(connection.recv(int.from_bytes(size), socket.MSG_WAITALL))
            if needed == conditions():
                if not (pid := os.fork()):
                    for held in (listener, connection, *connections.values()):
                        held.close()
                    return files, *call
                connections[pid], ends[pid] = connection.dup(), os.pidfd_open(pid)
                connection.sendall(pid.to_bytes(4))
        connection.close()
        for file in files:
            os.close(file)


def take_over(files, pid, python, arguments, variables, umask):
    """Make this process what the client would have been."""
    os.setsid()
    os.umask(umask)
    os.fchdir(files[3])
    for number, (name, mode) in enumerate({"stdin": "r", "stdout": "w", "stderr": "w"}.items()):
        os.dup2(files[number], number)
        buffering, errors = 1 if name == "stderr" else -1, getattr(sys, name).errors
        setattr(sys, name, open(number, mode, buffering, errors=errors, closefd=False))  # noqa: SIM115
    for file in files:
        os.close(file)
    os.environb.clear()
    os.environb.update(variables)
    time.tzset()
    tempfile.tempdir = None
    sys.argv, sys.executable = ["githarness", *arguments], python
    # Others know this run by the client's id, and its ancestors are the client's.
    own_pid = os.getpid
    os.getpid = lambda: pid
    os.register_at_fork(after_in_child=lambda: setattr(os, "getpid", own_pid))


def run():
    """End as Python does, but without taking apart every module that was loaded."""
    from githarness.cli import main

    code = 0
    try:
        main()
    except SystemExit as stop:
        code = stop.code or 0
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            code = 120
    os._exit(code)


if __name__ == "__main__":
    gc.disable()
    preload()
    gc.freeze()  # or each fork would copy every page that the collector visits
    print("ready", flush=True)
    take_over(*serve(socket.socket(fileno=int(sys.argv[1]))))
    gc.enable()
    run()
