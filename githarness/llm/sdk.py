"""Sending one request to a model's API. The SDK is slow to import, so it is loaded only where it is used."""

import sys
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

import httpx2

from githarness.llm.anthropic_messages import version_header

if TYPE_CHECKING:
    import openai

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "githarness"}
# These packages define hundreds of models that we never use, and take three quarters of the SDK's import.
_UNUSED_PACKAGES = ("openai.types", "openai.types.responses")
_importing = threading.Lock()


def import_openai() -> None:
    """Import the SDK. Its unused packages are still there, but load only if a name is asked of them."""
    with _importing:
        if "openai" not in sys.modules and (spec := find_spec("openai")):
            folders = spec.submodule_search_locations
            for name in _UNUSED_PACKAGES:
                folders = _defer_package(name, folders or [])
        import_module("openai")


def _defer_package(name: str, parent_folders: Iterable[str]) -> list[str]:
    """Register a package without running its `__init__`, and return its folders.

    `importlib.util.LazyLoader` cannot do this, since importing any submodule would set it off.
    """
    spec = PathFinder.find_spec(name, list(parent_folders))
    if not (spec and (loader := spec.loader) and (folders := spec.submodule_search_locations)):
        return []
    package = sys.modules[name] = module_from_spec(spec)
    parent, _, last = name.rpartition(".")
    if parent in sys.modules:
        setattr(sys.modules[parent], last, package)

    def load(attribute: str) -> Any:
        if PathFinder.find_spec(attribute, folders):
            return import_module(f"{name}.{attribute}")
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    return folders


def send(
    http: httpx2.Client,
    base_url: str,
    path: str,
    body: Mapping[str, Any],
    headers: Mapping[str, str],
    timeout: httpx2.Timeout,
) -> httpx2.Response:
    """The response, whatever its status, for the caller to read and close. Raises `httpx2.HTTPError`."""
    if path.endswith("/messages"):
        # Anthropic's SDK takes 1.5 s to import and 44 MB to install, and would add only this header.
        merged = httpx2.Headers({**_HEADERS, **version_header(body["model"])})
        merged.update(headers)
        request = http.build_request("POST", base_url + path, json=body, headers=merged, timeout=timeout)
        return http.send(request, stream=True)
    import_openai()
    import openai

    sdk = _openai_client()(api_key="unused", base_url=base_url, max_retries=0, http_client=http)
    has_key = any(name.lower() == "authorization" for name in headers)
    sent: dict[str, str | openai.Omit] = (
        dict(headers) if has_key else {**headers, "Authorization": openai.omit}
    )
    try:
        # `post` spares the import of the SDK's resources and types.
        response = sdk.post(
            path,
            body=body,
            cast_to=httpx2.Response,
            stream=True,
            options={"headers": sent, "timeout": timeout},
        )
        assert isinstance(response, httpx2.Response)
        return response
    except openai.APIStatusError as error:
        return error.response
    except openai.APIConnectionError as error:
        cause = error.__cause__
        if isinstance(cause, httpx2.HTTPError):
            raise cause from cause.__cause__
        raise httpx2.TransportError(str(cause or error)) from cause


@cache
def _openai_client() -> "type[openai.OpenAI]":
    import openai

    class OpenAIWithOwnHeaders(openai.OpenAI):
        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            """Leaves out what the SDK reads from OPENAI_* variables, which is meant for OpenAI alone."""
            return dict(_HEADERS)

    return OpenAIWithOwnHeaders
