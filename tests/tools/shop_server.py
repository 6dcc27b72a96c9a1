"""An MCP server for the tests, made with the official SDK. With a port and a transport it serves HTTP."""

import asyncio
import os
import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def order(quantity: int) -> str:
    if quantity < 1:
        raise ValueError("too few")
    return f"Ordered {quantity}"


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
def crash() -> str:
    os._exit(1)


if sys.argv[1].isdigit():
    server.run(sys.argv[2], port=int(sys.argv[1]))
else:
    server.run()
