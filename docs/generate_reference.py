"""Writes reference.md from the commands' help and the docstrings under the settings' fields."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from githarness.cli import cli
from githarness.policy.model import Policy
from githarness.server.config import Config
from githarness.settings import USER_ONLY, Settings

PAGE = Path(__file__).with_name("reference.md")
WITHOUT_EFFECT = {"project.name", "project.root", "project.language"}

TEMPLATE = """\
<!-- Written by generate_reference.py. Edit that script or the code. -->
# Reference

## Commands

Every command takes `--debug`, which logs each step, and `--help`, which says more.
`githarness --version` prints the version.

{commands}

## Settings

`githarness config` shows each value and its source. The first of these that sets a value wins:

1. A flag.
2. A variable named `GITHARNESS_TABLE_KEY`, such as `GITHARNESS_HOOKS_BLOCK_ON_CRITICAL=true`.
   Commas separate a list's items.
3. The repository's `githarness.toml`, or else `context.toml`.
4. Your own file, `~/.config/githarness/config.toml` on Linux. `githarness config` prints its path.

`GITHARNESS_PROVIDER`, `GITHARNESS_MODEL`, `GITHARNESS_BASE_URL`, `GITHARNESS_PRIVACY`, `GITHARNESS_MODE` and
`GITHARNESS_DEADLINE` are short forms, and `GITHARNESS_DEBUG=1` means `--debug`. A source that sets `models.model`
outranks the roles that weaker sources set. One that changes `models.provider` drops their model names, headers and
key command too. An unknown key is an error.

Defaults are in parentheses. A repository cannot set the keys marked *yours*, so that a clone cannot redirect your
key or approve for you.

{settings}

## Policy keys

These go in [`quality-gates.json`](policy.md). `[]` marks a list of objects.

{policy}

## Server variables

Each name starts with `GITHARNESS_SERVER_`.

{server}
"""


def commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        elif not command.hidden:
            yield prefix + name, command


def command_sections() -> Iterator[str]:
    """An option that several commands share is explained at the first."""
    explained = set()
    for name, command in commands(cli):
        context = click.Context(command)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        summary = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        rows, shared = [], []
        for option in command.params:
            if not isinstance(option, click.Option) or option.hidden or option.name == "debug":
                continue
            form = option.get_help_record(context)[0].removesuffix(" RANGE")
            if (form, option.help) in explained:
                shared.append(f"`{option.opts[-1]}`")
            else:
                default = f" ({option.default})" if option.show_default and option.default != "text" else ""
                rows.append(f"- `{form}`{default}: {option.help}")
                explained.add((form, option.help))
        also = f" It takes {', '.join(shared)} as above." if shared else ""
        yield "\n\n".join([f"**`{usage}`** {summary}{also}", "\n".join(rows)]).strip()


def docstrings(model: type[BaseModel]) -> dict[str, str]:
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo, str]]:
    """Each key's full name, its field and its description."""
    described = docstrings(model)
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        is_list = get_origin(field.annotation) is list
        inner = get_args(field.annotation)[0] if is_list else field.annotation
        if name in described:
            yield key, field, described[name]
        elif inspect.isclass(inner) and issubclass(inner, BaseModel):
            yield from keys(inner, f"{key}[]." if is_list else f"{key}.")
        elif key not in WITHOUT_EFFECT:
            raise ValueError(f"{model.__name__}.{name} needs a docstring on the line below it.")


def key_row(key: str, field: FieldInfo, description: str) -> str:
    has_default = not field.is_required() and field.default_factory is None
    remarks = (
        [f"`{json.dumps(field.default)}`"] if has_default and field.default not in (None, [], {}, ()) else []
    )
    if key in USER_ONLY or key.startswith("sandbox."):
        remarks.append("*yours*")
    return f"- `{key}`" + (f" ({', '.join(remarks)})" if remarks else "") + f": {description}"


def render() -> str:
    return TEMPLATE.format(
        commands="\n\n".join(command_sections()),
        settings="\n".join(key_row(*row) for row in keys(Settings)),
        policy="\n".join(key_row(*row) for row in keys(Policy)),
        server="\n".join(key_row(key.upper(), field, text) for key, field, text in keys(Config)),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
