"""The models that a server uses."""

from contextlib import suppress
from typing import get_args

from githarness.errors import UsageError
from githarness.llm.errors import NoModel
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model, choose_route
from githarness.settings import Role, Settings, load_settings

_PROGRAMS = {name for name, provider in PROVIDERS.items() if provider.hosting == "program"}


def server_settings() -> Settings:
    """The server's own settings, without any repository's."""
    settings = load_settings(lambda _: None)
    refuse_programs(settings)
    return settings


def refuse_programs(settings: Settings) -> None:
    for key in ("provider", "fallback"):
        name = (getattr(settings.models, key) or "").partition(":")[0]
        if name in _PROGRAMS:
            raise UsageError(
                f"{settings.origin(f'models.{key}')}: the provider {name} runs under one person's own login, "
                f"which a server may not share. Change `models.{key}` to a provider with an API key."
            )


def configured_models(settings: Settings) -> list[Model]:
    """The models that the settings name, for any role or as the fallback."""
    models: list[Model] = []
    for role in get_args(Role):
        with suppress(NoModel, UsageError):  # A run that needs this role reports the error itself.
            route = choose_route(settings, role)
            models += filter(None, (route.fallback, route.primary))
    return models
