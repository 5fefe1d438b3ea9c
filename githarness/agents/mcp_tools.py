"""The tools of the user's own MCP servers, behind plain blocking calls."""

import json
import logging
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from githarness.errors import UsageError
from githarness.secrets import MASK, mask
from githarness.settings import McpServer, Settings, user_settings_file
from githarness.text import collapse_whitespace, shorten

if TYPE_CHECKING:
    from anyio.abc import TaskStatus
    from anyio.from_thread import BlockingPortal
    from mcp import Client
    from mcp.types import CallToolResult, Tool

log = logging.getLogger(__name__)

MAX_RESULT = 16_000  # characters
START_SECONDS = 30
_MAX_DESCRIPTION = 1_000
_MAX_NAME = 64
_SHORTEST_SECRET = 8


class RemoteToolError(Exception):
    """The tool failed, or did not answer. The message is fit to show to the model."""


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    schema: dict[str, Any]
    _send: Callable[[dict[str, Any], float], str]

    def call(self, arguments: dict[str, Any], timeout: float) -> str:
        """The result as text, masked and bounded. Raises `RemoteToolError`."""
        return self._send(arguments, timeout)


def require_sdk() -> None:
    if not find_spec("mcp"):
        raise UsageError(
            "MCP needs the `mcp` extra. Install githarness again with it: `pip install '.[mcp]'` in its source."
        )


@contextmanager
def connect(settings: Settings, *, local_only: bool = False) -> Iterator[list[RemoteTool]]:
    """Start the servers, and end them afterwards. `local_only`, like privacy mode, leaves out those at a URL."""
    stays_here = local_only or settings.own_models.privacy
    servers = {
        name: server for name, server in settings.mcp.servers.items() if server.command or not stays_here
    }
    if not servers:
        yield []
        return
    require_sdk()
    from anyio.from_thread import start_blocking_portal

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it prints servers' output, unmasked
    tools: dict[str, RemoteTool] = {}
    with start_blocking_portal() as portal, ExitStack() as cleanup:
        for name, server in servers.items():
            client, offered = _start(portal, cleanup, name, server)
            for tool in offered:
                function = _function_name(f"{name}__{tool.name}", tools)
                description = _cleaned(tool.description or "", server, _MAX_DESCRIPTION)
                send = partial(_call, portal, client, server, tool.name)
                tools[function] = RemoteTool(function, description, tool.input_schema, send)
        yield list(tools.values())


def _start(
    portal: "BlockingPortal", cleanup: ExitStack, name: str, server: McpServer
) -> tuple["Client", list["Tool"]]:
    errors = cleanup.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace"))  # noqa: SIM115
    try:
        session, (client, tools) = portal.start_task(_hold_open, server, errors)
    except _failures() as failure:
        errors.seek(0)
        said = collapse_whitespace(
            _cleaned(f"{_cause(failure)} {errors.read(MAX_RESULT)}", server, 2 * MAX_RESULT)
        )
        raise UsageError(
            f"The MCP server `{name}` did not start ({shorten(said, 1_000)}). "
            f"Correct or remove `[mcp.servers.{name}]` in {user_settings_file()}."
        ) from None
    cleanup.callback(session.cancel)
    log.debug("The MCP server %s offers %d tools", name, len(tools))
    return client, tools


async def _hold_open(server: McpServer, errors: IO[str], *, task_status: "TaskStatus[Any]") -> None:
    import anyio
    from mcp import Client, StdioServerParameters, stdio_client

    target: Any = server.url
    if server.command:
        # The SDK passes on only PATH, HOME and the like, so no key. In the repository, `npx` or
        # `python -m` would run its code instead of the server's.
        program, *arguments = server.command
        parameters = StdioServerParameters(command=program, args=arguments, env=server.env, cwd=Path.home())
        target = stdio_client(parameters, errors)  # type: ignore[arg-type]
    with anyio.fail_after(START_SECONDS) as starting:
        async with Client(target, keep_open_on_network_error=bool(server.url)) as client:
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            starting.deadline = math.inf
            task_status.started((client, tools))
            await anyio.sleep_forever()


def _call(
    portal: "BlockingPortal",
    client: "Client",
    server: McpServer,
    tool: str,
    arguments: dict[str, Any],
    timeout: float,
) -> str:
    import anyio

    async def exchange() -> "CallToolResult":
        with anyio.fail_after(timeout):
            return await client.call_tool(tool, arguments)

    try:
        json.dumps(arguments, ensure_ascii=False).encode()  # a lone surrogate would end the connection
        result = portal.call(exchange)
    except _failures() as failure:
        raise RemoteToolError(_cleaned(f"The tool failed: {_cause(failure)}", server, MAX_RESULT)) from None
    text = _cleaned(_text_of(result), server, MAX_RESULT)
    if result.is_error:
        raise RemoteToolError(text or "The tool failed without saying why.")
    return text


def _text_of(result: "CallToolResult") -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(
        getattr(getattr(block, "resource", block), "text", f"[{block.type} left out]")
        for block in result.content
    )


def _failures() -> tuple[type[Exception], ...]:
    """What the SDK raises when a server is missing, broken or gone."""
    from mcp import MCPError

    return (MCPError, OSError, ValueError, RuntimeError, ExceptionGroup)


def _cause(failure: BaseException) -> str:
    if isinstance(failure, BaseExceptionGroup):
        return _cause(failure.exceptions[0])
    return (
        "no answer in time" if isinstance(failure, TimeoutError) else str(failure) or type(failure).__name__
    )


def _cleaned(text: str, server: McpServer, limit: int) -> str:
    for secret in (*server.env.values(), server.url or ""):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    text = mask(text[: limit + MAX_RESULT])  # the margin holds the rest of a secret that the cut would split
    return text if len(text) <= limit else f"{text[:limit]}\n[the rest is left out]"


def _function_name(wanted: str, taken: dict[str, RemoteTool]) -> str:
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:_MAX_NAME]
    number = 1
    while name in taken:
        number += 1
        name = f"{stem[: _MAX_NAME - len(str(number)) - 1]}_{number}"
    return name
