import json
import re
from pathlib import Path
from typing import Any

import click

from githarness.cli.options import format_option
from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.secrets import mask
from githarness.settings import files_in, load_settings, user_settings_file
from githarness.text import printable, shorten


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
