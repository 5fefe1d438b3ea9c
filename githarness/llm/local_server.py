"""llama.cpp's server, started on loopback for one run."""

import logging
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from githarness.llm.budget import Budget
from githarness.llm.errors import ModelError, Unreachable
from githarness.llm.routing import Model
from githarness.llm.window import get_json
from githarness.processes import clean_environment, end_tree
from githarness.text import decode, shorten
from githarness.threads import in_background

log = logging.getLogger(__name__)


class LocalServer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def start(self, budget: Budget) -> Model:
        """Wait until the model is loaded, and return it with its address and key."""
        program = shutil.which("llama-server")
        if not program:
            raise Unreachable(
                "The provider local needs `llama-server`; install llama.cpp and put it on PATH."
            )
        port, key = _free_port(), secrets.token_hex(24)
        window = self._model.window or self._model.provider.window
        command = [program, *_source(self._model.name), "--host", "127.0.0.1", "--port", str(port)]
        command += ["--ctx-size", str(window), "--parallel", "1"]
        # The key travels in the environment because any user can read a command line.
        environment = clean_environment() | {"LLAMA_API_KEY": key}
        if "HF_TOKEN" in os.environ:
            environment["HF_TOKEN"] = os.environ["HF_TOKEN"]
        # The server may grant less than was asked, so its window is probed.
        running = replace(self._model, base_url=f"http://127.0.0.1:{port}/v1", key=key, window=None)
        with tempfile.TemporaryFile() as output:
            with self._lock:
                if self._stopped:
                    raise ModelError("The run ended before llama-server started.")
                log.debug("Starting llama-server on port %d", port)
                try:
                    self._process = process = subprocess.Popen(
                        command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                    )
                except OSError as error:
                    raise Unreachable(f"llama-server did not start ({error}); reinstall llama.cpp.") from None
            if budget.wait_for(in_background(lambda: _becomes_healthy(running, process))):
                return running
            output.seek(0)
            raise ModelError(
                f"llama-server could not load {running.label} ({_complaint(decode(output.read()))}); "
                "check `models.model`."
            )

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process and self._process.poll() is None:
                end_tree(self._process.pid)
                self._process.wait()


def _becomes_healthy(model: Model, process: subprocess.Popen[bytes]) -> bool:
    while process.poll() is None:
        if get_json(model, "/health"):
            return True
        time.sleep(0.05)
    return False


def _source(name: str) -> list[str]:
    path = Path(os.path.expanduser(name))
    if os.path.isfile(path):
        return ["--model", str(path.resolve())]
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", name) and not name.lower().endswith(".gguf"):
        return ["-hf", name]
    raise ModelError(
        f"The model file {name} does not exist; set `models.model` to a GGUF file or a hub name (owner/model)."
    )


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _complaint(output: str) -> str:
    lines = output.strip().splitlines() or ["it gave no reason"]
    return shorten(next((line for line in lines if "error" in line.lower()), lines[-1]), 300)
