"""`init`, `install`, `uninstall`, `doctor` and `config`."""

import json
import os
import re
import shutil
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.hooks import install as installation
from githarness.hooks import managers, scripts
from githarness.llm.errors import NoModel
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import choose_route
from githarness.policy.model import POLICY_FILE
from githarness.secrets import mask
from githarness.settings import (
    SETTINGS_FILES,
    ProviderName,
    Settings,
    files_in,
    load_settings,
    user_settings_file,
)
from githarness.setup import model_choice, workflow_file
from githarness.setup.doctor import diagnose
from githarness.setup.model_choice import ModelChoice
from githarness.setup.starter_policy import protect, write_first_policy
from githarness.text import plural, printable, shorten

_HOOK = "pre-commit"
_WITHOUT_KEY = {
    "ollama": "a model that Ollama serves",
    "compatible": "any OpenAI-compatible endpoint",
    "local": "a GGUF model, run here by llama.cpp",
}
_COLORS = {"ok": "green", "note": "yellow", "broken": "red"}
_MARGIN = 18


@click.command()
@click.option(
    "--provider", type=click.Choice(list(PROVIDERS)), help="Who gets to read the code under review."
)
@click.option("--model", metavar="NAME", help="Instead of the provider's default.")
@click.option("--base-url", metavar="URL", help="The endpoint, for azure and compatible.")
@click.option("--github", is_flag=True, help="Also write the workflow that reviews pull requests.")
@click.option("--action", metavar="OWNER/REPO/action@REF", help="Where that workflow finds githarness.")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
def init(
    provider: ProviderName | None,
    model: str | None,
    base_url: str | None,
    github: bool,
    action: str | None,
    yes: bool,
) -> None:
    """Set up a model, settings, a policy and the commit hook.

    Files and hooks that are already there are kept.
    """
    if action is not None and not github:
        raise UsageError("--action names the action in the workflow. Add --github.")
    action = workflow_file.find_action(action) if github else None
    repository = Repository.find()
    may_ask = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    choice = _choose(load_settings(files_in(repository.root)), provider, model, base_url, may_ask)
    if choice:
        _say(model_choice.enable_for_user(choice))
    _say(model_choice.write_repository_settings(repository.root, choice))
    _say(write_first_policy(repository))
    if action:
        _say(_add_workflow(repository, action, choice))
    _say(_add_hook(repository))
    click.echo()
    _say(_model_in_effect(load_settings(files_in(repository.root)), choice))
    _say(["", *_next_steps(repository, choice)])


def _say(lines: list[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def _choose(
    settings: Settings, provider: ProviderName | None, model: str | None, base_url: str | None, may_ask: bool
) -> ModelChoice | None:
    own = settings.own_models
    current = own.provider or ("compatible" if own.base_url else None)
    if not provider and (base_url or model):
        provider = "compatible" if base_url else current or "deepseek"
    if not provider and may_ask and not current and not _has_model(settings):
        provider = _ask_provider()
    if not provider:
        return None
    choice = ModelChoice(provider, model, base_url)
    if choice.lacks_endpoint:
        known = own.base_url if provider == current else None
        choice = replace(choice, base_url=known or (click.prompt("Endpoint URL") if may_ask else None))
    if choice.lacks_model:
        known = own.model if provider == current else None
        choice = replace(choice, model=known or (click.prompt("Model") if may_ask else None))
    choice.require_complete()
    if provider == "local" and choice.model and (file := Path(choice.model).expanduser()).is_file():
        choice = replace(choice, model=str(file.absolute()))
    # Raises on a choice that would make every later commit fail.
    _has_model(load_settings(lambda _: None, {f"models.{key}": value for key, value in vars(choice).items()}))
    return choice


def _has_model(settings: Settings) -> bool:
    try:
        choose_route(settings, "supervise")
    except NoModel:
        return False
    return True


def _ask_provider() -> ProviderName | None:
    click.echo("Which provider should review your changes? It sees the code, secrets masked.\n")
    with_keys = model_choice.providers_with_keys()
    for name, each in PROVIDERS.items():
        key = f"{each.key_variable} is set" if name in with_keys else f"needs {each.key_variable}"
        click.echo(f"  {name:12}{_WITHOUT_KEY.get(name, key)}")
    click.echo(f"  {'none':12}built-in checks only\n")
    names = click.Choice([*PROVIDERS, "none"], case_sensitive=False)
    answer = click.prompt("Provider", "deepseek", type=names, show_choices=False)
    return next((name for name in PROVIDERS if name == answer), None)


def _add_workflow(repository: Repository, action: str, choice: ModelChoice | None) -> list[str]:
    models = load_settings(files_in(repository.root)).models
    if choice:
        models = models.model_copy(update=vars(choice))
    notes = workflow_file.write_workflow(repository, action, models)
    return notes + protect(repository, workflow_file.WORKFLOW_FILE)


def _add_hook(repository: Repository) -> list[str]:
    uses_framework = (repository.root / managers.FRAMEWORK_FILE).is_file()
    notes = managers.add_to_framework(repository.root, _HOOK) if uses_framework else []
    return notes + installation.install(repository, _HOOK)


def _model_in_effect(settings: Settings, choice: ModelChoice | None) -> list[str]:
    try:
        model = choose_route(settings, "supervise").primary
    except (NoModel, UsageError) as problem:
        offers = [
            f"{PROVIDERS[name].key_variable} is set. To use it: githarness init --provider {name}"
            for name in model_choice.providers_with_keys()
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


def _next_steps(repository: Repository, choice: ModelChoice | None) -> list[str]:
    files = [*SETTINGS_FILES, POLICY_FILE, workflow_file.WORKFLOW_FILE, managers.FRAMEWORK_FILE]
    if lefthook := managers.lefthook_file(repository.root):
        files.append(lefthook.relative_to(repository.root).as_posix())
    unstaged = repository.text(
        "ls-files", "--modified", "--others", "--exclude-standard", "--", *files
    ).split()
    prefix = "" if Path.cwd().resolve() == repository.root else ":/"
    steps = ["githarness doctor"]
    variable = PROVIDERS[choice.provider].key_variable if choice else None
    if variable and not (os.environ.get(variable) or os.environ.get("GITHARNESS_API_KEY")):
        steps.insert(0, f"Put your API key in the environment variable {variable}")
    if unstaged:
        steps.append(f"git add {' '.join(prefix + name for name in unstaged)}")
        if POLICY_FILE in unstaged and repository.read_file("HEAD", POLICY_FILE) is not None:
            steps.append("githarness approve")
        steps.append('git commit -m "Set up githarness"')
    lines = ["Next:", *(f"  {step}" for step in steps)]
    if not installation.is_installed(repository, "pre-push"):
        lines += ["", "To run the gates and the agents at each push too: githarness install --pre-push"]
    return lines


@click.command()
@click.option("--pre-push", is_flag=True, help="Also add the hook that judges each push.")
def install(pre_push: bool) -> None:
    """Add the git hook that reviews each commit. Existing hooks keep running."""
    repository = Repository.find()
    hooks = ["pre-commit", "pre-push"] if pre_push else ["pre-commit"]
    for note in dict.fromkeys(note for hook in hooks for note in installation.install(repository, hook)):
        click.echo(printable(note))


@click.command()
def uninstall() -> None:
    """Remove the git hooks, and put back any earlier ones.

    Settings, the policy, the workflow and saved runs stay.
    """
    repository = Repository.find()
    notes = [note for hook in scripts.FRAMEWORK_IDS for note in installation.uninstall(repository, hook)]
    for note in notes or ["No githarness hook is installed."]:
        click.echo(printable(note))


@click.command()
@click.option("--offline", is_flag=True, help="Do not send the model its one tiny test request.")
def doctor(offline: bool) -> None:
    """Check git, the settings, the model and the hooks. Exits 1 if one is broken."""
    width = max(shutil.get_terminal_size().columns - _MARGIN, 40) if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    broken = 0
    for topic, state, text in diagnose(offline=offline):
        lines = [part for line in mask(text).splitlines() for part in wrapper.wrap(printable(line))]
        label = click.style(f"{state:8}", fg=_COLORS[state]) + f"{topic:10}"
        click.echo(label + f"\n{' ' * _MARGIN}".join(lines))
        broken += state == "broken"
    click.echo(f"\n{plural(broken, 'problem')} to fix." if broken else "\nNothing is broken.")
    sys.exit(1 if broken else 0)


@click.command()
@format_option("text", "json")
def config(output: str) -> None:
    """Show every setting, its value and where it came from."""
    try:
        folder = Repository.find().root
    except UsageError:
        folder = Path.cwd()
    settings = load_settings(files_in(folder))
    entries = {
        f"{name}.{key}": {"value": _shown(key, value), "origin": settings.origin(f"{name}.{key}")}
        for name, table in settings
        for key, value in table
    }
    if output == "json":
        click.echo(
            json.dumps({"version": 1, "userFile": str(user_settings_file()), "settings": entries}, indent=2)
        )
        return
    values = {
        key: "(unset)" if entry["value"] is None else json.dumps(entry["value"], ensure_ascii=False)
        for key, entry in entries.items()
    }
    key_width, value_width = max(map(len, entries)), max(len(shorten(each, 32)) for each in values.values())
    for key, entry in entries.items():
        origin = "your file" if entry["origin"] == str(user_settings_file()) else entry["origin"]
        line = printable(f"{key:{key_width}}  {values[key]:{value_width}}  {origin}")
        click.secho(line, dim=origin == "default")
    click.echo(f"\nYour file: {printable(str(user_settings_file()))}")


def _shown(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(key, item) for item in value]
    if not isinstance(value, str):
        return value
    if key == "api_key_env" and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value):
        return "***"  # perhaps the key itself, pasted where its variable's name belongs
    if key == "base_url" or "://" in value:
        value = re.sub(r"\?.*", "?***", re.sub(r"^(\w+://)?.*@", r"\1***@", value))
    return mask(value)
