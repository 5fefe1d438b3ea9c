"""`init`, `install`, `uninstall`, `doctor` and `config`."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.hooks import agent_install, scripts
from githarness.hooks import install as installation
from githarness.llm.providers import PROVIDERS
from githarness.secrets import mask
from githarness.settings import (
    ProviderName,
    files_in,
    load_settings,
    user_settings_file,
)
from githarness.setup import workflow_file
from githarness.setup.doctor import diagnose
from githarness.setup.init import choose_model, needs_provider, ready_providers, set_up
from githarness.text import plural, printable, shorten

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
@click.option("--gitlab", is_flag=True, help="Also write the pipeline that reviews GitLab merge requests.")
@click.option("--gitea", is_flag=True, help="Also write the workflow for Gitea or Forgejo.")
@click.option("--action", metavar="[URL/]OWNER/REPO/action@REF", help="Where those find githarness.")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(agent_install.AGENTS)),
    help="Also review this coding agent's work before it stops. Repeat it for several.",
)
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
def init(
    provider: ProviderName | None,
    model: str | None,
    base_url: str | None,
    github: bool,
    gitlab: bool,
    gitea: bool,
    action: str | None,
    agents: tuple[str, ...],
    yes: bool,
) -> None:
    """Set up a model, settings, a policy and the commit hook.

    Files and hooks that are already there are kept.
    """
    workflows = workflow_file.choose_workflows(action, github=github, gitlab=gitlab, gitea=gitea)
    repository = Repository.find()
    may_ask = not yes and sys.stdin.isatty() and sys.stdout.isatty()
    settings = load_settings(files_in(repository.root))
    if may_ask and not (provider or model or base_url) and needs_provider(settings):
        provider = _ask_provider()
    choice = choose_model(settings, provider, model, base_url, click.prompt if may_ask else None)
    _say(set_up(repository, choice, workflows, agents, click.confirm if may_ask else None))


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def _ask_provider() -> ProviderName | None:
    click.echo("Which provider should review your changes? It sees the code, secrets masked.\n")
    ready = ready_providers()
    for name, provider in PROVIDERS.items():
        if name in ready or provider.hosting != "program":
            about = ready.get(name) or _WITHOUT_KEY.get(name) or f"needs {provider.key_variable}"
            click.echo(f"  {name:13}{about}")
    click.echo(f"  {'none':13}built-in checks only\n")
    names = click.Choice([*PROVIDERS, "none"], case_sensitive=False)
    answer = click.prompt("Provider", next(iter(ready), "deepseek"), type=names, show_choices=False)
    return next((name for name in PROVIDERS if name == answer), None)


@click.command()
@click.option("--pre-push", is_flag=True, help="Also add the hook that judges each push.")
def install(pre_push: bool) -> None:
    """Add the git hook that reviews each commit. Existing hooks keep running."""
    repository = Repository.find()
    hooks = ["pre-commit", "pre-push"] if pre_push else ["pre-commit"]
    _say(dict.fromkeys(note for hook in hooks for note in installation.install(repository, hook)))


@click.command()
def uninstall() -> None:
    """Remove the hooks of git and of coding agents, and the copies in which gates ran.

    Earlier hooks are put back. Settings, the policy, the workflow, committed hooks of coding agents and
    saved runs stay.
    """
    from githarness.workspace.create import remove_slots

    repository = Repository.find()
    notes = [note for hook in scripts.FRAMEWORK_IDS for note in installation.uninstall(repository, hook)]
    _say(notes)
    agent_notes = agent_install.uninstall(repository.root, partial(repository.read_file, "HEAD"))
    _say(agent_notes if notes or agent_notes else ["No githarness hook is installed."])
    remove_slots(repository.root)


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
    key_width, value_width = max(map(len, entries)), max(len(shorten(value, 32)) for value in values.values())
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
