import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import Field

from githarness import __version__
from githarness.errors import UsageError
from githarness.text import decode
from githarness.validation import Table, validate

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ListToolsResult

_REPORT = (
    "Name at most one change. The default is what is staged; pass worktree=true for edits that are not. "
    "Returns the JSON report: `status` is SUCCEEDED, FAILED or BLOCKED (undecided, which is not a pass), "
    "`files` lists what was looked at, and `notes` says what was not. "
    "Only a person can approve a change or dismiss a finding."
)
_TOOLS = {
    "review": f"Review a git change for defects, secrets and weakened tests. {_REPORT}",
    "gates": f"Run the repository's required checks, such as its tests, on a copy of a git change. {_REPORT}",
}


class Selectors(Table):
    staged: bool = Field(False, description="What `git commit` would record.")
    worktree: bool = Field(False, description="Everything not committed yet, new files included.")
    revision: str | None = Field(None, pattern=r"^[^\x00]+$", description="One commit, or a range A..B.")
    base: str | None = Field(None, pattern=r"^[^\x00]+$", description="What HEAD adds to this ref.")

    def as_arguments(self) -> list[str]:
        """Written so that no value can be read as an option, such as --approved."""
        return [
            *["--staged"] * self.staged,
            *["--worktree"] * self.worktree,
            *([f"--base={self.base}"] if self.base else []),
            *(["--", self.revision] if self.revision else []),
        ]


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
def mcp(folder: Path) -> None:
    """Offer `review` and `gates` to a coding agent, over MCP.

    It serves the repository at FOLDER, by default the current one, on stdio.
    """
    import asyncio

    from githarness.agents.mcp_tools import require_sdk

    require_sdk()
    asyncio.run(_serve(folder))


async def _serve(folder: Path) -> None:
    import json

    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(_context: Any, _request: Any) -> "ListToolsResult":
        schema = Selectors.model_json_schema()
        tools = [
            types.Tool(name=name, description=text, input_schema=schema) for name, text in _TOOLS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, request: types.CallToolRequestParams) -> "CallToolResult":
        try:
            if request.name not in _TOOLS:
                raise UsageError(f"There is no such tool. The tools are {' and '.join(_TOOLS)}.")
            selectors = validate(Selectors, request.arguments or {}, request.name)
            report = await _report(request.name, selectors, folder)
        except (UsageError, OSError) as problem:
            return types.CallToolResult(content=[types.TextContent(text=str(problem))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=report)], structured_content=json.loads(report)
        )

    server = Server("githarness", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _report(command: str, selectors: Selectors, folder: Path) -> str:
    """A process for each call: it sees the repository afresh, and can be cancelled."""
    import asyncio
    from subprocess import DEVNULL, PIPE

    import anyio

    # -P keeps the repository's own modules from standing in for ours.
    arguments = ["-P", "-m", "githarness", command, "--format=json", *selectors.as_arguments()]
    child = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    try:
        output, errors = await child.communicate()
    finally:
        if child.returncode is None:
            child.terminate()  # not a kill: it has its own children to end
            with anyio.move_on_after(10, shield=True):
                await child.communicate()
    if not output:
        raise UsageError(
            decode(errors).strip() or f"`{command}` ended with code {child.returncode} and no report."
        )
    return decode(output)
