"""What a server needs before it can review a pull request."""

from typing import NamedTuple

from githarness.errors import UsageError
from githarness.llm.errors import NoModel
from githarness.llm.routing import choose_route
from githarness.secrets import mask
from githarness.server.config import PREFIX, Config
from githarness.settings import load_settings


class Need(NamedTuple):
    name: str
    state: str  # ready, missing or unknown
    text: str  # what is set, or how to set it


def needs(config: Config) -> list[Need]:
    def need(name: str, found: object, remedy: str) -> Need:
        return Need(name, "ready", str(found)) if found else Need(name, "missing", remedy)

    return [
        need(
            "GitHub App",
            (config.app_key or config.app_key_file) and config.app_id and f"App {config.app_id}",
            "Create a GitHub App with this server's webhook address, and install it on your repositories. "
            f"Set {PREFIX}APP_ID and {PREFIX}APP_KEY_FILE.",
        ),
        need(
            "Webhook secret",
            config.webhook_secret and "Set",
            f"Give the App a webhook secret, and set {PREFIX}WEBHOOK_SECRET to the same text.",
        ),
        need(
            "Repositories",
            ", ".join(config.repositories),
            f"Set {PREFIX}REPOSITORIES to owner/name or owner/*, separated by commas.",
        ),
        _model(config),
    ]


def _model(config: Config) -> Need:
    try:
        return Need("Model", "ready", choose_route(load_settings(lambda _: None), "supervise").primary.label)
    except (NoModel, UsageError) as error:
        if config.redis_url:
            return Need(
                "Model", "unknown", "The gateway has none. Runs use their worker's, which is not known here."
            )
        return Need("Model", "missing", mask(str(error)))
