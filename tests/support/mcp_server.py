"""An MCP server for tests, on stdio or, given a port, on loopback."""

import json
import os
import sys

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("fixture")


@server.tool(name="docs.repeat")
def repeat(text: str, times: int = 1) -> str:
    """Say it again."""
    return text * times


@server.tool(name="docs_repeat")
def surroundings() -> str:
    return json.dumps({"names": list(os.environ), "pid": os.getpid(), "cwd": os.getcwd()})


@server.tool()
async def misbehave(how: str) -> str:
    if how == "stall":
        await anyio.sleep(60)
    if how == "die":
        os._exit(1)
    raise ToolError(f"No luck with {os.environ.get('DOCS_TOKEN')}.")


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
