"""Which model serves a role. Only the user decides where a key, or their code, may go."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import PurePath
from urllib.parse import urlsplit

from githarness.errors import UsageError
from githarness.llm.errors import NoModel
from githarness.llm.providers import PROVIDERS, Provider
from githarness.settings import Models, ProviderName, Role, Settings

log = logging.getLogger(__name__)

_DEFAULT_PROVIDER: ProviderName = "deepseek"
_PRIVATE_SUFFIXES = (".local", ".localhost", ".lan", ".internal", ".home.arpa")


@dataclass(frozen=True)
class Model:
    name: str
    provider: Provider
    # It may hold a password. It is empty for a program, and for `local` until its server runs.
    base_url: str = field(repr=False)
    key: str | None = field(default=None, repr=False)
    is_local: bool = False
    window: int | None = None  # as the user set it
    key_variable: str = "GITHARNESS_API_KEY"
    key_command: str | None = field(default=None, repr=False)  # prints the key, where `key` is None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    proxy: str | None = field(default=None, repr=False)
    ca_file: str | None = None

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def label(self) -> str:
        if self.provider.hosting == "unknown":
            return f"{self.name} at {self.host}"
        is_file = self.provider.hosting == "started" and self.name.lower().endswith(".gguf")
        return f"{self.provider.name}:{PurePath(self.name).name if is_file else self.name}"

    @property
    def is_self_hosted(self) -> bool:
        if self.provider.hosting == "unknown":
            return _is_private(self.base_url)
        return self.is_local or (self.provider.hosting == "user" and not _is_cloud(self.name))


@dataclass(frozen=True)
class Route:
    primary: Model
    fallback: Model | None = None


def choose_route(settings: Settings, role: Role, *, local_only: bool = False) -> Route:
    """With `local_only`, a model that is not on this machine is passed over."""
    own, models = settings.own_models, settings.models
    provider = _own_provider(own)
    if models.provider not in (None, provider):
        if (own.provider or not own.base_url) and models.provider not in _own_program_fallback(own):
            try:
                return _route(models.provider or provider, models, own, role, local_only)
            except NoModel as problem:
                log.debug("The repository's provider is not used: %s", problem)
                with suppress(NoModel):
                    return _route(provider, own, own, role, local_only)
                raise
        models = own  # the repository's model names were meant for its provider
    return _route(provider, models, own, role, local_only)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_private(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_SUFFIXES)


def _is_cloud(name: str) -> bool:
    """Ollama forwards these models to its hosted service."""
    return name.lower().endswith((":cloud", "-cloud"))


def _own_provider(own: Models) -> ProviderName:
    return own.provider or ("compatible" if own.base_url else _DEFAULT_PROVIDER)


def _route(provider: ProviderName, models: Models, own: Models, role: Role, local_only: bool) -> Route:
    wanted = [(provider, getattr(models, role) or models.model, models.context_window)]
    if models.fallback:
        prefix, colon, name = models.fallback.partition(":")
        other = next((known for known in PROVIDERS if known == prefix), None)
        # A bare name may hold a colon of its own, as Ollama's do.
        wanted.append((other, name if colon else None, None) if other else (provider, models.fallback, None))
    usable: list[Model] = []
    problems: list[NoModel] = []
    for provider_name, model_name, window in wanted:
        try:
            usable.append(_model(PROVIDERS[provider_name], model_name, window, own, role, local_only))
        except NoModel as problem:
            log.debug("Not routing to %s: %s", provider_name, problem)
            problems.append(problem)
    if not usable:
        raise problems[0]
    return Route(*usable)


def _model(
    provider: Provider, name: str | None, window: int | None, own: Models, role: Role, local_only: bool
) -> Model:
    is_own = provider.name == _own_provider(own)
    if provider.hosting == "program" and not is_own and provider.name not in _own_fallback(own):
        raise NoModel(
            f"A repository cannot choose the provider {provider.name}, which runs under your login. "
            f"To use it, set GITHARNESS_PROVIDER={provider.name}."
        )
    if not is_own and provider.name not in (_DEFAULT_PROVIDER, *own.enabled, *_own_fallback(own)):
        raise NoModel(
            f"The repository asks for the provider {provider.name}, which you have not enabled. "
            f"Set GITHARNESS_MODELS_ENABLED={provider.name}, or list it in `models.enabled` in your own settings."
        )
    own_url = own.base_url if is_own else None
    url = _base_url(provider, own_url)
    name = name or provider.default_model(role)
    if not name:
        raise UsageError(
            f"The provider {provider.name} has no default model. Set GITHARNESS_MODEL or `models.model`."
        )
    # A compatible server on loopback may be a gateway, so only the user's word makes it local.
    runs_here = provider.hosting == "user" or (provider.hosting == "unknown" and own.privacy)
    is_local = provider.hosting == "started" or (runs_here and is_loopback(url) and not _is_cloud(name))
    if own.privacy and not is_local:
        raise NoModel(
            f"Privacy mode allows only a model on this machine, which {provider.name}:{name} is not. "
            "Set GITHARNESS_PROVIDER to local or ollama and name a model in GITHARNESS_MODEL."
        )
    if local_only and not is_local:
        raise NoModel(
            f"The policy's `localOnly` paths may go only to a model on this machine, which {provider.name}:{name} "
            "is not. Set GITHARNESS_PROVIDER to local or ollama, or name such a model in `models.fallback`."
        )
    if provider.hosting == "program":
        return Model(name, provider, url, window=window)
    key, variable = _key(provider, own if is_own else None)
    command = own.api_key_command if is_own and not key else None
    if not (key or command) and provider.key_variable and not own_url:
        raise NoModel(
            f"No model is set up. Set {provider.key_variable}, "
            "or set GITHARNESS_PROVIDER and GITHARNESS_MODEL for another provider (local needs no key)."
        )
    headers = tuple(own.headers.items()) if is_own else ()
    return Model(
        name, provider, url, key, is_local, window, variable, command, headers, own.proxy, own.ca_file
    )


def _own_fallback(own: Models) -> list[str]:
    """Naming a provider in one's own fallback is choosing it."""
    return own.fallback.split(":")[:1] if own.fallback else []


def _own_program_fallback(own: Models) -> list[str]:
    """A repository must not promote a program that the user keeps as a fallback."""
    return [name for name in PROVIDERS if name in _own_fallback(own) and PROVIDERS[name].hosting == "program"]


def _base_url(provider: Provider, own_url: str | None) -> str:
    if provider.hosting in ("started", "program"):
        if own_url:
            raise UsageError(f"The provider {provider.name} starts its own program. Unset `models.base_url`.")
        return ""
    url = own_url or provider.base_url
    if not url:
        raise UsageError(
            f"The provider {provider.name} needs an endpoint. Choose it with GITHARNESS_PROVIDER "
            "and set GITHARNESS_BASE_URL."
        )
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#\\")
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")  # rejects empty and overlong labels
            return url.rstrip("/").removesuffix("/chat/completions")
    raise UsageError(
        "`models.base_url` (GITHARNESS_BASE_URL) is not a usable URL. "
        "Write it like http://localhost:8000/v1, without a query."
    )


def _key(provider: Provider, own: Models | None) -> tuple[str | None, str]:
    """The key, and the variable that holds it or should."""
    if own and own.api_key_command and not os.environ.get("GITHARNESS_API_KEY", "").strip():
        return None, "the output of `models.api_key_command`"
    named = own.api_key_env if own else None
    for variable in ("GITHARNESS_API_KEY" if own else None, named or provider.key_variable):
        if variable and (key := os.environ.get(variable, "").strip()):
            if not (key.isascii() and key.isprintable()):
                raise UsageError(f"{variable} holds characters that no key has. Copy the key again.")
            return key, variable
    if named:
        # Its value is not shown: people paste the key itself there.
        raise NoModel("The variable that `models.api_key_env` names is empty. Put the key in that variable.")
    return None, "GITHARNESS_API_KEY"
