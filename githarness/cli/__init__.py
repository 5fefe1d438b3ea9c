"""The command line. A command's module is imported only when the command is called."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from githarness import __version__
from githarness.errors import UsageError
from githarness.text import escape_for_log

# The sections of `--help`, with each command and its module.
_SECTIONS = {
    "Every day": {
        "findings": "findings",
        "fix": "fix",
        "ask": "findings",
        "dismiss": "decisions",
        "review": "review",
        "approve": "decisions",
        "gates": "review",
        "draft": "review",
    },
    "Give the agents a task": {"run": "tasks", "pipeline": "tasks", "apply": "tasks"},
    "Set up": dict.fromkeys(("init", "install", "uninstall", "doctor", "config"), "setup"),
    "Look back and measure": {"runs": "runs", "cost": "cost", "eval": "eval"},
    "Called by git, CI and coding agents": {"hook": "hook", "pr": "pr", "mcp": "mcp"},
    "Run a team server": dict.fromkeys(("serve", "worker", "members"), "server"),
}
COMMANDS = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, COMMANDS, n=1)):
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {close[0]!r}?")
            return None
        command: click.Command = getattr(import_module(f"githarness.cli.{COMMANDS[cmd_name]}"), cmd_name)
        for each in [command, *getattr(command, "commands", {}).values()]:
            if _DEBUG not in each.params:
                each.params.append(_DEBUG)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in _SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), command.get_short_help_str(sys.maxsize))
                        for name, command in commands.items()
                    ]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            _stop("Canceled.", 130)
        except UsageError as error:
            _stop(str(error), 2)
        except OSError as error:
            _stop(f"Could not finish: {error}", 3)
        except Exception as error:  # noqa: BLE001 (Python's own exit code, 1, would read as a verdict)
            _stop(f"Internal error, please report it with the output of --debug: {error!r}", 3)


def _stop(message: str, exit_code: int) -> None:
    import logging
    import traceback

    from githarness.secrets import mask

    logging.getLogger("githarness").debug("%s", mask(traceback.format_exc()))
    for line in mask(message).splitlines():
        click.echo(f"githarness: {escape_for_log(line)}", err=True)
    sys.exit(exit_code)


def _enable_debug(_context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    import logging

    logger = logging.getLogger("githarness")
    if wanted and not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("debug %(relativeCreated)6.0f ms %(name)s: %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)


_DEBUG = click.Option(
    ["--debug"],
    is_flag=True,
    envvar="GITHARNESS_DEBUG",
    expose_value=False,
    callback=_enable_debug,
    help="Log each step to stderr.",
)


@click.group(cls=_CommandGroup, params=[_DEBUG], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="githarness")
def cli() -> None:
    """Review code at git commit, at git push and on pull requests. Start with `githarness init`."""


def main() -> None:
    # Most of a short run is imports, which make no garbage worth collecting.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        cli(prog_name="githarness", color=False if os.environ.get("NO_COLOR") else None)
    finally:
        gc.freeze()
