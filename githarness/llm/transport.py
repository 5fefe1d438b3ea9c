"""The chat back end's HTTP, through the openai SDK. It has its own module because it is slow to import."""

import ssl
import threading
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import closing
from typing import Any

import httpx2
import openai

from githarness.llm.backend import FailedCall
from githarness.llm.budget import Budget
from githarness.llm.chat import Response
from githarness.llm.errors import RUN_ENDED, ModelError, Unreachable
from githarness.llm.routing import Model, is_loopback
from githarness.threads import in_background

_LARGEST_RESPONSE = 16_000_000


class _Sdk(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Leaves out what the SDK reads from OPENAI_* variables, which is meant for OpenAI alone."""
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "githarness"}


class Transport:
    def __init__(self, model: Model, budget: Budget, connect_seconds: float, closed: threading.Event) -> None:
        """Once `closed` is set, nothing is sent or waited for."""
        self._model = model
        self._budget = budget
        self._closed = closed
        self._reached = threading.Event()
        self._authorization = f"Bearer {model.key}" if model.key else openai.omit
        try:
            http = httpx2.Client(
                follow_redirects=False,
                trust_env=not is_loopback(model.base_url),  # a proxy would carry local prompts away
                # Plain HTTP needs no certificates, which are slow to load.
                verify=model.base_url.lower().startswith("https") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                event_hooks={"request": [lambda request: request.extensions.update(trace=self._trace)]},
            )
            self._sdk = _Sdk(api_key="unused", base_url=model.base_url, max_retries=0, http_client=http)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            problem = Unreachable(
                f"No connection to {model.host} can be set up ({type(error).__name__}); "
                "check `models.base_url` and the proxy and certificate variables."
            )
            raise FailedCall(problem, "unreachable") from None
        self._connect_seconds = connect_seconds
        self._opened = self._budget.clock.monotonic()
        self.seconds_unanswered = 0.0

    @property
    def was_reached(self) -> bool:
        return self._reached.is_set()

    def post(self, body: Mapping[str, Any], stage: str) -> Response:
        """Send the request and wait. The SDK's timeouts cover neither DNS nor keep-alive bytes."""
        exchange = in_background(lambda: self._exchange(body, stage))
        while not wait([exchange], 0.05 if self.was_reached else 0.01).done:
            self._budget.check_time()
            if self._closed.is_set():
                raise ModelError(RUN_ENDED)
            if not self.was_reached:
                self.seconds_unanswered = self._budget.clock.monotonic() - self._opened
                if self.seconds_unanswered > self._connect_seconds:
                    return Response(None, f"no connection within {self._connect_seconds:.2g} s".encode())
        return exchange.result()

    def close(self) -> None:
        self._sdk.close()

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        # Reaching a proxy is not yet reaching the endpoint.
        if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
            self._reached.set()

    def _exchange(self, body: Mapping[str, Any], stage: str) -> Response:
        if self._closed.is_set():
            raise ModelError(RUN_ENDED)
        seconds = min(self._budget.seconds_left, 86_400) + 1
        try:
            # `post` spares the import of the SDK's resources and types.
            response = self._sdk.post(
                "/chat/completions",
                body=body,
                cast_to=httpx2.Response,
                stream=True,
                options={
                    "headers": {"Authorization": self._authorization, "X-Githarness-Stage": stage},
                    "timeout": httpx2.Timeout(seconds, connect=max(self._connect_seconds, 10)),
                },
            )
            assert isinstance(response, httpx2.Response)
            with closing(response):
                return Response(response.status_code, self._read(response), response.headers)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.content, error.response.headers)
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            was_sent = self.was_reached and not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            return Response(None, (str(cause) or type(cause).__name__).encode(), broke_off=was_sent)

    def _read(self, response: httpx2.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_bytes():
            self._budget.check_time()
            content += chunk
            if self._closed.is_set() or len(content) > _LARGEST_RESPONSE:
                raise ModelError(f"The reply of {self._model.label} did not end; check `models.base_url`.")
        return bytes(content)
