"""Asking a model within a budget: retries, one repair of a bad reply, then the fallback. Thread-safe."""

import json
import logging
import random
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pkgutil import resolve_name
from typing import NoReturn, Self, TypeVar

from pydantic import BaseModel

from githarness.llm.backend import (
    Backend,
    Completion,
    CompletionRequest,
    FailedCall,
    Message,
    ToolSchema,
    normalize_tool_calls,
    reasoning_of,
    text_of,
)
from githarness.llm.budget import SMALLEST_REPLY, Budget, Tokens, estimate_tokens
from githarness.llm.dialect import NATIVE_OUTPUT
from githarness.llm.errors import (
    RUN_ENDED,
    BadReply,
    ModelError,
    OutOfBudget,
    OutOfTime,
    TooLarge,
    Unreachable,
)
from githarness.llm.replies import final_answer_in, parse_reply
from githarness.llm.routing import Model, Route
from githarness.llm.text_tools import with_written_calls
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten
from githarness.threads import in_background

log = logging.getLogger(__name__)

T = TypeVar("T", bound=BaseModel)
R = TypeVar("R")

_mask_once = lru_cache(maxsize=256)(mask)  # each round of a loop sends the earlier messages again

_RETRY_PAUSES = (0.5, 1.5)
_NAMED_PAUSES = 6  # a rate limit that names its end is waited out this often, within the deadline
_LEAST_WINDOW_TO_THINK = 12_288  # a third of a smaller one cannot hold reasoning and an answer
_REPLY_TOKENS: dict[Mode, int] = {"standard": 8_192, "think": 32_768, "think_max": 65_536}
_FRAMING_TOKENS = 64  # a chat template's own tokens
_SETTLE_SECONDS = 5
_REPEATED_CHARACTERS = 8000  # of a broken reply, so that its repair loses none of its findings
_USUAL_REPLY_TOKENS = 2000


def preload(route: Route | None = None) -> None:
    """Import in the background what the first call needs, so that it is ready when the first prompt is."""
    provider = route.primary.provider if route else None

    def load() -> None:
        import_module("githarness.llm.transport")
        if not provider or provider.api != "messages":
            import_module("githarness.llm.sdk").import_openai()

    if not provider or provider.hosting != "program":
        in_background(load)


class Client:
    def __init__(
        self,
        route: Route,
        budget: Budget,
        *,
        connect_seconds: float = 10,
        on_event: Callable[..., None] | None = None,
    ) -> None:
        """`connect_seconds` is the whole wait for a first connection, shared with the fallback."""

        def endpoint(model: Model, seconds: Callable[[], float]) -> _Endpoint:
            backend = resolve_name(model.provider.backend)(model, budget, seconds)
            return _Endpoint(model, backend, budget, on_event)

        def rest() -> float:
            return max(connect_seconds - primary.backend.seconds_unanswered, connect_seconds / 4)

        share = connect_seconds * (2 / 3 if route.fallback and not route.fallback.is_local else 1)
        primary = endpoint(route.primary, lambda: share)
        self._endpoints = [primary, endpoint(route.fallback, rest)] if route.fallback else [primary]
        self._budget, self._cleanup = budget, ExitStack()
        self.answered_by: set[str] = set()

    def __enter__(self) -> Self:
        hostings = {endpoint.model.provider.hosting for endpoint in self._endpoints}
        if hostings & {"started", "program"} and threading.current_thread() is threading.main_thread():
            # By default these signals end Python on the spot, which would leave the child process running.
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) == signal.SIG_DFL:
                    self._cleanup.callback(signal.signal, number, signal.signal(number, _exit))
        for endpoint in self._endpoints:
            self._cleanup.callback(endpoint.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def prompt_capacity(self, mode: Mode) -> int:
        """Tokens that the system and user text may hold together, by `estimate_tokens`."""
        return self._with_fallback(lambda endpoint: endpoint.prompt_capacity(mode))

    def complete(
        self,
        stage: str,
        messages: Sequence[Message],
        mode: Mode = "standard",
        tools: Sequence[ToolSchema] = (),
    ) -> Message:
        """The assistant's message with its vendor fields, fit to be sent back in a later turn."""

        def attempt(endpoint: "_Endpoint") -> Message:
            message = endpoint.complete(stage, masked, mode, None, tools)
            self.answered_by.add(endpoint.model.label)
            return normalize_tool_calls(
                with_written_calls(message) if tools and not message.get("tool_calls") else message, messages
            )

        masked = [_masked(message) for message in messages]
        return self._with_fallback(attempt)

    def ask(
        self,
        stage: str,
        system: str,
        user: str,
        reply: type[T],
        *,
        mode: Mode = "standard",
        check: Callable[[T], None] | None = None,
    ) -> T:
        """One call for a structured reply. See `conclude`."""
        return self.conclude(stage, opening_messages(system, user), reply, mode=mode, check=check)

    def conclude(
        self,
        stage: str,
        messages: Sequence[Message],
        reply: type[T],
        *,
        mode: Mode = "standard",
        check: Callable[[T], None] | None = None,
        tools: Sequence[ToolSchema] = (),
        draft: str | None = None,
    ) -> T:
        """End a conversation with a structured reply. `tools` are declared, but may not be called.

        `draft` is a reply that the model has already given. `check` raises ValueError to have the model
        correct a reply that is well formed but wrong.
        """

        def read(text: str) -> T:
            if tools and with_written_calls({"content": text}).get("tool_calls"):
                raise ValueError("no more tools can be called")
            answer = parse_reply(text, reply)
            if check:
                check(answer)
            return answer

        def attempt(endpoint: "_Endpoint") -> T:
            def call(*repair: Message) -> str:
                masked = [_masked(message) for message in (*messages, *repair)]
                message = endpoint.complete(stage, masked, mode, reply, tools)
                written.insert(0, text_of(message).strip() or reasoning_of(message))
                # Text beside a call is a draft. The model has not answered while it still wants to look.
                return "" if message.get("tool_calls") else text_of(message)

            is_drafted, written = bool(drafts), list(drafts)
            text = drafts.pop() if drafts else call()
            try:
                answer = read(text)
            except ValueError as error:
                log.debug("%s: asking %s to repair its reply", stage, endpoint.model.label)
                is_drafted, repaired = False, call(*_repair(text, _problem(error)))
                try:
                    answer = read(repaired)
                except ValueError as again:
                    failure = BadReply(
                        f"{endpoint.model.label} twice gave an unusable reply ({_problem(again)}); "
                        "try a stronger model or set `models.fallback`."
                    )
                    failure.texts = tuple(written)
                    raise failure from None
            if not is_drafted:
                self.answered_by.add(endpoint.model.label)
            return answer

        drafts = [] if draft is None else [draft]
        return self._with_fallback(attempt)

    def can_afford(self, input_tokens: int, calls: int) -> bool:
        """Whether the budget covers this many more calls of this size, each with a usual reply."""
        return self._budget.covers(
            self._endpoints[0].model, calls * input_tokens, calls * _USUAL_REPLY_TOKENS
        )

    def _with_fallback(self, attempt: Callable[["_Endpoint"], R]) -> R:
        failures = []
        for endpoint in self._endpoints:
            try:
                return attempt(endpoint)
            except (TooLarge, OutOfTime, OutOfBudget):
                raise
            except ModelError as failure:
                log.debug("%s", failure)
                failures.append(failure)
        # The run counts as offline only if no model could be reached.
        raise min(failures, key=lambda failure: isinstance(failure, Unreachable))


class _Endpoint:
    """One model of a route: sizing, paying for and retrying the calls to its back end."""

    def __init__(
        self, model: Model, backend: Backend, budget: Budget, on_event: Callable[..., None] | None
    ) -> None:
        self.model = model
        self.backend = backend
        self._budget = budget
        self._on_event = on_event
        self._window_lock = threading.Lock()
        self._failure: ModelError | None = None  # once set, every call fails with it
        self._closed = threading.Event()
        self._unsettled: set[Future[None]] = set()

    def prompt_capacity(self, mode: Mode) -> int:
        window = self._window()
        return max(0, window - _reply_limit(window, _possible_mode(window, mode)) - _FRAMING_TOKENS)

    def complete(
        self,
        stage: str,
        messages: Sequence[Message],
        mode: Mode,
        reply: type[BaseModel] | None,
        tools: Sequence[ToolSchema] = (),
    ) -> Message:
        window = self._window()
        mode = _possible_mode(window, mode)
        size = _FRAMING_TOKENS + tokens_in(messages, tools)
        limit = min(_reply_limit(window, mode), window - size)
        if limit < min(SMALLEST_REPLY, window // 8):
            raise TooLarge(
                f"A prompt of about {size:,} tokens does not fit the {window:,}-token window of "
                f"{self.model.label}; give the server a larger one and set `models.context_window`."
            )
        return self._with_retries(CompletionRequest(stage, messages, mode, reply, tools, size, limit))

    def close(self) -> None:
        """Cut off the calls that other threads have under way, and wait until they are paid for."""
        self._failure = ModelError(RUN_ENDED)
        self._closed.set()
        self.backend.close()
        wait(self._unsettled.copy(), _SETTLE_SECONDS)

    def _check_alive(self) -> None:
        if self._failure:
            raise type(self._failure)(str(self._failure))
        self._budget.check_time()

    def _window(self) -> int:
        with self._window_lock:
            self._check_alive()
            try:
                return self.backend.window()
            except ModelError as failure:
                self._failure = failure
                raise

    def _with_retries(self, request: CompletionRequest) -> Message:
        pauses, named_pauses = list(_RETRY_PAUSES), _NAMED_PAUSES
        while True:
            try:
                return self._call(request)
            except FailedCall as failure:
                if failure.retry == "now":
                    continue
                pause = None
                if failure.retry == "after-pause" and failure.retry_after >= 1 and named_pauses:
                    pause, named_pauses = failure.retry_after, named_pauses - 1
                elif failure.retry == "after-pause" and failure.retry_after < 1 and pauses:
                    pause = max(failure.retry_after, pauses.pop(0) * random.uniform(0.75, 1))
                if pause and pause < self._budget.seconds_left:
                    log.debug("Retrying in %.1f s: %s", pause, failure.error)
                    self._budget.clock.sleep(pause, self._closed)
                    continue
                if failure.is_lasting:
                    self._failure = failure.error
                raise failure.error from None

    def _call(self, request: CompletionRequest) -> Message:
        """Reserve the call's worst case, make it, and settle what it used."""
        reservation = self._budget.reserve(self.model, request.input_tokens, request.max_output_tokens)
        settled: Future[None] = Future()
        self._unsettled.add(settled)
        outcome, used, started = None, None, time.monotonic()
        try:
            self._check_alive()
            outcome = "abandoned"
            completion = self.backend.complete(replace(request, max_output_tokens=reservation.output_tokens))
            outcome, used = "cut-off" if completion.is_cut_off else "answered", completion.used
        except FailedCall as failure:
            outcome, used = failure.outcome, failure.used
            raise
        finally:
            if outcome == "abandoned" and self.backend.was_reached:
                used = Tokens(request.input_tokens, 0)  # the provider bills it despite a deadline or Ctrl-C
            try:
                cost = self._budget.settle(reservation, used, request.stage)
                if outcome:
                    self._report(
                        request.stage, outcome, used or Tokens(0, 0), cost, time.monotonic() - started
                    )
            finally:
                self._unsettled.remove(settled)
                settled.set_result(None)
        return self._message_of(completion, reservation.output_tokens < request.max_output_tokens)

    def _report(self, stage: str, outcome: str, used: Tokens, cost: float | None, seconds: float) -> None:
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

    def _message_of(self, completion: Completion, budget_lowered_limit: bool) -> Message:
        label = self.model.label
        if completion.is_cut_off and budget_lowered_limit:
            raise OutOfBudget(
                f"The budget ran out while {label} was replying; "
                "raise `cost.per_task_limit`, `cost.per_task_tokens` or `cost.monthly_budget`."
            )
        if completion.finish == "cut-off":
            raise TooLarge(f"The reply of {label} was cut off at the token limit; review less at once.")
        if completion.finish == "no-answer":
            raise BadReply(
                f"{label} spent its whole reply on reasoning, even at its least effort; "
                "try another model, or a `review.mode` that allows a longer reply."
            )
        if completion.finish == "refused":
            raise BadReply(f"{label} refused to answer; try another model or set `models.fallback`.")
        message = completion.message
        is_silent = not (text_of(message).strip() or message.get("tool_calls"))
        if is_silent and (answer := final_answer_in(reasoning_of(message))):
            return {"role": "assistant", "content": answer}
        return message


def _possible_mode(window: int, mode: Mode) -> Mode:
    return mode if window >= _LEAST_WINDOW_TO_THINK else "standard"


def _reply_limit(window: int, mode: Mode) -> int:
    return min(_REPLY_TOKENS[mode], window // (4 if mode == "standard" else 3))


def opening_messages(system: str, user: str) -> list[Message]:
    if "json" not in system.lower():  # JSON modes demand the word
        system += "\nReply with one JSON object."
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def tokens_in(messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> int:
    return sum(map(_tokens_in, messages)) + (estimate_tokens(json.dumps(list(tools))) if tools else 0)


def _tokens_in(message: Message) -> int:
    if NATIVE_OUTPUT in message:
        return estimate_tokens(json.dumps(message[NATIVE_OUTPUT]))
    calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else ""
    return estimate_tokens(text_of(message) + calls + reasoning_of(message))


def _masked(message: Message) -> Message:
    if isinstance(text := message.get("content"), str) and message["role"] in ("user", "tool"):
        message = message | {"content": _mask_once(text)}
    # Undecodable paths and broken replies carry surrogates, which cannot be sent.
    sendable: Message = json.loads(json.dumps(message, ensure_ascii=False).encode("utf-8", "replace"))
    return sendable


def _problem(error: ValueError) -> str:
    return shorten(mask(str(error)), 400).rstrip(".")


def _repair(text: str, problem: str) -> list[Message]:
    request = f"That reply cannot be used: {problem}. Answer again in full, with the JSON object alone."
    return [
        {
            "role": "assistant",
            "content": shorten(text.strip(), _REPEATED_CHARACTERS if "{" in text else 300) or "(empty)",
        },
        {"role": "user", "content": request},
    ]


def _exit(number: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + number)
