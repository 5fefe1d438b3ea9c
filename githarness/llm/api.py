"""The back end for every provider with an HTTP API: choosing the API, calling it, and explaining a failure."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from githarness.llm.anthropic_messages import MessagesDialect
from githarness.llm.backend import Completion, CompletionRequest, FailedCall
from githarness.llm.budget import Budget
from githarness.llm.chat import ChatDialect
from githarness.llm.dialect import Call, Dialect, Prompt
from githarness.llm.errors import RUN_ENDED, BadReply, ModelError, TooLarge, Unreachable
from githarness.llm.openai_responses import ResponsesDialect
from githarness.llm.prices import listed_window
from githarness.llm.replies import strict_schema
from githarness.llm.response import Response
from githarness.llm.routing import Model
from githarness.llm.self_hosted import LocalServer, Window
from githarness.llm.text_tools import without_tool_calling
from githarness.secrets import mask
from githarness.text import shorten

if TYPE_CHECKING:
    from githarness.llm.transport import Transport

log = logging.getLogger(__name__)

_DIALECTS: dict[str, Callable[[Model], Dialect]] = {
    "chat": ChatDialect,
    "responses": ResponsesDialect,
    "messages": MessagesDialect,
}
_PROBE_SECONDS = 0.25
_NO_SUCH_PATH = (404, 405, 501)
_ANY_API_WOULD_FAIL = (401, 402, 407, 429, 503, 529)
_LASTING_FAILURES = {
    401: "check the key",
    402: "check the account's credit or budget",
    403: "check what the key may use",
    404: "check the model's name and `models.base_url`",
    407: "check the user and password in the proxy's URL",
} | dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed, so set the final `models.base_url`")


class Negotiation:
    """Finds out which API an endpoint speaks, and which parameters it takes. Threads share it. No I/O."""

    def __init__(self, model: Model) -> None:
        self._dialect = _DIALECTS[model.provider.api](model)
        self._lock = threading.Lock()
        # An endpoint that the user names may be a gateway that speaks Chat Completions alone.
        may_lack_api = model.provider.api != "chat" and model.base_url != model.provider.base_url
        self._other: Dialect | None = ChatDialect(model) if may_lack_api else None

    def call(self, prompt: Prompt) -> Call:
        return self._dialect.call(prompt)

    def read(self, call: Call, response: Response) -> Response:
        """The response in the shape of Chat Completions."""
        read = call.dialect.read(response)
        if read.message is not None and call.dialect is self._dialect:
            self._other = None
        return read

    def learn(self, call: Call, response: Response) -> bool:
        """Whether a call that got no message is worth making again at once, written differently."""
        with self._lock:
            if call.dialect is not self._dialect or call.dialect.learn(call, response):
                return True
            if not self._other or response.is_overflow or response.status in _ANY_API_WOULD_FAIL:
                return False
            is_missing = response.status in _NO_SUCH_PATH
            if isinstance(call.dialect, ChatDialect):
                if not is_missing:
                    return False
                self._dialect, self._other = self._other, None  # the first failure had another cause
            else:
                self._dialect, self._other = self._other, None if is_missing else self._dialect
            log.debug("Trying %s after the status %s", self._dialect.path, response.status)
            return True


class ApiBackend:
    def __init__(self, model: Model, budget: Budget, connect_seconds: Callable[[], float]) -> None:
        self._model = model
        self._budget = budget
        self._connect_seconds = connect_seconds
        self._negotiation = Negotiation(model)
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
        if not self._model.window and (listed := listed_window(self._model)):
            return listed
        with self._lock:
            if not self._window:
                if self._server:
                    self._model = self._server.start(self._budget)
                seconds = 5 if self._server else _PROBE_SECONDS
                self._window = Window(self._model, min(seconds, self._budget.seconds_left), self._budget)
                log.debug("%s has a window of %d tokens", self._model.label, self._window.tokens)
            return self._window.tokens

    def complete(self, request: CompletionRequest) -> Completion:
        if request.tools and self._window and self._window.drops_tools:
            request = replace(
                request, messages=without_tool_calling(request.messages, request.tools), tools=()
            )
        schema = strict_schema(request.reply) if request.reply else None
        call = self._negotiation.call(
            Prompt(
                request.messages, request.mode, request.max_output_tokens, request.tools, not schema, schema
            )
        )
        response = self._connection().post(call.body, request.stage, call.dialect.path)
        response = self._negotiation.read(call, response)
        used = response.tokens(request.input_tokens)
        if (message := response.message) is not None:
            if response.finish_reason != "length":
                was_refused = message.get("refusal") or response.finish_reason == "content_filter"
                return Completion(message, "refused" if was_refused else "answered", used)
            if response.is_mostly_reasoning and call.dialect.lower_effort(call):
                raise FailedCall(TooLarge("Reasoning filled the reply."), "cut-off", used, retry="now")
            return Completion(message, "cut-off" if response.answer else "no-answer", used)
        outcome = {None: "unreachable", 200: "empty"}.get(response.status, f"http-{response.status}")
        is_lasting = response.status is None or response.status in _LASTING_FAILURES
        failure = FailedCall(self._explain(response), outcome, used, is_lasting=is_lasting)
        if self._negotiation.learn(call, response):
            failure.retry = "now"
        elif response.is_transient and not response.is_overflow:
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
        from githarness.llm.connection import without_credentials

        model = self._model
        said = shorten(mask(without_credentials(model, response.complaint)), 200).rstrip(".")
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
        if "anthropic-workspace-id" in response.complaint:
            remedy = "set `anthropic-workspace-id` in `models.headers`"
        elif response.status == 401:
            remedy += f" in {model.key_variable}"
        return ModelError(f"{model.label} answered {response.status} ({said}); {remedy}.")
