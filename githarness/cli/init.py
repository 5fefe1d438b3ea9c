import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from githarness.errors import UsageError
from githarness.gates.proposal import write_first_policy
from githarness.git.repository import Repository
from githarness.hooks import installation, managers, model_choice, workflow_file
from githarness.hooks.model_choice import Choice
from githarness.llm.errors import NoModel
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import choose_route
from githarness.policy.model import POLICY_FILE
from githarness.policy.protecting import protect
from githarness.settings import SETTINGS_FILES, ProviderName, Settings, files_in, load_settings
from githarness.text import printable

_HOOK = "pre-commit"
_WITHOUT_KEY = {
    "ollama": "a model that Ollama serves",
    "compatible": "any OpenAI-compatible endpoint",
    "local": "a GGUF model, run here by llama.cpp",
}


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
) -> Choice | None:
    own = settings.own_models
    current = own.provider or ("compatible" if own.base_url else None)
    if not provider and (base_url or model):
        provider = "compatible" if base_url else current or "deepseek"
    if not provider and may_ask and not current and not _has_model(settings):
        provider = _ask_provider()
    if not provider:
        return None
    choice = Choice(provider, model, base_url)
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


def _add_workflow(repository: Repository, action: str, choice: Choice | None) -> list[str]:
    models = load_settings(files_in(repository.root)).models
    if choice:
        models = models.model_copy(update=vars(choice))
    notes = workflow_file.write_workflow(repository, action, models)
    return notes + protect(repository, workflow_file.WORKFLOW_FILE)


def _add_hook(repository: Repository) -> list[str]:
    uses_framework = (repository.root / managers.FRAMEWORK_FILE).is_file()
    notes = managers.add_to_framework(repository.root, _HOOK) if uses_framework else []
    return notes + installation.install(repository, _HOOK)


def _model_in_effect(settings: Settings, choice: Choice | None) -> list[str]:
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


def _next_steps(repository: Repository, choice: Choice | None) -> list[str]:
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
