"""An endpoint's HTTP response, read as Chat Completions, and what a failed one means."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from githarness.llm.backend import Message, first_object, reasoning_of, text_of
from githarness.llm.budget import Tokens, estimate_tokens
from githarness.text import decode

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|prompt is too long|maximum model length|input token count"
    r"|maximum number of tokens allowed",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|valid API key")  # Gemini says so with a 400
_NO_CREDIT = re.compile(r"credit balance is too low")  # Anthropic says so with a 400
_DELAY_IN_BODY = re.compile(
    r'(?:"retryDelay"\s*:\s*"|(?:[Rr]etry|[Tt]ry again) (?:in|after) )(\d+(?:\.\d+)?) ?s'
)
_THOUGHT_IN_TEXT = re.compile(r"\s*<(think(?:ing)?|thought)>.*?(?:</\1>|\Z)", re.DOTALL)
_INTERRUPTED = ("insufficient_system_resource", "abort", "aborted", "error")
# Gemini, Mistral and gateways pass on words of their own, in either case and at times with a detail.
_FINISH_REASONS = {
    "length": re.compile(r"length|max_tokens|model_length|model_context_window"),
    "content_filter": re.compile(
        r"content_filter|refusal|safety|recitation|prohibited|blocklist|spii|guardrail"
    ),
}
# OpenAI and Groq turn away a request that is larger than a whole minute's allowance, however long one waits.
_ALLOWANCE = re.compile(r"Request too large.{0,300}?Limit (\d{3,9})")


@dataclass(frozen=True)
class Response:
    http_status: int | None  # None: the connection failed, and `content` says how
    content: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    broke_off: bool = False

    @cached_property
    def data(self) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            return first_object(json.loads(decode(self.content)))
        return {}

    @property
    def _choice(self) -> dict[str, Any]:
        return first_object(self.data.get("choices"))

    @property
    def _error(self) -> dict[str, Any]:
        error = self.data.get("error") or self._choice.get("error") or self.data
        return {"message": error} if isinstance(error, str) else first_object(error)

    @property
    def finish_reason(self) -> str:
        given = str(self._choice.get("finish_reason")).lower()
        return next((usual for usual, spelling in _FINISH_REASONS.items() if spelling.match(given)), given)

    @property
    def message(self) -> Message | None:
        """The assistant's message with its vendor fields, if the model got to its end or its limit."""
        message = self._choice.get("message")
        if self.http_status != 200 or not isinstance(message, dict) or self.finish_reason in _INTERRUPTED:
            return None
        return {key: value for key, value in message.items() if value is not None}

    @property
    def answer(self) -> str:
        """What the model wrote besides its reasoning."""
        message = self.message or {}
        text, calls = text_of(message), message.get("tool_calls")
        thought = _THOUGHT_IN_TEXT.match(text)
        return text[thought.end() if thought else 0 :].strip() + (json.dumps(calls) if calls else "")

    @property
    def is_mostly_reasoning(self) -> bool:
        message, usage = self.message or {}, first_object(self.data.get("usage"))
        answered = estimate_tokens(self.answer)
        reasoned = max(
            count(first_object(usage.get("completion_tokens_details")), "reasoning_tokens"),
            _output_tokens(usage) - count(usage, "completion_tokens"),
            estimate_tokens(reasoning_of(message) + text_of(message)) - answered,
        )
        return not answered or reasoned > answered

    def as_completion(self, message: Message, finish_reason: str, usage: dict[str, Any]) -> "Response":
        """This response of another API, with the content that Chat Completions would have sent."""
        said = {"role": "assistant", "content": ""} | {key: value for key, value in message.items() if value}
        finish_reason = "tool_calls" if finish_reason == "stop" and "tool_calls" in said else finish_reason
        completion = {
            "id": self.data.get("id"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.data.get("model"),
            "choices": [{"index": 0, "finish_reason": finish_reason, "message": said}],
            "usage": usage
            | {"total_tokens": count(usage, "prompt_tokens") + count(usage, "completion_tokens")},
        }
        return replace(self, content=json.dumps(completion).encode())

    @property
    def status(self) -> int | None:
        """Some gateways put the real status inside a 200."""
        code = self._error.get("code")
        if self.http_status == 200 and isinstance(code, int) and 400 <= code < 600:
            return code
        if self.http_status == 400 and _BAD_KEY.search(self.complaint):
            return 401
        if self.http_status == 400 and _NO_CREDIT.search(self.complaint):
            return 402
        if self.http_status == 429 and "insufficient_quota" in (code, self._error.get("type")):
            return 402
        return self.http_status

    @property
    def complaint(self) -> str:
        if self.finish_reason in _INTERRUPTED:
            return f"stopped early: {self.finish_reason}"
        return str(self._error.get("message") or decode(self.content).strip() or "an empty response")

    @property
    def exceeded_allowance(self) -> int | None:
        """The tokens that the account may use in a minute, if this one request asked for more."""
        named = _ALLOWANCE.search(self.complaint) if self.status in (413, 429) else None
        return int(named[1]) if named else None

    @property
    def is_overflow(self) -> bool:
        if self.status == 413 or self.exceeded_allowance:
            return True
        said = f"{self._error.get('code')} {self._error.get('type')} {self.complaint}"
        return self.status in (200, 400, 422, 500) and bool(_OVERFLOW.search(said))

    @property
    def is_transient(self) -> bool:
        return self.status in (None, 200, 408, 409, 429) or (self.status != 501 and (self.status or 0) >= 500)

    @property
    def blame(self) -> str:
        """The text in which a rejected parameter would be named."""
        said = f"{self._error.get('param')} {self.complaint}"
        # llama.cpp without a tool template answers 500, and OpenRouter 404.
        is_about_tools = self.status in (404, 500, 501) and re.search(
            r"\btools? (param|use|call)|support tools", said
        )
        return said if self.status in (400, 422) or is_about_tools else ""

    @property
    def retry_after(self) -> float:
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            return max(0.0, float(self.headers.get("retry-after-ms", "")) / 1000)
        value = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(value))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        named = _DELAY_IN_BODY.search(decode(self.content))
        return float(named[1]) if named else 0.0

    def tokens(self, estimated_input: int) -> Tokens | None:
        """What the call used, estimated where the endpoint does not say. None if it was turned away."""
        usage = first_object(self.data.get("usage"))
        if not (self._choice or usage or self.broke_off):
            return None
        written = "".join(str(value) for value in first_object(self._choice.get("message")).values() if value)
        details = first_object(usage.get("prompt_tokens_details"))
        return Tokens(
            count(usage, "prompt_tokens") or estimated_input,
            _output_tokens(usage) or estimate_tokens(written),
            count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
            count(details, "cache_write_tokens"),
        )


def _output_tokens(usage: dict[str, Any]) -> int:
    """Gemini counts thinking in the total alone."""
    sent = count(usage, "prompt_tokens")
    return max(count(usage, "completion_tokens"), count(usage, "total_tokens") - sent if sent else 0)


def count(usage: dict[str, Any], key: str) -> int:
    value = usage.get(key)
    return value if isinstance(value, int) and 0 < value < 10**12 else 0
