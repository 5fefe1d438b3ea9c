"""The providers and their quirks, in one table."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from githarness.settings import Mode, ProviderName, Role

_DEMANDING_ROLES = ("scaffold", "optimize", "supervise")
# Gemini's placeholder for a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass(frozen=True)
class Provider:
    name: ProviderName
    base_url: str | None = None
    key_variable: str | None = None
    strong_model: str | None = None
    fast_model: str | None = None
    # The `Backend` that serves it, imported when used. It is built from the model, the budget, and a
    # function that gives the seconds to wait for a first connection.
    backend: str = "githarness.llm.api:ApiBackend"
    api: Literal["chat", "responses", "messages"] = "chat"
    # Who runs the server: a vendor, the user, githarness itself for one run, or whoever `models.base_url`
    # names. A "program" is the user's own coding agent, which reaches its vendor under its own login.
    hosting: Literal["vendor", "user", "started", "unknown", "program"] = "vendor"
    window: int = 128_000  # assumed when neither the user, the server nor the price list says
    server_window: int | None = None  # replaces `window` where the user hosts the server
    concurrency: int = 16
    json_mode: Literal["json_schema", "json_object"] = "json_schema"
    limit_parameter: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    price_list: str | None = None  # its id in genai-prices; without one the model's name decides
    efforts: tuple[str | None, str, str] = ("low", "medium", "high")  # of reasoning, in each mode
    has_thinking_switch: bool = False
    takes_temperature: bool = False
    # Which non-standard fields of earlier turns are sent back. None sends all, which suits a gateway.
    vendor_fields: tuple[str, ...] | None = None
    # What it demands of each earlier turn when there are tools, and of the first tool call in a turn.
    turn_defaults: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    first_call_defaults: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def default_model(self, role: Role) -> str | None:
        return self.strong_model if role in _DEMANDING_ROLES else self.fast_model

    def effort(self, mode: Mode) -> str | None:
        return self.efforts[get_args(Mode).index(mode)]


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
        efforts=("none", "high", "max"),
        has_thinking_switch=True,
        takes_temperature=True,
    ),
    Provider(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-6.1-sol",
        "gpt-6-luna",
        api="responses",
        window=272_000,
        limit_parameter="max_completion_tokens",
        price_list="openai",
        vendor_fields=(),
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5-5",
        "claude-haiku-4-5",
        api="messages",
        window=200_000,
        concurrency=4,
        price_list="anthropic",
        vendor_fields=(),
        efforts=(None, "medium", "high"),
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
    ),
    Provider(
        "azure",
        key_variable="AZURE_OPENAI_API_KEY",
        api="responses",
        limit_parameter="max_completion_tokens",
        price_list="azure",
        vendor_fields=(),
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "deepseek/deepseek-v4-pro-0813",
        "deepseek/deepseek-v4.1-flash",
        price_list="openrouter",
        efforts=("none", "medium", "high"),
    ),
    Provider(
        "ollama",
        "http://127.0.0.1:11434/v1",  # `localhost` stalls for 2 s on Windows
        hosting="user",
        server_window=4096,
        concurrency=1,
        efforts=("none", "medium", "high"),
        takes_temperature=True,
    ),
    Provider(
        "compatible",
        hosting="unknown",
        efforts=(None, "medium", "high"),
        takes_temperature=True,
    ),
    Provider(
        "local",
        hosting="started",
        window=16_384,
        concurrency=1,
        efforts=("none", "medium", "high"),
        takes_temperature=True,
    ),
    Provider(
        "claude-code",
        strong_model="sonnet",
        fast_model="haiku",
        backend="githarness.llm.claude_code:ClaudeCodeBackend",
        hosting="program",
        window=160_000,  # beyond this the program would summarise the prompt
        concurrency=4,
    ),
    Provider(
        "codex",
        strong_model="default",  # whichever the user's Codex is set to
        fast_model="default",
        backend="githarness.llm.codex:CodexBackend",
        hosting="program",
        window=200_000,
        concurrency=4,
    ),
)

PROVIDERS: dict[ProviderName, Provider] = {provider.name: provider for provider in _TABLE}
