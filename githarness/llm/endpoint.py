"""One model for one run: sizing, paying for and retrying its calls."""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pydantic import BaseModel

from githarness.llm.budget import SMALLEST_REPLY, Budget, Tokens, estimate_tokens
from githarness.llm.dialect import Dialect
from githarness.llm.errors import BadReply, ModelError, OutOfBudget, TooLarge, Unreachable
from githarness.llm.local_server import LocalServer
from githarness.llm.responses import Message, Response, text_of
from githarness.llm.routing import Model
from githarness.llm.tool_calls import ToolSchema
from githarness.llm.window import Window
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten

if TYPE_CHECKING:
    from githarness.llm.transport import Transport

log = logging.getLogger(__name__)

RETRY_PAUSES = (0.5, 1.5)
_REPLY_TOKENS: dict[Mode, int] = {"standard": 8_192, "think": 32_768, "think_max": 65_536}
_FRAMING_TOKENS = 64  # a chat template's own tokens
_PROBE_SECONDS = 0.25
_BOOKING_SECONDS = 5
_LASTING_FAILURES = {
    401: "check the key",
    402: "check the account's credit or budget",
    403: "check what the key may use",
    404: "check the model's name and `models.base_url`",
} | dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed, so set the final `models.base_url`")


class Endpoint:
    def __init__(
        self,
        model: Model,
        budget: Budget,
        connect_seconds: Callable[[], float],
        on_event: Callable[..., None] | None,
    ) -> None:
        self.model = model
        self._budget = budget
        self._connect_seconds = connect_seconds
        self._on_event = on_event
        self._dialect = Dialect(model)
        self._server = LocalServer(model) if model.provider.name == "local" else None
        self._lock = threading.Lock()
        self._window: Window | None = None
        self._transport: Transport | None = None
        self._failure: ModelError | None = None
        self._closed = threading.Event()
        self._unbooked: set[Future[None]] = set()

    @property
    def seconds_unanswered(self) -> float:
        """How long the run has waited in vain for a connection."""
        transport = self._transport
        return transport.seconds_unanswered if transport and not transport.was_reached else 0.0

    def prompt_capacity(self, mode: Mode) -> int:
        window = self._window_tokens()
        return max(0, window - _reply_room(window, mode) - _FRAMING_TOKENS)

    def complete(
        self,
        stage: str,
        messages: Sequence[Message],
        mode: Mode,
        reply: type[BaseModel] | None,
        tools: Sequence[ToolSchema] = (),
    ) -> Message:
        window = self._window_tokens()
        size = _FRAMING_TOKENS + sum(map(_size_of, messages))
        size += estimate_tokens(json.dumps(list(tools))) if tools else 0
        room = min(_reply_room(window, mode), window - size)
        if room < min(SMALLEST_REPLY, window // 8):
            raise TooLarge(
                f"A prompt of about {size:,} tokens does not fit the {window:,}-token window of "
                f"{self.model.label}; give the server a larger one and set `models.context_window`."
            )
        pauses = iter(RETRY_PAUSES)
        while True:
            response, was_rationed = self._send(stage, messages, mode, reply, tools, size, room)
            if response is None:
                continue
            if (message := response.message) is not None:
                return self._finished(message, response, was_rationed)
            failure = self._explain(response)
            pause = next(pauses, None)
            is_offline = response.status is None and not self._connection().was_reached
            if pause is not None and response.is_transient and not response.is_overflow and not is_offline:
                pause = max(response.retry_after, pause * random.uniform(0.75, 1))
                if pause < self._budget.seconds_left:
                    log.debug("Retrying in %.1f s: %s", pause, failure)
                    self._closed.wait(min(pause, threading.TIMEOUT_MAX))
                    continue
            if isinstance(failure, Unreachable) or response.status in _LASTING_FAILURES:
                self._failure = failure
            raise failure

    def close(self) -> None:
        """Cuts off the calls that other threads have under way, and waits until those are booked."""
        self._failure = ModelError("The run ended before the model answered.")
        self._closed.set()
        if self._server:
            self._server.stop()
        if self._transport:
            self._transport.close()
        wait(self._unbooked.copy(), _BOOKING_SECONDS)

    @contextmanager
    def _holding_up_close(self) -> Iterator[None]:
        booked: Future[None] = Future()
        self._unbooked.add(booked)
        try:
            yield
        finally:
            self._unbooked.remove(booked)
            booked.set_result(None)

    def _check_alive(self) -> None:
        if self._failure:
            raise type(self._failure)(str(self._failure))
        self._budget.check_time()

    def _window_tokens(self) -> int:
        with self._lock:
            self._check_alive()
            if not self._window:
                if self._server:
                    try:
                        self.model = self._server.start(self._budget)
                    except ModelError as failure:
                        self._failure = failure
                        raise
                patience = 5 if self._server else _PROBE_SECONDS
                self._window = Window(self.model, min(patience, self._budget.seconds_left))
                log.debug("%s has a window of %d tokens", self.model.label, self._window.tokens)
            return self._window.tokens

    def _connection(self) -> "Transport":
        from githarness.llm.transport import Transport

        with self._lock:
            self._check_alive()
            if not self._transport:
                self._transport = Transport(self.model, self._budget, self._connect_seconds(), self._closed)
            return self._transport

    def _send(
        self,
        stage: str,
        messages: Sequence[Message],
        mode: Mode,
        reply: type[BaseModel] | None,
        tools: Sequence[ToolSchema],
        size: int,
        room: int,
    ) -> tuple[Response | None, bool]:
        """The response (None: send it again without a rejected parameter), and whether the budget cut `room`."""
        held = self._budget.reserve(self.model, size, room)
        transport, response, started = None, None, time.monotonic()
        with self._holding_up_close():
            try:
                body = self._dialect.body(messages, mode, reply, held.output_tokens, tools)
                transport = self._connection()
                response = transport.post(body, stage)
            finally:
                # A request abandoned at the deadline or by Ctrl-C is still billed.
                abandoned = Tokens(size, 0) if transport and transport.was_reached else None
                used = response.tokens(size) if response else abandoned
                cost = self._budget.settle(held, used, stage)
                if transport:
                    self._report(stage, response, used or Tokens(0, 0), cost, time.monotonic() - started)
        is_mendable = not response.is_overflow and self._dialect.learn(body, response.blame)
        return None if is_mendable else response, held.output_tokens < room

    def _report(
        self, stage: str, response: Response | None, used: Tokens, cost: float | None, seconds: float
    ) -> None:
        outcome = _outcome(response)
        log.debug("%s: %s in %.2f s from %s, %s", stage, outcome, seconds, self.model.label, used)
        if self._on_event:
            self._on_event(
                "model.finished",
                stage=stage,
                model=self.model.label,
                inputTokens=used.input,
                outputTokens=used.output,
                costUsd=cost,
                ms=round(seconds * 1000),
                outcome=outcome,
            )

    def _finished(self, message: Message, response: Response, was_rationed: bool) -> Message:
        label = self.model.label
        if response.finish_reason == "length" and was_rationed:
            raise OutOfBudget(
                f"The budget ran out while {label} was replying; "
                "raise `cost.per_task_limit`, `cost.per_task_tokens` or `cost.monthly_budget`."
            )
        if response.finish_reason == "length":
            raise TooLarge(f"The reply of {label} was cut off at the token limit; review less at once.")
        if message.get("refusal") or response.finish_reason in ("content_filter", "refusal"):
            raise BadReply(f"{label} refused to answer; try another model or set `models.fallback`.")
        return message

    def _explain(self, response: Response) -> ModelError:
        model, said = self.model, response.complaint
        said = shorten(mask(said.replace(model.key, "[key]") if model.key else said), 200).rstrip(".")
        if response.status is None:
            return Unreachable(
                f"Could not reach {model.host} ({said}); check the network and that the server is running."
            )
        if response.is_overflow:
            return TooLarge(
                f"The prompt is too long for {model.label} ({said}); set `models.context_window`."
            )
        if response.status == 200:
            return BadReply(f"{model.label} sent no reply ({said}); try again, or check `models.base_url`.")
        usual = "try again later or set `models.fallback`" if response.is_transient else "check `[models]`"
        remedy = _LASTING_FAILURES.get(response.status, usual)
        if response.status == 401:
            remedy += f" in {model.key_variable}"
        return ModelError(f"{model.label} answered {response.status} ({said}); {remedy}.")


def _reply_room(window: int, mode: Mode) -> int:
    return min(_REPLY_TOKENS[mode], window // (4 if mode == "standard" else 3))


def _size_of(message: Message) -> int:
    calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else ""
    return estimate_tokens(text_of(message) + calls + str(message.get("reasoning_content") or ""))


def _outcome(response: Response | None) -> str:
    if response is None:
        return "abandoned"
    if response.message is not None:
        return "cut-off" if response.finish_reason == "length" else "answered"
    return {None: "unreachable", 200: "empty"}.get(response.status, f"http-{response.status}")
