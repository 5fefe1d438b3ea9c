"""The back end for OpenAI-compatible Chat Completions: what it sends, and how it reads the response."""

import json
import logging
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from githarness.llm.backend import (
    Completion,
    CompletionRequest,
    FailedCall,
    Message,
    ToolSchema,
)
from githarness.llm.budget import Budget
from githarness.llm.errors import RUN_ENDED, BadReply, ModelError, TooLarge, Unreachable
from githarness.llm.providers import Provider
from githarness.llm.replies import strict_schema
from githarness.llm.response import Response as Response
from githarness.llm.routing import Model
from githarness.llm.self_hosted import LocalServer, Window
from githarness.llm.text_tools import without_tool_calling
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten

if TYPE_CHECKING:
    from githarness.llm.transport import Transport

log = logging.getLogger(__name__)

_PROBE_SECONDS = 0.25
_LASTING_FAILURES = {
    401: "check the key",
    402: "check the account's credit or budget",
    403: "check what the key may use",
    404: "check the model's name and `models.base_url`",
} | dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed, so set the final `models.base_url`")
_STANDARD_FIELDS = ("role", "content", "tool_calls", "id", "type", "function")
_SPELLINGS = {
    "response_format": r"response.?format|json.?schema|json.?object|json mode|structured output",
    "max_tokens": r"max_tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "temperature": r"temperature",
    "reasoning_effort": r"reasoning|think",
    "thinking": r"thinking",
    "tool_choice": r"tool.?choice",
    "tools": r"\btool|function.?call|\bfunctions\b",
}
_TOOLS_WITH_REASONING = re.compile(r"tools with reasoning|reasoning_effort\W+(to\W+)?none", re.IGNORECASE)


class ChatBackend:
    def __init__(self, model: Model, budget: Budget, connect_seconds: Callable[[], float]) -> None:
        self._model = model
        self._budget = budget
        self._connect_seconds = connect_seconds
        self._dialect = Dialect(model)
        self._server = LocalServer(model) if model.provider.hosting == "started" else None
        self._lock = threading.Lock()
        self._window: Window | None = None
        self._transport: Transport | None = None
        self._closed = threading.Event()

    @property
    def was_reached(self) -> bool:
        return bool(self._transport and self._transport.was_reached)

    @property
    def seconds_unanswered(self) -> float:
        return self._transport.seconds_unanswered if self._transport and not self.was_reached else 0.0

    def window(self) -> int:
        with self._lock:
            if not self._window:
                if self._server:
                    self._model = self._server.start(self._budget)
                seconds = 5 if self._server else _PROBE_SECONDS
                self._window = Window(self._model, min(seconds, self._budget.seconds_left))
                log.debug("%s has a window of %d tokens", self._model.label, self._window.tokens)
            return self._window.tokens

    def complete(self, request: CompletionRequest) -> Completion:
        limit = request.max_output_tokens
        body = self._dialect.body(request.messages, request.mode, request.reply, limit, request.tools)
        response = self._connection().post(body, request.stage)
        if response.status is None and self._closed.is_set():
            raise ModelError(RUN_ENDED)  # closing broke the connection, so the call counts as abandoned
        used = response.tokens(request.input_tokens)
        if (message := response.message) is not None:
            if response.finish_reason == "length":
                return Completion(message, "cut-off", used)
            was_refused = message.get("refusal") or response.finish_reason in ("content_filter", "refusal")
            return Completion(message, "refused" if was_refused else "answered", used)
        outcome = {None: "unreachable", 200: "empty"}.get(response.status, f"http-{response.status}")
        is_lasting = response.status is None or response.status in _LASTING_FAILURES
        failure = FailedCall(self._explain(response), outcome, used, is_lasting=is_lasting)
        if not response.is_overflow and self.was_reached:
            if self._dialect.learn(body, response.blame):
                failure.retry = "now"
            elif response.is_transient:
                failure.retry, failure.retry_after = "after-pause", response.retry_after
        raise failure

    def close(self) -> None:
        self._closed.set()
        if self._server:
            self._server.stop()
        if self._transport:
            self._transport.close()

    def _connection(self) -> "Transport":
        from githarness.llm.transport import Transport

        with self._lock:
            if self._closed.is_set():
                raise ModelError(RUN_ENDED)
            if not self._transport:
                self._transport = Transport(self._model, self._budget, self._connect_seconds(), self._closed)
            return self._transport

    def _explain(self, response: Response) -> ModelError:
        model, said = self._model, response.complaint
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


class Dialect:
    """Builds request bodies from the provider's row, less whatever the endpoint has rejected in this run."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rejected: set[str] = set()

    def body(
        self,
        messages: Sequence[Message],
        mode: Mode,
        reply: type[BaseModel] | None,
        limit: int,
        tools: Sequence[ToolSchema] = (),
    ) -> dict[str, Any]:
        provider = self._model.provider
        if tools and not self._accepts("tools"):
            messages, tools = without_tool_calling(messages, tools), ()
        turns = [_replayed(message, provider, bool(tools)) for message in messages]
        body: dict[str, Any] = {"model": self._model.name, "messages": turns}
        body |= {name: value for name, value in provider.modes.get(mode, {}).items() if self._accepts(name)}
        if tools:
            body["tools"] = list(tools)
            if reply and self._accepts("tool_choice"):
                body["tool_choice"] = "none"
            if not self._accepts("reasoning with tools") and self._accepts("reasoning_effort"):
                body["reasoning_effort"] = "none"  # leaving it out is not enough
        if name := self._first_accepted(provider.limit_parameter, "max_tokens", "max_completion_tokens"):
            body[name] = limit
        # Several providers refuse a reply format beside tools.
        if reply and not tools and (kind := self._first_accepted(provider.json_mode, "json_object")):
            body["response_format"] = {"type": kind}
            if kind == "json_schema":
                schema = {"name": "reply", "strict": True, "schema": strict_schema(reply)}
                body["response_format"]["json_schema"] = schema
        return body

    def learn(self, body: dict[str, Any], blame: str) -> bool:
        """Give up the parameter of `body` that the error names first. False if it names none."""
        may_reason = body.get("reasoning_effort") != "none" and self._accepts("reasoning_effort")
        if "tools" in body and may_reason and _TOOLS_WITH_REASONING.search(blame):
            log.debug("%s rejects reasoning with tools", self._model.label)
            # Where thinking was asked for, it matters more than native tool calling.
            thinks = body.get("reasoning_effort") in ("medium", "high", "max")
            self._rejected.add("tools" if thinks else "reasoning with tools")
            return True
        mentions = [
            # A complaint that sets thinking against the token limit must not cost the limit.
            (-1 if name == "thinking" else match.start(), name)
            for name, spelling in _SPELLINGS.items()
            if name in body and (match := re.search(spelling, blame, re.IGNORECASE))
        ]
        if not mentions:
            return False
        name = min(mentions)[1]
        log.debug("%s rejects %s", self._model.label, name)
        self._rejected.add(body[name]["type"] if name == "response_format" else name)
        return True

    def _accepts(self, name: str) -> bool:
        return name not in self._rejected

    def _first_accepted(self, *names: str) -> str | None:
        return next(filter(self._accepts, names), None)


def _replayed(message: Message, provider: Provider, has_tools: bool) -> Message:
    """An earlier turn as `provider` wants it. After a fallback, another provider may have written it."""
    if message["role"] != "assistant":
        return message
    message = dict(provider.turn_defaults if has_tools else {}) | _known_to(provider, message)
    if calls := message.pop("tool_calls", None):
        first, *rest = (_known_to(provider, _parsable(call)) for call in calls)
        message["tool_calls"] = [provider.first_call_defaults | first, *rest]
    return message


def _known_to(provider: Provider, fields: dict[str, Any]) -> dict[str, Any]:
    known = fields if provider.vendor_fields is None else (*_STANDARD_FIELDS, *provider.vendor_fields)
    return {key: value for key, value in fields.items() if key in known and value is not None}


def _parsable(call: dict[str, Any]) -> dict[str, Any]:
    """Servers parse earlier arguments, so one broken call would fail every later request."""
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(call["function"]["arguments"]), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}
