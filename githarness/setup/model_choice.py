"""Recording the model that `githarness init` was told to use, without replacing an earlier choice."""

import os
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from githarness.errors import UsageError
from githarness.llm.providers import PROVIDERS
from githarness.resources import templates
from githarness.settings import SETTINGS_FILES, Models, ProviderName, user_settings_file
from githarness.text import decode


@dataclass(frozen=True)
class ModelChoice:
    provider: ProviderName
    model: str | None = None
    base_url: str | None = None

    @property
    def lacks_model(self) -> bool:
        return not self.model and not PROVIDERS[self.provider].strong_model

    @property
    def lacks_endpoint(self) -> bool:
        return not self.base_url and not PROVIDERS[self.provider].base_url and self.provider != "local"

    @property
    def is_shareable(self) -> bool:
        """Whether it means the same on a colleague's machine."""
        return bool(PROVIDERS[self.provider].base_url) and not self.base_url

    def require_complete(self) -> None:
        missing = ["--model NAME"] * self.lacks_model + ["--base-url URL"] * self.lacks_endpoint
        if missing:
            raise UsageError(f"The provider {self.provider} needs {' and '.join(missing)}.")


def providers_with_keys() -> list[ProviderName]:
    return [
        name for name, each in PROVIDERS.items() if each.key_variable and os.environ.get(each.key_variable)
    ]


def enable_for_user(choice: ModelChoice) -> list[str]:
    file = user_settings_file()
    before = decode(file.read_bytes()) if file.exists() else ""
    document = tomlkit.parse(before)
    models = document.setdefault("models", tomlkit.table())
    # An endpoint or a key set earlier was meant for the earlier provider.
    is_first = not set(models) & (set(Models.model_fields) - {"enabled", "privacy", "fallback"})
    notes = []
    if is_first or models.get("provider") == choice.provider:
        for key, value in vars(choice).items():
            if value:
                models.setdefault(key, value)
    if any(value and models.get(key) != value for key, value in vars(choice).items()):
        notes.append(f"Your default model is unchanged. To change it, edit [models] in {file}.")
    if choice.provider not in models.setdefault("enabled", []):
        models["enabled"].append(choice.provider)
    if (after := tomlkit.dumps(document)) == before:
        return notes
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        file.touch(0o600)  # an endpoint's URL may hold a password
    file.write_bytes(after.encode())
    return [f"Enabled {choice.provider} in {file}.", *notes]


def write_repository_settings(root: Path, choice: ModelChoice | None) -> list[str]:
    if existing := next((name for name in SETTINGS_FILES if os.path.lexists(root / name)), None):
        return [f"Kept {existing} as it is."]
    shared = (choice.provider, choice.model) if choice and choice.is_shareable else (None, None)
    provider, model = (value and tomlkit.string(value).as_string() for value in shared)
    text = templates().get_template("githarness.toml.j2").render(provider=provider, model=model)
    (root / SETTINGS_FILES[0]).write_bytes(text.encode())
    return [f"Wrote {SETTINGS_FILES[0]}."]
