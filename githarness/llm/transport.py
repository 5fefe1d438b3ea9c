"""One model's HTTP for one run: credentials, and waits that end with the deadline. It is slow to import."""

import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Any

import httpx2

from githarness.llm.backend import FailedCall
from githarness.llm.budget import Budget
from githarness.llm.connection import (
    client_options,
    key_of,
    renew_key,
    request_headers,
    why_unreachable,
    without_credentials,
)
from githarness.llm.errors import RUN_ENDED, ModelError, Unreachable
from githarness.llm.response import Response
from githarness.llm.routing import Model
from githarness.llm.sdk import send
from githarness.text import decode
from githarness.threads import in_background

_LARGEST_RESPONSE = 16_000_000
_WAKING_SECONDS = 0.1


class Transport:
    def __init__(self, model: Model, budget: Budget, connect_seconds: float, closed: threading.Event) -> None:
        """Once `closed` is set, nothing is sent or waited for."""
        self._model = model
        self._budget = budget
        self._closed = closed
        self._reached = threading.Event()
        self._connect_seconds = connect_seconds
        self._first_tried: float | None = None
        self._sockets: list[socket.socket] = []
        self._exchanges: set[Future[Response]] = set()
        self.seconds_unanswered = 0.0
        try:
            self._http = httpx2.Client(event_hooks={"request": [self._watch]}, **client_options(model))
        except Unreachable as problem:
            raise FailedCall(problem, "unreachable", is_lasting=True) from None

    @property
    def was_reached(self) -> bool:
        return self._reached.is_set()

    def post(self, body: Mapping[str, Any], stage: str, path: str = "/chat/completions") -> Response:
        """Send the request and wait. The SDK's timeouts cover neither DNS nor keep-alive bytes."""
        exchange = in_background(lambda: self._deliver(path, body, stage))
        self._exchanges.add(exchange)
        exchange.add_done_callback(self._exchanges.discard)
        while not wait([exchange], 0.05 if self.was_reached else 0.01).done:
            self._budget.check_time()
            if self._closed.is_set():
                raise ModelError(RUN_ENDED)
            if not self.was_reached and self._first_tried is not None:
                self.seconds_unanswered = self._budget.clock.monotonic() - self._first_tried
                if self.seconds_unanswered > self._connect_seconds:
                    raise self._unreachable(f"no connection within {self._connect_seconds:.2g} s")
        if self._closed.is_set():  # Disconnecting can make a reply look broken, or even complete.
            raise ModelError(RUN_ENDED)
        return exchange.result()

    def close(self) -> None:
        """Disconnect. Closing alone would leave a connection open while another thread waits on it."""
        for connection in self._sockets.copy():
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        # The waiting threads must wake before their descriptors can be given to other files.
        wait(self._exchanges.copy(), _WAKING_SECONDS)
        self._http.close()

    def _watch(self, request: httpx2.Request) -> None:
        # The wait starts here, since importing the SDK and running the key's command are not the network's fault.
        if self._first_tried is None:
            self._first_tried = self._budget.clock.monotonic()
        request.extensions["trace"] = self._trace

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._sockets.append(details["return_value"].get_extra_info("socket"))
        # Reaching a proxy is not yet reaching the endpoint.
        if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
            self._reached.set()

    def _unreachable(self, complaint: str) -> FailedCall:
        return FailedCall(
            Unreachable(why_unreachable(self._model, complaint)), "unreachable", is_lasting=True
        )

    def _deliver(self, path: str, body: Mapping[str, Any], stage: str) -> Response:
        """Exchange once more if the first connection was dropped, or the key had expired."""
        model = self._model
        try:
            key = key_of(model)
        except ModelError as problem:
            raise FailedCall(problem, "no-key", is_lasting=True) from None
        response = self._exchange(path, body, stage)
        if not self.was_reached or (response.status == 401 and renew_key(model, key)):
            response = self._exchange(path, body, stage)
        if not self.was_reached:
            raise self._unreachable(decode(response.content))
        return response

    def _exchange(self, path: str, body: Mapping[str, Any], stage: str) -> Response:
        if self._closed.is_set():
            raise ModelError(RUN_ENDED)
        seconds = min(self._budget.seconds_left, 86_400) + 1
        timeout = httpx2.Timeout(seconds, connect=max(self._connect_seconds, 10))
        headers = request_headers(self._model) | {"X-Githarness-Stage": stage}
        try:
            with closing(send(self._http, self._model.base_url, path, body, headers, timeout)) as response:
                content = self._read(response)
        except httpx2.HTTPError as error:
            was_sent = self.was_reached and not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            return Response(None, (str(error) or type(error).__name__).encode(), broke_off=was_sent)
        if response.status_code != 200:
            content = without_credentials(self._model, decode(content)).encode()
        return Response(response.status_code, content, response.headers)

    def _read(self, response: httpx2.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_bytes():
            self._budget.check_time()
            content += chunk
            if self._closed.is_set() or len(content) > _LARGEST_RESPONSE:
                raise ModelError(f"The reply of {self._model.label} did not end; check `models.base_url`.")
        return bytes(content)
