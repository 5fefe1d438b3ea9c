"""Settings: flags, then variables, then the repository's file, then the user's own."""

import os
import re
import tomllib
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from githarness.errors import UsageError
from githarness.text import decode
from githarness.validation import Patterns, Table, validate

SETTINGS_FILES = ("githarness.toml", "context.toml")

Mode = Literal["standard", "think", "think_max"]
Role = Literal["scaffold", "test", "document", "optimize", "supervise", "route"]
ProviderName = Literal[
    "deepseek",
    "openai",
    "anthropic",
    "gemini",
    "azure",
    "openrouter",
    "ollama",
    "compatible",
    "local",
    "claude-code",
    "codex",
]
PROGRAMS: dict[ProviderName, str] = {"claude-code": "Claude Code", "codex": "Codex"}
FileReader = Callable[[str], bytes | None]


def _sendable_headers(headers: dict[str, str]) -> dict[str, str]:
    # The messages quote nothing, because a header often holds a credential.
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]+", name) for name in headers):
        raise ValueError("a header's name may hold only letters, digits, `-`, `_` and `.`")
    if not all(value.strip() and value.isascii() and value.isprintable() for value in headers.values()):
        raise ValueError("a header's value must be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


class Project(Table):
    reply_language: str | None = None
    """The language in which findings are written."""
    # These do nothing. They are accepted so that a file which holds them still loads.
    name: str | None = None
    root: str = "."
    language: str | None = None

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Listings of settings leave out the keys that do nothing."""
        yield "reply_language", self.reply_language


class Models(Table):
    provider: ProviderName | None = None
    """Who runs the model. The default is `deepseek`."""
    model: str | None = None
    """The model for every role that has none of its own."""
    scaffold: str | None = None
    """The Scaffolder's model."""
    test: str | None = None
    """The Test Engineer's model."""
    document: str | None = None
    """The Documenter's model."""
    optimize: str | None = None
    """The Optimizer's model."""
    supervise: str | None = None
    """The model that reviews."""
    route: str | None = None
    """The model that picks a task's agent."""
    fallback: str | None = None
    """`MODEL` or `PROVIDER:MODEL`, used when the first fails."""
    context_window: PositiveInt | None = None
    """The main model's window, in tokens."""
    base_url: str | None = None
    """The endpoint. With no provider, it means `compatible`."""
    api_key_env: str | None = None
    """The variable that holds the key."""
    api_key_command: str | None = Field(default=None, repr=False)
    """A command that prints the key. It runs without a shell."""
    headers: Annotated[dict[str, str], AfterValidator(_sendable_headers)] = Field(default={}, repr=False)
    """Extra headers. In a variable, write one `Name: value` a line."""
    proxy: str | None = Field(default=None, pattern=r"^(https?|socks|socks5h?)://", repr=False)
    """An HTTP, HTTPS or SOCKS 5 proxy."""
    ca_file: str | None = None
    """A PEM file of authorities to trust besides the system's."""
    enabled: list[ProviderName] = []
    """Providers that a repository may choose."""
    privacy: bool = False
    """Use only models on this machine."""

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Listings of settings get neither a header's value nor the key's command, which may hold a token."""
        hidden = {"headers": list(self.headers), "api_key_command": self.api_key_command and "***"}
        yield from ((key, hidden.get(key, value)) for key, value in super().__iter__())


class ReviewSettings(Table):
    mode: Mode | None = None
    """How long the model thinks: `standard`, `think` (the default) or `think_max`."""
    deadline: PositiveFloat | None = None
    """Seconds allowed: 300 for a commit, 600 for a push, 900 for a pull request, 1800 for a task."""
    concurrency: PositiveInt | None = None
    """Requests at once."""
    max_rounds: NonNegativeInt = 6
    """Rounds of tool calls in a review. 0 suits small local models."""


class ContextSettings(Table):
    max_files: NonNegativeInt = 20
    """Unchanged files in a request. 0 turns off tools and context from other files."""
    max_tokens: PositiveInt = 180_000
    """Tokens in a request."""
    always_include: Patterns = []
    """Patterns of files to show every time."""
    always_exclude: Patterns = []
    """Patterns of files to keep from the model."""
    semantic: bool = True
    """Search by meaning, if that extra is installed."""


class PermissionSettings(Table):
    allowed_paths: list[str] = ["."]
    """Where agents may read and write."""
    blocked_commands: list[str] = []
    """Commands that agents may not run. A repository's list adds to yours."""
    require_approval: list[str] = ["write_file", "run_shell"]
    """What you must approve: applying a proposal, a command with the network, `mcp` or one MCP tool."""
    auto_approve: bool = False
    """Approve all of those, but never a command with no sandbox."""
    max_iterations: PositiveInt = 10
    """An agent's turns in one attempt."""
    max_files: PositiveInt = 25
    """Files in a proposal."""
    max_lines: PositiveInt = 2000
    """Changed lines in a proposal."""


class Hooks(Table):
    pre_commit: bool = True
    """Run the commit hook. A repository's `false` holds once committed."""
    pre_push: bool = True
    """Run the push hook. A repository's `false` holds once on the remote's default branch."""
    auto_test: bool = True
    """Run the required test gates on every proposal."""
    block_on_critical: bool = False
    """Stop a commit on a Critical finding."""
    wait: NonNegativeFloat = 2
    """Seconds that a commit waits for the model."""


class CostSettings(Table):
    monthly_budget: NonNegativeFloat = 100
    """US dollars in a calendar month. A repository cannot raise yours."""
    alert_threshold: float = Field(default=80, ge=0, le=100)
    """The percentage of that budget from which reports warn."""
    per_task_limit: NonNegativeFloat = 2
    """US dollars for one review or task."""
    per_task_tokens: PositiveInt = 2_000_000
    """Tokens for one review or task."""

    def alerts_at(self, month_usd: float) -> bool:
        return month_usd > 0 and month_usd >= self.monthly_budget * self.alert_threshold / 100


class McpServer(Table):
    command: list[str] = []
    env: dict[str, str] = Field(default={}, repr=False)
    url: str | None = Field(default=None, pattern=r"^https?://", repr=False)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.url and self.env):
            raise ValueError("give either `command`, with `env` if it needs one, or `url`")
        return self


class Mcp(Table):
    servers: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,23}$")], McpServer] = {}
    """MCP servers whose tools the agents may call."""

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Listings of settings get the names alone: a server's command, `env` or URL may hold a token."""
        yield "servers", list(self.servers)


class Prompts(Table):
    library_path: str | None = None
    """A folder of prompts that replace the packaged ones."""


class SandboxSettings(Table):
    backend: Literal["auto", "bubblewrap", "seatbelt", "docker", "podman", "none"] = "auto"
    """`bubblewrap`, `seatbelt`, `docker`, `podman`, `none`, or the first that works."""
    image: str | None = None
    """An image for Docker or Podman, already pulled, with `/bin/sh` and your toolchains."""
    network: bool = False
    """Open the network, including this machine's services."""
    memory_mb: PositiveInt = 4096
    """Memory for all of a command's processes."""
    read_paths: list[str] = []
    """More paths that commands may read."""


class Settings(Table):
    project: Project = Field(default_factory=Project.model_construct)
    models: Models = Field(default_factory=Models.model_construct)
    review: ReviewSettings = Field(default_factory=ReviewSettings.model_construct)
    context: ContextSettings = Field(default_factory=ContextSettings.model_construct)
    permissions: PermissionSettings = Field(default_factory=PermissionSettings.model_construct)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings.model_construct)
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    cost: CostSettings = Field(default_factory=CostSettings.model_construct)
    prompts: Prompts = Field(default_factory=Prompts.model_construct)
    mcp: Mcp = Field(default_factory=Mcp.model_construct)

    _origins: dict[str, str] = PrivateAttr(default_factory=dict)
    _own: dict[str, Any] = PrivateAttr(default_factory=dict)

    def origin(self, key: str) -> str:
        """Where a key such as `models.provider` got its value."""
        return self._origins.get(key, "default")

    @property
    def own_models(self) -> Models:
        """The `models` table as the user alone set it. Only this may decide where a key goes."""
        return Models.model_construct(**self._own)


# A cloned repository must not be able to redirect a key or approve for the user.
USER_ONLY = (
    "models.base_url",
    "models.api_key_env",
    "models.api_key_command",
    "models.headers",
    "models.proxy",
    "models.ca_file",
    "models.enabled",
    "models.privacy",
    "permissions.auto_approve",
    "mcp.servers",
)

_SHORT_VARIABLES = {
    "GITHARNESS_PROVIDER": "models.provider",
    "GITHARNESS_MODEL": "models.model",
    "GITHARNESS_BASE_URL": "models.base_url",
    "GITHARNESS_PRIVACY": "models.privacy",
    "GITHARNESS_MODE": "review.mode",
    "GITHARNESS_DEADLINE": "review.deadline",
}
_TABLES: dict[str, Any] = {name: field.annotation for name, field in Settings.model_fields.items()}
_ROLE_KEYS = [f"models.{role}" for role in get_args(Role)]
_OF_A_PROVIDER = [
    *_ROLE_KEYS,
    "models.model",
    "models.context_window",
    "models.api_key_command",
    "models.headers",
]

Layer = tuple[str, dict[str, Any]]


def user_settings_file() -> Path:
    from platformdirs import user_config_path

    return user_config_path("githarness", appauthor=False) / "config.toml"


def files_in(folder: Path) -> FileReader:
    return lambda path: (folder / path).read_bytes() if (folder / path).is_file() else None


def load_settings(read_repository_file: FileReader, flags: Mapping[str, Any] | None = None) -> Settings:
    """Merge every source. `flags` maps keys such as `review.mode` to values; None means not given."""
    own_file = user_settings_file()
    user = (str(own_file), _parse(files_in(own_file.parent)(own_file.name) or b"", str(own_file)))
    given = ("flag", {key: value for key, value in (flags or {}).items() if value is not None})
    overrides = [*_variables(), given]
    values, origins = _merge([user, *_repository_layer(read_repository_file, user[1]), *overrides])
    settings = Settings.model_construct(
        **{name: table.model_construct(**_of_table(values, name)) for name, table in _TABLES.items()}
    )
    settings._origins = origins
    settings._own = _of_table(_merge([user, *overrides])[0], "models")
    return settings


def _merge(layers: list[Layer]) -> tuple[dict[str, Any], dict[str, str]]:
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source, layer in layers:
        outranked = _ROLE_KEYS if "models.model" in layer else []
        # Model names mean nothing to another provider, and credentials must not reach it.
        if layer.get("models.provider") not in (None, values.get("models.provider")) and (
            "models.provider" in values
        ):
            outranked = _OF_A_PROVIDER
        if layer.get("models.provider") in PROGRAMS and "models.base_url" in values:
            outranked = [*_OF_A_PROVIDER, "models.base_url"]  # a program takes no endpoint
        for key in outranked:
            values.pop(key, None)
            origins.pop(key, None)
        values |= layer
        origins |= dict.fromkeys(layer, source)
    return values, origins


def _of_table(values: dict[str, Any], table: str) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{table}.")}


def _repository_layer(read: FileReader, own: dict[str, Any]) -> Iterator[Layer]:
    for name in SETTINGS_FILES:
        if (content := read(name)) is None:
            continue
        layer = parse_repository_settings(content, name)
        # The month's money is the user's, across all their repositories.
        if layer.get("cost.monthly_budget", 0) > own.get("cost.monthly_budget", float("inf")):
            del layer["cost.monthly_budget"]
        yield name, layer
        return


def parse_repository_settings(content: bytes, name: str) -> dict[str, Any]:
    layer = _parse(content, name)
    for key in (*USER_ONLY, *(f"sandbox.{name}" for name in SandboxSettings.model_fields)):
        if layer.pop(key, None):
            raise UsageError(f"{name}: a repository cannot set `{key}`. Move it to {user_settings_file()}.")
    return layer


def _variables() -> Iterator[Layer]:
    keys = _SHORT_VARIABLES | {
        f"GITHARNESS_{name}_{key}".upper(): f"{name}.{key}"
        for name, table in _TABLES.items()
        for key in table.model_fields
    }
    for variable, dotted in keys.items():
        if text := os.environ.get(variable, "").strip():
            name, key = dotted.split(".")
            value = _from_text(text, get_origin(_TABLES[name].model_fields[key].annotation))
            yield (
                variable,
                {dotted: getattr(validate(_TABLES[name], {key: value}, variable, strict=False), key)},
            )


def _from_text(text: str, container: type | None) -> object:
    if container is list:
        return [item.strip() for item in text.split(",")]
    if container is dict:
        entries = (line.partition(":") for line in text.splitlines() if line.strip())
        return {name.strip(): value for name, _, value in entries}
    return text


def _parse(content: bytes, source: str) -> dict[str, Any]:
    try:
        data = tomllib.loads(decode(content))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{source} is not valid TOML: {error}. Save it as UTF-8 and quote all text."
        ) from None
    tables = validate(Settings, data, source) if data else ()
    layer = {f"{name}.{key}": getattr(table, key) for name, table in tables for key in table.model_fields_set}
    for key, value in layer.items():
        if "\ufffd" in str(value):  # a pattern or path spelled this way would silently match nothing
            raise UsageError(f"{source}: `{key}` holds unreadable characters. Save the file as UTF-8.")
    return layer
