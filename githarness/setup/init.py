"""What `githarness init` does: choose a model, write the first files and install the commit hook.

Earlier choices and existing files are kept. Each step returns sentences that say what it did.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from githarness.checks.protected_path import is_protected
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.git.trees import unstaged_files
from githarness.hooks import agent_install, managers
from githarness.hooks import install as installation
from githarness.llm.errors import NoModel
from githarness.llm.programs import installed_programs
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import choose_route
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.resources import templates
from githarness.settings import (
    PROGRAMS,
    SETTINGS_FILES,
    Models,
    ProviderName,
    Settings,
    files_in,
    load_settings,
    user_settings_file,
)
from githarness.setup import workflow_file
from githarness.setup.starter_policy import write_first_policy
from githarness.text import decode


@dataclass(frozen=True)
class ModelChoice:
    provider: ProviderName
    model: str | None = None
    base_url: str | None = None


def choose_model(
    settings: Settings,
    provider: ProviderName | None,
    model: str | None,
    base_url: str | None,
    ask: Callable[[str], str] | None,
) -> ModelChoice | None:
    """Complete the given options from the user's settings, then by asking if `ask` is given."""
    own = settings.own_models
    current = own.provider or ("compatible" if own.base_url else None)
    if not provider and (base_url or model):
        provider = "compatible" if base_url else current or "deepseek"
    if not provider:
        return None
    missing = []
    if not (
        base_url or PROVIDERS[provider].base_url or PROVIDERS[provider].hosting in ("started", "program")
    ):
        base_url = (own.base_url if provider == current else None) or (ask("Endpoint URL") if ask else None)
        missing += [] if base_url else ["--base-url URL"]
    if not model and not PROVIDERS[provider].strong_model:
        model = (own.model if provider == current else None) or (ask("Model") if ask else None)
        missing += [] if model else ["--model NAME"]
    if missing:
        raise UsageError(f"The provider {provider} needs {' and '.join(reversed(missing))}.")
    if provider == "local" and model and (file := Path(model).expanduser()).is_file():
        model = str(file.absolute())
    choice = ModelChoice(provider, model, base_url)
    # This raises on a choice that would make every later commit fail.
    _has_model(load_settings(lambda _: None, {f"models.{key}": value for key, value in vars(choice).items()}))
    return choice


def needs_provider(settings: Settings) -> bool:
    own = settings.own_models
    return not (own.provider or own.base_url or _has_model(settings))


def set_up(
    repository: Repository,
    choice: ModelChoice | None,
    workflows: workflow_file.Workflows | None,
    agents: Sequence[str] = (),
    confirm: Callable[[str], bool] | None = None,
) -> Iterator[str]:
    """Run every step. That includes writing these workflows, and the hooks of these coding agents."""
    root = repository.root
    # This comes first, so that a settings file that is refused leaves everything as it was.
    yield from agent_install.install(root, agents)
    if choice:
        yield from _enable_for_user(choice, confirm)
    yield from _write_repository_settings(root, choice)
    yield from write_first_policy(repository)
    if workflows:
        models = load_settings(files_in(root)).models.model_copy(update=vars(choice) if choice else {})
        if models.provider and PROVIDERS[models.provider].hosting == "program":
            models = Models()  # a runner has nobody's login
        yield from workflow_file.write_workflows(repository, workflows, models)
    yield from installation.install(repository, "pre-commit")
    yield from ["", *_model_in_effect(load_settings(files_in(root)), choice)]
    yield from ["", *_next_steps(repository, choice)]


def ready_providers() -> dict[ProviderName, str]:
    """Those whose key or program is here, each with a phrase that says so. That is not consent to use them."""
    with_keys = {
        name: f"{provider.key_variable} is set"
        for name, provider in PROVIDERS.items()
        if os.environ.get(provider.key_variable or "")
    }
    return with_keys | {
        name: f"{PROGRAMS[name]} is installed (your login; its terms and limits apply)"
        for name in installed_programs()
    }


def _has_model(settings: Settings) -> bool:
    try:
        choose_route(settings, "supervise")
    except NoModel:
        return False
    return True


def _enable_for_user(choice: ModelChoice, confirm: Callable[[str], bool] | None) -> list[str]:
    file, document = user_settings_file(), _user_settings()
    models = document.setdefault("models", tomlkit.table())
    chosen = {key: value for key, value in vars(choice).items() if value}
    # A key or a header that was set earlier was meant for the earlier provider and endpoint.
    earlier = set(models) - {"enabled", "privacy", "fallback", "proxy", "ca_file"}
    is_same_endpoint = not choice.base_url or models.get("base_url", choice.base_url) == choice.base_url
    is_same_provider = models.get("provider") == choice.provider and is_same_endpoint
    notes = []
    if not earlier or is_same_provider:
        for key, value in chosen.items():
            models.setdefault(key, value)
    if any(models.get(key) != value for key, value in chosen.items()):
        may_replace = is_same_provider or earlier <= set(vars(choice))
        if may_replace and confirm and confirm("Replace your default model, in all your repositories?"):
            for key in () if is_same_provider else earlier - set(chosen):
                del models[key]
            models.update(chosen)
        else:
            notes.append(f"Your default model is unchanged. To change it, edit [models] in {file}.")
    if choice.provider not in models.setdefault("enabled", []):
        models["enabled"].append(choice.provider)
    if document == _user_settings():
        return notes
    _write_user_settings(document)
    return [f"Enabled {choice.provider} in {file}.", *notes]


def turn_off_semantic_search() -> str:
    document = _user_settings()
    document.setdefault("context", tomlkit.table())["semantic"] = False
    _write_user_settings(document)
    return (
        f"Searching by keywords only. To be asked again, delete `semantic = false` in {user_settings_file()}."
    )


def _user_settings() -> tomlkit.TOMLDocument:
    file = user_settings_file()
    return tomlkit.parse(decode(file.read_bytes()) if file.exists() else "")


def _write_user_settings(document: tomlkit.TOMLDocument) -> None:
    file = user_settings_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        file.touch(0o600)  # an endpoint's URL may hold a password
    file.write_bytes(tomlkit.dumps(document).encode())


def _write_repository_settings(root: Path, choice: ModelChoice | None) -> list[str]:
    if existing := next((name for name in SETTINGS_FILES if os.path.lexists(root / name)), None):
        return [f"Kept {existing} as it is."]
    # Only a provider's own endpoint means the same on a colleague's machine.
    is_shareable = choice and PROVIDERS[choice.provider].base_url and not choice.base_url
    shared = (choice.provider, choice.model) if choice and is_shareable else (None, None)
    provider, model = (value and tomlkit.string(value).as_string() for value in shared)
    text = templates().get_template("githarness.toml.j2").render(provider=provider, model=model)
    (root / SETTINGS_FILES[0]).write_bytes(text.encode())
    return [f"Wrote {SETTINGS_FILES[0]}."]


def _model_in_effect(settings: Settings, choice: ModelChoice | None) -> list[str]:
    try:
        model = choose_route(settings, "supervise").primary
    except (NoModel, UsageError) as problem:
        offers = [
            f"{state}. To use it: githarness init --provider {name}"
            for name, state in ready_providers().items()
            if not choice
        ]
        state = (
            "Only the built-in checks run for now." if isinstance(problem, NoModel) else "Correct this first:"
        )
        return [state, str(problem), *offers]
    lines = [f"Commits are reviewed by {model.label}."]
    if choice and (model.provider.name != choice.provider or choice.model not in (None, model.name)):
        lines.append("That is not what you asked for: `githarness config` shows which setting decides.")
    return lines


def _needs_approval(repository: Repository, paths: Iterable[str]) -> bool:
    if (committed := repository.read_file("HEAD", POLICY_FILE)) is None:
        return False
    try:
        policy = parse_policy(committed)
    except UsageError:
        policy = Policy.model_construct()
    return any(is_protected(path, policy, set()) for path in paths)


def _next_steps(repository: Repository, choice: ModelChoice | None) -> list[str]:
    files = [*SETTINGS_FILES, POLICY_FILE, *workflow_file.WORKFLOW_FILES]
    files += [
        path for agent in agent_install.AGENTS.values() for path in agent.installed_files(repository.root)
    ]
    if lefthook := managers.lefthook_file(repository.root):
        files.append(lefthook.relative_to(repository.root).as_posix())
    unstaged = unstaged_files(repository, files)
    prefix = "" if Path.cwd().resolve() == repository.root else ":/"
    steps = ["githarness doctor"]
    variable = PROVIDERS[choice.provider].key_variable if choice else None
    if variable and not (os.environ.get(variable) or os.environ.get("GITHARNESS_API_KEY")):
        steps.insert(0, f"Put your API key in the environment variable {variable}")
    if choice and choice.provider in PROGRAMS and choice.provider not in installed_programs():
        steps.insert(0, f"Install {PROGRAMS[choice.provider]} outside this repository, and log in to it")
    if unstaged:
        steps.append(f"git add {' '.join(prefix + name for name in unstaged)}")
        if _needs_approval(repository, unstaged):
            steps.append("githarness approve")
        steps.append('git commit -m "Set up githarness"')
    lines = ["Next:", *(f"  {step}" for step in steps)]
    if not installation.is_installed(repository, "pre-push"):
        lines += ["", "To run the gates and the agents at each push too: githarness install --pre-push"]
    return lines
