"""Sending one request to a model's API. The SDK is slow to import, so it is loaded only where it is used."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import httpx2

from githarness.llm.anthropic_messages import version_header

if TYPE_CHECKING:
    import openai

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "githarness"}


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
        # Anthropic's SDK takes three times as long to import as OpenAI's, and would add only this header.
        merged = httpx2.Headers({**_HEADERS, **version_header(body["model"])})
        merged.update(headers)
        request = http.build_request("POST", base_url + path, json=body, headers=merged, timeout=timeout)
        return http.send(request, stream=True)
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

    class Client(openai.OpenAI):
        @property
        def default_headers(self) -> dict[str, str | openai.Omit]:
            """Leaves out what the SDK reads from OPENAI_* variables, which is meant for OpenAI alone."""
            return dict(_HEADERS)

    return Client
