"""Acting as the GitHub App on one repository."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from github import Auth, GithubIntegration
from jwt import PyJWTError

from githarness.errors import UsageError
from githarness.hosts.github.api import Api, ApiError, with_retries
from githarness.server.config import PREFIX, Config


@dataclass(frozen=True)
class Installation:
    api: Api
    app_id: int
    token: str = field(repr=False)  # good for an hour, and for this repository alone


def app_auth(config: Config) -> Auth.AppAuth:
    try:
        key = config.app_key_file.read_text(encoding="utf-8-sig") if config.app_key_file else ""
    except (OSError, ValueError) as error:
        raise UsageError(f"{PREFIX}APP_KEY_FILE must name the App's PEM file. {error}") from None
    key = config.app_key.get_secret_value() if config.app_key else key
    if not (config.app_id and key):
        raise UsageError(f"No GitHub App is configured. Set {PREFIX}APP_ID and {PREFIX}APP_KEY_FILE.")
    auth = Auth.AppAuth(config.app_id, key)
    try:
        auth.create_jwt()
    except (PyJWTError, ValueError, TypeError, AttributeError):
        raise UsageError(
            "The App's key is not a private RSA key. Use the PEM file that GitHub made."
        ) from None
    return auth


def installation_on(config: Config, repository: str) -> Installation:
    url = config.github_api_url.rstrip("/")
    requester = GithubIntegration(auth=app_auth(config), base_url=url, retry=None, timeout=30).requester

    def ask(method: str, path: str, **content: Any) -> Any:
        return with_retries(partial(requester.requestJsonAndCheck, method, path, **content), repeatable=True)[
            1
        ]

    try:
        found = ask("GET", f"/repos/{repository}/installation")
        limits = {"repositories": [repository.partition("/")[2]]}
        token = ask("POST", f"/app/installations/{found['id']}/access_tokens", input=limits)["token"]
    except ApiError as error:
        if error.status not in (401, 404, 422):
            raise
        raise UsageError(f"Install the App on {repository}, and check its id and key. {error}") from None
    return Installation(Api(url, token, repository, f"{found['app_slug']}[bot]"), found["app_id"], token)
