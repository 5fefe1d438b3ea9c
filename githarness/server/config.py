"""The server's own configuration, from GITHARNESS_SERVER_* variables."""

import os
import re
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator

from githarness.errors import UsageError

PREFIX = "GITHARNESS_SERVER_"
REPOSITORY_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]*/\.?[A-Za-z0-9_-][A-Za-z0-9._-]*$"
WEB_ADDRESS = r"^https?://[\w.:\[\]-]+(/[\w./~%-]*)?$"


class Config(BaseModel, frozen=True):
    data_dir: Path = Field(default_factory=lambda: user_data_path("githarness", appauthor=False) / "server")
    """The folder for SQLite and clones, by default in your data folder."""
    database_url: SecretStr | None = None
    """`postgresql://USER:PASSWORD@HOST/NAME`, in place of SQLite."""
    redis_url: SecretStr | None = None
    """`redis://HOST:6379/0`. With it, `serve` leaves the runs to workers."""
    repositories: tuple[Annotated[str, Field(pattern=r"^[\w-]+/(\*|[\w.-]+)$")], ...] = ()
    """The repositories served, as `owner/name` or `owner/*`, separated by commas."""
    app_id: str | None = None
    """The GitHub App's id."""
    app_key: SecretStr | None = None
    """Its private key, as PEM text."""
    app_key_file: Path | None = None
    """That key as a file."""
    webhook_secret: SecretStr | None = None
    """Without it, every delivery is refused."""
    public_url: str | None = Field(default=None, pattern=WEB_ADDRESS)
    """The address to which checks link, if a proxy hides it."""
    github_api_url: str = Field(default="https://api.github.com", pattern=r"^https?://")
    """GitHub's API."""
    github_url: str = Field(default="https://github.com", pattern=r"^https?://")
    """Where repositories are cloned from."""
    concurrency: int = Field(default=2, ge=1)
    """Runs at once in each worker."""
    lease_seconds: float = Field(default=60, ge=1)
    """How long a silent worker keeps its run."""
    keep_days: int = Field(default=366, ge=32, le=36_500)  # budgets need the whole month's spending
    """Days that runs and spending are kept, at least 32. An open finding's last run stays."""

    @field_validator("repositories", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.lower().replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, value: Path) -> Path:
        return value.expanduser().absolute()

    @field_validator("public_url")
    @classmethod
    def _without_last_slash(cls, value: str | None) -> str | None:
        return value and value.rstrip("/")

    def serves(self, repository: str) -> bool:
        """Whether `owner/name` is configured, by name or as `owner/*`."""
        name = repository.lower()
        listed = not {name, f"{name.partition('/')[0]}/*"}.isdisjoint(self.repositories)
        return listed and bool(re.fullmatch(REPOSITORY_NAME, name))


def load_config() -> Config:
    values = {name: os.environ.get(PREFIX + name.upper(), "").strip() for name in Config.model_fields}
    try:
        config = Config.model_validate({name: value for name, value in values.items() if value})
    except ValidationError as error:
        problems = (f"{PREFIX}{str(item['loc'][0]).upper()}: {item['msg']}." for item in error.errors())
        raise UsageError("\n".join(problems)) from None
    if config.redis_url and not config.database_url:
        raise UsageError(f"Workers share their jobs through a database: set {PREFIX}DATABASE_URL too.")
    return config
