"""Real Redis and PostgreSQL servers on loopback, each with a fresh store."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import Process

MISSING = [program for program in ("redis-server", "initdb") if not shutil.which(program)]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Redis:
    """It keeps nothing, so a restart loses every message."""

    def __init__(self, folder):
        self._folder, self._port = folder, _free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self._process = Process(command, self._folder / "redis.log", cwd=self._folder)
        self._process.wait_to_print("Ready to accept connections")

    def kill(self):
        self._process.kill()


@contextmanager
def running_redis(folder):
    redis = Redis(folder)
    try:
        redis.start()
        yield redis
    finally:
        redis.kill()


@contextmanager
def running_postgres():
    """Yields its URL."""
    programs, port = Path(shutil.which("initdb")).resolve().parent, _free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL does not run as root
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        create = [programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([*create, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **options)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        process = Process(command, Path(folder, "log"), **options)
        try:
            process.wait_to_print("ready to accept connections")
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            process.stop()
