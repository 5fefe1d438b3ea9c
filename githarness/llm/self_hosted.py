"""Servers that the user hosts: starting llama.cpp's for one run, and asking any of them for its window."""

import json
import logging
import os
import re
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from githarness.llm.budget import Budget
from githarness.llm.connection import request_headers, tls_context
from githarness.llm.errors import ModelError, Unreachable
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model
from githarness.processes import CannotStart, clean_environment, end_tree, find_own_program
from githarness.text import decode, shorten
from githarness.threads import in_background, run_parallel

log = logging.getLogger(__name__)

_OLLAMA_PORT = 11434
_LOADING_SECONDS = 300
_PATHS = ("/props", "/v1/models", "/api/ps")


class LocalServer:
    """llama.cpp's server, on loopback."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def start(self, budget: Budget) -> Model:
        """Wait until the model is loaded, and return it with its address and key."""
        try:
            program = find_own_program("llama-server")
        except CannotStart as error:
            raise Unreachable(f"The provider local needs llama.cpp. {error}") from None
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


class Window:
    """A model's window. It is asked for because some servers silently cut a longer prompt."""

    def __init__(self, model: Model, seconds: float, budget: Budget | None = None) -> None:
        """Waits `seconds` at most for an answer. A server that answers later still corrects `tokens`."""
        self._model = model
        paths = (_PATHS[:1] if model.window else _PATHS) if model.is_self_hosted else ()
        self._probes = run_parallel([partial(get_json, model, path) for path in paths], len(paths))
        wait(self._probes, seconds)
        if budget and paths == _PATHS and self._probes[-1].done():
            loaded = _at(self._probes[-1].result(), "models")
            if isinstance(loaded, list) and not _named(loaded, "name", model.name):
                self._probes[-1] = in_background(lambda: _load_in_ollama(model, budget.seconds_left))
                budget.wait_for(self._probes[-1])

    @property
    def drops_tools(self) -> bool:
        """llama.cpp accepts tools for a model whose chat template has no place for them, and never shows them."""
        props = self._probes[0].result() if self._probes and self._probes[0].done() else None
        return _at(props, "chat_template_caps", "supports_tools") is False

    @property
    def tokens(self) -> int:
        model = self._model
        if model.window or not self._probes:
            return model.window or model.provider.window
        props, served, loaded = (probe.result() if probe.done() else None for probe in self._probes)
        reported = [
            _at(props, "default_generation_settings", "n_ctx"),
            *(_at(entry, "max_model_len") for entry in _named(_at(served, "data"), "id", model.name)),
            *(_at(entry, "context_length") for entry in _named(_at(loaded, "models"), "name", model.name)),
        ]
        is_ollama = urlsplit(model.base_url).port == _OLLAMA_PORT or isinstance(_at(loaded, "models"), list)
        assumed = (
            PROVIDERS["ollama"] if is_ollama else model.provider
        ).server_window or model.provider.window
        return next((size for size in reported if isinstance(size, int) and size > 0), assumed)


def _load_in_ollama(model: Model, seconds: float) -> Any:
    """Ollama tells a model's window only once it is loaded, which the first request would wait for anyway."""
    get_json(model, "/api/chat", {"model": model.name, "messages": []}, min(seconds + 1, _LOADING_SECONDS))
    return get_json(model, "/api/ps") or {"models": []}


def get_json(model: Model, path: str, body: object = None, seconds: float = 5) -> Any:
    """None unless the server answers 200 with JSON. Needs no SDK, and follows no redirect or proxy."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    url = urlsplit(model.base_url)
    with suppress(OSError, HTTPException, ValueError, ModelError):
        connect = (
            partial(HTTPSConnection, context=tls_context(model)) if url.scheme == "https" else HTTPConnection
        )
        with closing(connect(model.host, timeout=seconds)) as connection:
            method, content = ("POST", json.dumps(body)) if body else ("GET", None)
            connection.request(method, url.path.removesuffix("/v1") + path, content, request_headers(model))
            with connection.getresponse() as response:
                if response.status == 200:
                    return json.loads(response.read(1_000_000))
    return None


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _named(entries: Any, key: str, name: str) -> list[Any]:
    listed = entries if isinstance(entries, list) else []
    return [entry for entry in listed if _at(entry, key) in (name, f"{name}:latest")]
