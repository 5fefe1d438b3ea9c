"""What the three APIs share: writing a request, and learning from an endpoint that refuses it. No I/O."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from githarness.llm.backend import Message, ToolSchema, objects_in
from githarness.llm.response import Response
from githarness.llm.routing import Model
from githarness.llm.text_tools import without_tool_calling
from githarness.settings import Mode

log = logging.getLogger(__name__)

# The field of an assistant's message that keeps its turn as the API wrote it, with the signed reasoning.
NATIVE_OUTPUT = "native_output"

_NAMES_LIMIT = re.compile(r"max_?(completion_|output_?)?tokens", re.IGNORECASE)
_NAMED_CAP = re.compile(
    r"(?:at most|less than or equal to|<=|: \d+ >|\[1,|limit of|\(inclusive\) to|maximum (?:value )?(?:is|of))"
    r"[ `]*(\d[\d,]{2,9})(\W+exclusive)?"
)
_STALE_REASONING = re.compile(
    r"invalid\W+(signature|data)|cannot be modified|different conversation|could not be (verified|decrypted)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    mode: Mode
    limit: int  # on the reply's tokens
    tools: Sequence[ToolSchema] = ()
    may_call: bool = True
    schema: dict[str, Any] | None = None  # of a reply in JSON; an empty one allows any object


@dataclass(frozen=True)
class Call:
    """A request to post to `dialect.path`. Its prompt is as sent, with any cap that the endpoint has named."""

    dialect: "Dialect"
    prompt: Prompt
    effort: str | None
    body: dict[str, Any]


class Dialect(ABC):
    """One API of one model. It leaves out whatever the endpoint has rejected in this run."""

    path: str
    # How an error may spell each parameter that can be given up. A dot leads into an object.
    spellings: ClassVar[Mapping[str, str]]

    def __init__(self, model: Model) -> None:
        self._model = model
        self.headers: Mapping[str, str] = {}
        self._rejected: set[str] = set()
        self._cap: int | None = None
        self._lowered_effort: str | None = None
        self._stale: set[str] = set()

    def call(self, prompt: Prompt) -> Call:
        messages, tools = prompt.messages, prompt.tools
        # Several providers refuse a reply format beside tools.
        schema = None if tools else prompt.schema
        if tools and not self._accepts("tools"):
            messages, tools, schema = without_tool_calling(messages, tools), (), prompt.schema
        limit = min(prompt.limit, self._cap or prompt.limit)
        sent = Prompt(messages, prompt.mode, limit, tools, prompt.may_call, schema)
        effort = self._effort(prompt.mode)
        return Call(self, sent, effort, self._body(sent, effort))

    @abstractmethod
    def _body(self, prompt: Prompt, effort: str | None) -> dict[str, Any]: ...

    def read(self, response: Response) -> Response:
        """The response in the shape of Chat Completions."""
        return response

    def learn(self, call: Call, response: Response) -> bool:
        """Whether the error showed how to write the request so that it may succeed."""
        blame = response.blame
        if 0 < (cap := _cap_in(response)) < call.prompt.limit:
            log.debug("%s writes %d tokens at most", self._model.label, cap)
            self._cap = cap
            return True
        # Reasoning is signed together with the turns before it, which may since have been shortened.
        replayed = {_identity(turn) for turn in call.prompt.messages if NATIVE_OUTPUT in turn} - self._stale
        if replayed and _STALE_REASONING.search(blame):
            self._stale |= replayed
            return True
        if response.is_overflow or not (name := self._blamed(call, blame)):
            return False
        log.debug("%s rejects %s", self._model.label, name)
        self._rejected.add(name)
        return True

    def lower_effort(self, call: Call) -> bool:
        """Reason less for the rest of the run, after reasoning has filled the reply. False at the least effort."""
        if call.effort != self._effort(call.prompt.mode):
            return True  # another thread has lowered it
        lower = "none" if call.effort in ("low", None) else "low"
        if call.effort == "none" or not self._accepts(f"effort {lower}"):
            return False
        log.debug("Lowering the reasoning effort of %s to %s", self._model.label, lower)
        self._lowered_effort = lower
        return self.call(call.prompt).body != call.body

    def _effort(self, mode: Mode) -> str | None:
        usual = self._model.provider.effort(mode)
        effort = usual if usual == "none" else self._lowered_effort or usual
        return "low" if effort == "none" and not self._accepts("effort none") else effort

    def _blamed(self, call: Call, blame: str) -> str | None:
        """What to give up: the parameter that the error names first."""
        mentions = [
            # A complaint that sets thinking against the token limit must not cost the limit.
            (-1 if "budget_tokens" in blame and "think" in spelling else match.start(), name, value)
            for name, spelling in self.spellings.items()
            if (value := _at(call.body, name)) is not None
            and (match := re.search(spelling, blame, re.IGNORECASE))
        ]
        if not mentions:
            return None
        _, name, value = min(mentions, key=lambda mention: mention[0])
        if value == "none" and name.endswith("effort"):
            return "effort none"  # without the parameter, a model that must reason would reason more
        # These have several types, of which the next may be accepted.
        return str(value["type"]) if name in ("response_format", "text.format", "thinking") else name

    def _native_output(self, turn: Message, kinds: Collection[str], id_key: str) -> list[dict[str, Any]]:
        """A turn as this API wrote it. Empty if another API wrote it, or its calls have since been changed."""
        items = objects_in(turn.get(NATIVE_OUTPUT))
        written = [item.get(id_key) for item in items if item.get("type") in ("tool_use", "function_call")]
        is_own = all(item.get("type") in kinds for item in items)
        is_intact = written == [call.get("id") for call in turn.get("tool_calls") or ()]
        return items if items and is_own and is_intact and _identity(turn) not in self._stale else []

    def _accepts(self, name: str) -> bool:
        return name not in self._rejected

    def _first_accepted(self, *names: str) -> str | None:
        return next(filter(self._accepts, names), None)

    def _json_mode(self, prompt: Prompt) -> str | None:
        if prompt.schema is None:
            return None
        best = self._model.provider.json_mode if prompt.schema else "json_object"
        return self._first_accepted(best, "json_object")


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    """Servers parse earlier arguments, so one broken call would fail every later request."""
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(call["function"]["arguments"]), dict):
            return arguments
    return {}


def _cap_in(response: Response) -> int:
    """The limit on a reply's tokens that an error calls for, or 0."""
    if allowance := response.exceeded_allowance:
        return allowance // 3  # the limit counts against the allowance, and the prompt needs the rest
    named = _NAMED_CAP.search(response.blame) if _NAMES_LIMIT.search(response.blame) else None
    return int(named[1].replace(",", "")) - bool(named[2]) if named else 0


def _identity(turn: Message) -> str:
    return json.dumps(turn[NATIVE_OUTPUT])


def _at(body: dict[str, Any], name: str) -> Any:
    outer, _, inner = name.partition(".")
    return body.get(outer, {}).get(inner) if inner else body.get(outer)
