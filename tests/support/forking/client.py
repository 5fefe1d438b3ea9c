"""Stands in for `githarness` and, as `githarness-python`, for `python -m githarness`.

It runs for every call, so it imports only modules that are written in C.
"""

import _signal
import _socket
import marshal
import posix
import resource
import sys

READ_AT_START = (b"PYTHON", b"LC_", b"LANG", b"LD_")
FORWARDED = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP)


def conditions():
    """What a process takes on when it starts. A fork will do only if the server started with the same."""
    limits = (resource.RLIMIT_FSIZE, resource.RLIMIT_AS, resource.RLIMIT_NOFILE)
    return (
        {name: value for name, value in posix.environ.items() if name.startswith(READ_AT_START)},
        [resource.getrlimit(limit) for limit in limits],
        posix.getuid(),
    )


def run_forked(folder, arguments):
    """Returns if the call needs an interpreter of its own."""
    connection = _socket.socket(_socket.AF_UNIX)
    umask = posix.umask(0)
    posix.umask(umask)
    python = f"{folder}/githarness-python"
    call = marshal.dumps((conditions(), posix.getpid(), python, arguments, posix.environ, umask))
    files = b"".join(file.to_bytes(4, sys.byteorder) for file in (0, 1, 2, posix.open(".", posix.O_PATH)))
    try:
        connection.connect(f"{folder}/../socket")
    except OSError:  # as in a sandbox
        return
    connection.sendmsg([len(call).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, files)])
    connection.sendall(call)
    if not (pid := int.from_bytes(connection.recv(4))):
        return
    for number in FORWARDED:
        _signal.signal(number, lambda number, _: forward(pid, number))
    status = connection.recv(4)
    code = int.from_bytes(status, signed=True) if status else -_signal.SIGKILL
    if code < 0:
        if -code in FORWARDED:
            _signal.signal(-code, _signal.SIG_DFL)
        posix.kill(posix.getpid(), -code)
    posix._exit(code)


def forward(pid, number):
    try:
        posix.kill(pid, number)
    except ProcessLookupError:  # its exit code is on the way
        return


def main():
    folder, _, name = sys.argv[0].rpartition("/")
    command = ["-P", "-m", "githarness", *sys.argv[1:]] if name == "githarness" else sys.argv[1:]
    words = command
    while words[:1] in (["-E"], ["-P"]):
        words = words[1:]
    # A fork could not join the session of a terminal.
    if words[:2] == ["-m", "githarness"] and not any(map(posix.isatty, (0, 1, 2))):
        run_forked(folder, words[2:])
    posix.execv(sys.executable, [sys.executable, *command])


if __name__ == "__main__":
    main()
