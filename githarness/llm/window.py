"""Asking a self-hosted server how long a prompt may be. Some cut a longer one without a word."""

import json
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from githarness.llm.routing import Model
from githarness.threads import run_parallel

_OLLAMA_PORT = 11434
_OLLAMA_WINDOW = 4096
_PATHS = ("/props", "/v1/models", "/api/ps")


class Window:
    """A server that answers late still corrects the size for later prompts."""

    def __init__(self, model: Model, patience: float) -> None:
        self._model = model
        paths = _PATHS if model.is_self_hosted and not model.window else ()
        self._probes = run_parallel([partial(get_json, model, path) for path in paths], len(paths))
        wait(self._probes, patience)

    @property
    def tokens(self) -> int:
        model = self._model
        if not self._probes:
            return model.window or model.provider.window
        props, served, loaded = (probe.result() if probe.done() else None for probe in self._probes)
        reported = [
            _at(props, "default_generation_settings", "n_ctx"),
            *(_at(each, "max_model_len") for each in _named(_at(served, "data"), "id", model.name)),
            *(_at(each, "context_length") for each in _named(_at(loaded, "models"), "name", model.name)),
        ]
        is_ollama = (
            model.provider.name == "ollama"
            or urlsplit(model.base_url).port == _OLLAMA_PORT
            or isinstance(_at(loaded, "models"), list)
        )
        assumed = _OLLAMA_WINDOW if is_ollama else model.provider.window
        return next((size for size in reported if isinstance(size, int) and size > 0), assumed)


def get_json(model: Model, path: str) -> Any:
    """None unless the server answers 200 with JSON. Needs no SDK, and follows no redirect or proxy."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    url = urlsplit(model.base_url)
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    headers = {"Authorization": f"Bearer {model.key}"} if model.key else {}
    with suppress(OSError, HTTPException, ValueError), closing(connect(model.host, timeout=5)) as connection:
        connection.request("GET", url.path.removesuffix("/v1") + path, headers=headers)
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
