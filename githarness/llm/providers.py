"""The providers and their quirks, in one table."""

from dataclasses import dataclass, field
from typing import Any, Literal

from githarness.settings import Mode, ProviderName, Role

_DEMANDING_ROLES = ("scaffold", "optimize", "supervise")
# Gemini's placeholder for a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def _efforts(standard: str, think: str, think_max: str) -> dict[Mode, dict[str, Any]]:
    return {
        "standard": {"reasoning_effort": standard},
        "think": {"reasoning_effort": think},
        "think_max": {"reasoning_effort": think_max},
    }


@dataclass(frozen=True)
class Provider:
    name: ProviderName
    base_url: str | None = None
    key_variable: str | None = None
    strong_model: str | None = None
    fast_model: str | None = None
    # The `Backend` that serves it, imported when used. It is built from the model, the budget, and a
    # function that gives the seconds to wait for a first connection.
    backend: str = "githarness.llm.chat:ChatBackend"
    # Who runs the server: a vendor, the user, githarness itself for one run, or whoever `models.base_url`
    # names. A "program" is the user's own coding agent, which reaches its vendor under its own login.
    hosting: Literal["vendor", "user", "started", "unknown", "program"] = "vendor"
    window: int = 128_000  # assumed when neither the server nor the user says
    server_window: int | None = None  # replaces `window` where the user hosts the server
    concurrency: int = 16
    json_mode: Literal["json_schema", "json_object"] = "json_schema"
    limit_parameter: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    price_list: str | None = None  # its id in genai-prices; without one the model's name decides
    modes: dict[Mode, dict[str, Any]] = field(default_factory=dict, compare=False, repr=False)
    # Which non-standard fields of earlier turns are sent back. None sends all, which suits a gateway.
    vendor_fields: tuple[str, ...] | None = None
    # What it demands of each earlier turn when there are tools, and of the first tool call in a turn.
    turn_defaults: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    first_call_defaults: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def default_model(self, role: Role) -> str | None:
        return self.strong_model if role in _DEMANDING_ROLES else self.fast_model


_SELF_HOSTED_MODES: dict[Mode, dict[str, Any]] = _efforts("none", "medium", "high") | {
    "standard": {"reasoning_effort": "none", "temperature": 0}
}

_TABLE = (
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "deepseek-v4-pro",
        "deepseek-flash",
        window=1_000_000,
        json_mode="json_object",
        price_list="deepseek",
        vendor_fields=("reasoning_content",),
        turn_defaults={"reasoning_content": ""},
        modes={
            "standard": {"thinking": {"type": "disabled"}, "temperature": 0},
            "think": {"thinking": {"type": "enabled"}, "reasoning_effort": "high"},
            "think_max": {"thinking": {"type": "enabled"}, "reasoning_effort": "max"},
        },
    ),
    Provider(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-6.1-sol",
        "gpt-6-luna",
        window=272_000,
        limit_parameter="max_completion_tokens",
        price_list="openai",
        vendor_fields=(),
        modes=_efforts("low", "medium", "high"),
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5-5",
        "claude-haiku-4-5",
        window=200_000,
        concurrency=4,
        price_list="anthropic",
        vendor_fields=(),
        modes={
            "think": {"thinking": {"type": "adaptive"}, "reasoning_effort": "medium"},
            "think_max": {"thinking": {"type": "adaptive"}, "reasoning_effort": "high"},
        },
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3.8-flash",
        "gemini-3.5-flash-lite",
        window=1_000_000,
        price_list="google",
        vendor_fields=("extra_content",),
        first_call_defaults={"extra_content": _UNSIGNED},
        modes=_efforts("low", "medium", "high"),
    ),
    Provider(
        "azure",
        key_variable="AZURE_OPENAI_API_KEY",
        limit_parameter="max_completion_tokens",
        price_list="azure",
        vendor_fields=(),
        modes=_efforts("low", "medium", "high"),
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "deepseek/deepseek-v4-pro",
        "deepseek/deepseek-v4.1-flash",
        price_list="openrouter",
        modes=_efforts("none", "medium", "high"),
    ),
    Provider(
        "ollama",
        "http://localhost:11434/v1",
        hosting="user",
        server_window=4096,
        concurrency=1,
        modes=_SELF_HOSTED_MODES,
    ),
    Provider(
        "compatible",
        hosting="unknown",
        modes=_efforts("none", "medium", "high") | {"standard": {"temperature": 0}},
    ),
    Provider("local", hosting="started", window=16_384, concurrency=1, modes=_SELF_HOSTED_MODES),
)

PROVIDERS: dict[ProviderName, Provider] = {provider.name: provider for provider in _TABLE}
