"""Asking a model: one repair of a bad reply, then the fallback. Safe to share between threads."""

import logging
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import NoReturn, Self, TypeVar

from pydantic import BaseModel

from githarness.llm.budget import Budget
from githarness.llm.endpoint import Endpoint
from githarness.llm.errors import BadReply, ModelError, OutOfBudget, OutOfTime, TooLarge, Unreachable
from githarness.llm.replies import parse_reply
from githarness.llm.responses import Message, text_of
from githarness.llm.routing import Route
from githarness.llm.tool_calls import ToolSchema, tidied
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten
from githarness.threads import in_background

log = logging.getLogger(__name__)

T = TypeVar("T", bound=BaseModel)
R = TypeVar("R")


def preload() -> None:
    """Import the SDK in the background, so that it is ready when the first prompt is."""
    in_background(lambda: import_module("githarness.llm.transport"))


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
        share = connect_seconds * (2 / 3 if route.fallback and not route.fallback.is_local else 1)
        primary = Endpoint(route.primary, budget, lambda: share, on_event)
        self._endpoints = [primary]
        if route.fallback:

            def rest() -> float:
                return max(connect_seconds - primary.seconds_unanswered, connect_seconds / 4)

            self._endpoints.append(Endpoint(route.fallback, budget, rest, on_event))
        self._cleanup = ExitStack()
        self.answered_by: set[str] = set()

    def __enter__(self) -> Self:
        starts_server = any(each.model.provider.name == "local" for each in self._endpoints)
        if starts_server and threading.current_thread() is threading.main_thread():
            # By default these signals end Python on the spot, which would leave the server running.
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

        def attempt(endpoint: Endpoint) -> Message:
            message = endpoint.complete(stage, guarded, mode, None, tools)
            self.answered_by.add(endpoint.model.label)
            return tidied(message, messages)

        guarded = [_guarded(message) for message in messages]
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
        """`check` raises ValueError to have the model mend a reply that is well formed but wrong."""

        def attempt(endpoint: Endpoint) -> T:
            messages = prompt
            while True:
                text = text_of(endpoint.complete(stage, messages, mode, reply))
                try:
                    answer = parse_reply(text, reply)
                    if check:
                        check(answer)
                except ValueError as error:
                    problem = shorten(mask(str(error)), 400).rstrip(".")
                    if messages is not prompt:
                        raise BadReply(
                            f"{endpoint.model.label} twice gave an unusable reply ({problem}); "
                            "try a stronger model or set `models.fallback`."
                        ) from None
                    log.debug("%s: asking %s to repair its reply", stage, endpoint.model.label)
                    messages = [*prompt, *_repair(text, problem)]
                else:
                    self.answered_by.add(endpoint.model.label)
                    return answer

        if "json" not in system.lower():  # JSON modes demand the word
            system += "\nReply with one JSON object."
        prompt = [
            _guarded({"role": "system", "content": system}),
            _guarded({"role": "user", "content": user}),
        ]
        return self._with_fallback(attempt)

    def _with_fallback(self, attempt: Callable[[Endpoint], R]) -> R:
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


def _guarded(message: Message) -> Message:
    if not isinstance(text := message.get("content"), str):
        return message
    text = mask(text) if message["role"] in ("user", "tool") else text
    # Undecodable paths carry surrogates, which cannot be sent.
    return message | {"content": text.encode("utf-8", "replace").decode()}


def _repair(text: str, problem: str) -> list[Message]:
    request = f"That reply cannot be used: {problem}. Answer again in full, with the JSON object alone."
    return [
        _guarded({"role": "assistant", "content": shorten(text.strip(), 300) or "(empty)"}),
        _guarded({"role": "user", "content": request}),
    ]


def _exit(number: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + number)
