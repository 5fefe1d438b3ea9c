"""`mcp`: the commands `review`, `findings` and `gates` as tools for a coding agent."""

import asyncio
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from pydantic import Field

from githarness import __version__
from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.report import data
from githarness.report.model import Report
from githarness.secrets import mask
from githarness.text import decode
from githarness.validation import Table, validate

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ListToolsResult

CALL_SECONDS = 50  # some clients give up on a call after a minute
_STILL_RUNNING = "It is still running, so nothing is known yet. Make the same call again to go on waiting."
_REPORT = (
    "Returns the JSON report: `status` is SUCCEEDED, FAILED or BLOCKED (undecided, which is not a pass), "
    "and `notes` says what was not looked at. If it is still running, call again with the same arguments. "
    "Only a person can approve a change or dismiss a finding."
)


class Selectors(Table):
    staged: bool = Field(default=False, description="What `git commit` would record.")
    worktree: bool = Field(default=False, description="Everything not committed yet, new files included.")
    revision: str | None = Field(
        default=None, pattern=r"^[^\x00]+$", description="One commit, or a range A..B."
    )
    base: str | None = Field(
        default=None,
        pattern=r"^[^\x00]+$",
        description="What HEAD adds to this ref; with worktree, the edits too.",
    )

    def as_arguments(self) -> list[str]:
        """Written so that no value can be read as an option, such as --approved."""
        return [
            *(["--staged"] if self.staged else []),
            *(["--worktree"] if self.worktree else []),
            *([f"--base={self.base}"] if self.base else []),
            *(["--", self.revision] if self.revision else []),
        ]


class Waiting(Table):
    wait: bool = Field(
        default=False, description="First wait for the reviews that are running in the background."
    )

    def as_arguments(self) -> list[str]:
        return ["--wait"] if self.wait else []


class _CommandTool(NamedTuple):
    description: str
    arguments: type[Selectors] | type[Waiting]
    is_read_only: bool = True  # githarness's own cache and records aside
    reaches_outside: bool = True


_TOOLS = {
    "review": _CommandTool(
        "Review this branch with its uncommitted edits, or the change that you name, "
        "for defects, secrets and weakened tests.",
        Selectors,
    ),
    "findings": _CommandTool(
        "List the findings that are still open on this branch. It starts no review.",
        Waiting,
        reaches_outside=False,
    ),
    "gates": _CommandTool(
        "Run the repository's required checks, such as its tests, on a copy of what is staged. "
        "Pass worktree=true for edits that are not.",
        Selectors,
        is_read_only=False,
    ),
}


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
def mcp(folder: Path) -> None:
    """Offer `review`, `findings` and `gates` to a coding agent.

    It serves the repository at FOLDER, by default the current one, over MCP on stdio.
    """
    from githarness.agents.mcp_tools import require_sdk

    require_sdk()
    asyncio.run(_serve(folder))


async def _serve(folder: Path) -> None:
    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    commands = CommandRunner(folder)

    async def list_tools(_context: Any, _request: Any) -> "ListToolsResult":
        tools = [
            types.Tool(
                name=name,
                description=f"{tool.description} {_REPORT}",
                input_schema=tool.arguments.model_json_schema(),
                annotations=types.ToolAnnotations(
                    read_only_hint=tool.is_read_only, open_world_hint=tool.reaches_outside
                ),
            )
            for name, tool in _TOOLS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, request: types.CallToolRequestParams) -> "CallToolResult":
        try:
            report = await commands.call(request.name, request.arguments or {})
        except (UsageError, OSError) as problem:
            return types.CallToolResult(content=[types.TextContent(text=mask(str(problem)))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=report)], structured_content=json.loads(report)
        )

    server = Server("githarness", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class CommandRunner:
    """Runs the tools' commands. One that outlasts its call goes on, and the same call on the same code joins it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unfinished: dict[tuple[str, ...], tuple[object, asyncio.Task[str]]] = {}

    async def call(self, name: str, given: dict[str, Any]) -> str:
        if name not in _TOOLS:
            raise UsageError(f"There is no such tool. The tools are {', '.join(_TOOLS)}.")
        arguments, code = await asyncio.to_thread(self._prepare, name, given)
        earlier_code, task = self._unfinished.pop(arguments, (None, None))
        if task is None or earlier_code != code:
            if task:
                task.cancel()
            task = asyncio.create_task(self._report(arguments))
        try:
            await asyncio.wait([task], timeout=CALL_SECONDS)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if task.done():
            return task.result()
        self._unfinished[arguments] = code, task
        return data.render(Report(run_id="", reasons=["unfinished"], notes=[_STILL_RUNNING]))

    def _prepare(self, name: str, given: dict[str, Any]) -> tuple[tuple[str, ...], object]:
        """The command line, and a value that changes whenever the code that it would look at does."""
        table: Any = validate(_TOOLS[name].arguments, given, name)
        repository = Repository.find(self._folder)
        if name == "review" and not table.as_arguments():
            table = Selectors(worktree=True, base=selectors.usual_target(repository))
        return (name, "--format=json", *table.as_arguments()), selectors.fingerprint(repository)

    async def _report(self, arguments: tuple[str, ...]) -> str:
        """A process for each run: it sees the repository afresh, and can be cancelled."""
        from subprocess import DEVNULL, PIPE

        # -P keeps the repository's own modules from standing in for ours.
        command = [sys.executable, "-P", "-m", "githarness", *arguments]
        child = await asyncio.create_subprocess_exec(
            *command, cwd=self._folder, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        try:
            output, errors = await child.communicate()
        finally:
            if child.returncode is None:
                child.terminate()  # not a kill: it has its own children to end
                await asyncio.wait([asyncio.create_task(child.communicate())], timeout=10)
        if not output:
            raise UsageError(
                decode(errors).strip()
                or f"`{arguments[0]}` ended with code {child.returncode} and no report."
            )
        return decode(output)
