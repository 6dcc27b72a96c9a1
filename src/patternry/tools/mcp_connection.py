"""One live connection to an MCP server, through the official SDK."""

from __future__ import annotations

import asyncio
import os
import shlex
import shutil
import tempfile
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.base.json_data import as_text
from patternry.core.types.tool import Tool
from patternry.tools.mcp_config import Server

_MAX_PAGES = 100
_MAX_EVENT = 32_000_000


class Connection:
    """A task of its own holds it, because the SDK's contexts must end in the task that began them."""

    def __init__(self, server: Server, seconds: float) -> None:
        self.name = server.name
        self._server, self._seconds = server, seconds
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (closed in `close`)
        self._ready: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._refusal = ""
        self._leave = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def tools(self) -> list[Tool]:
        waited: list[asyncio.Future[Any]] = [self._ready, self._task]
        await asyncio.wait(waited, timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._ready.done():
            return self._ready.result()
        cause = self._task.result() if self._task.done() else f"it gave no answer in {self._seconds:g} seconds"
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 1000))
        said = self._log.read().strip()
        raise ConfigError(f"Cannot connect to the MCP server {self.name!r}: {cause}." + f"\n{said}".rstrip())

    async def close(self) -> None:
        self._leave.set()
        if not self._ready.done():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._log.close()

    async def _hold(self) -> str:
        """Returns why the connection ended."""
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                self._ready.set_result([self._tool(client, listed) for listed in await _list_tools(client)])
                await self._leave.wait()
        except Exception as error:
            return _cause(error) + self._refusal
        return "it was closed"

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.url and server.type == "sse":
            return sse_client(server.url, server.headers, max_sse_event_size=_MAX_EVENT)
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
            http.event_hooks["response"].append(self._note_status)
            await stack.enter_async_context(http)
            return streamable_http_client(
                server.url, http_client=http, max_sse_event_size=_MAX_EVENT, keep_open_on_network_error=True
            )
        command, args = os.path.expanduser(server.command or ""), list(server.args)
        if not args and not shutil.which(command):  # a whole command line
            command, *args = shlex.split(command, posix=os.name == "posix")
        if os.sep not in command and not shutil.which(command, path=server.env.get("PATH")):
            raise FileNotFoundError(f"the program {command} is not installed, or not on the PATH")
        parameters = StdioServerParameters(command=command, args=args, env=server.env, cwd=server.cwd)
        return stdio_client(parameters, errlog=cast("TextIO", self._log))

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors leave it out, and it tells a wrong key from a wrong address."""
        if response.request.method == "POST":
            self._refusal = f" (HTTP {response.status_code} {response.reason_phrase})" if response.is_error else ""

    def _tool(self, client: Client, listed: types.Tool) -> Tool:
        async def call(**arguments: Any) -> Any:
            if self._task.done():
                raise ToolError(f"The MCP server {self.name!r} has gone: {self._task.result()}.")
            try:
                result = await client.call_tool(listed.name, arguments)
            except Exception as error:
                raise ToolError(f"The MCP server {self.name!r} failed: {_cause(error)}{self._refusal}.") from None
            text = "\n".join(map(_as_text, result.content))
            if result.is_error:
                raise ToolError(text or f"{listed.name} failed.")
            return text or as_text(result.structured_content or "(It returned nothing.)")

        made = Tool(
            name=listed.name,
            function=call,
            description=listed.description or listed.title or "",
            parameters={"type": "object", "properties": {}, **listed.input_schema},
            read_only=bool(listed.annotations and listed.annotations.read_only_hint),
        )
        try:
            _ = made.validate
        except ConfigError:  # one odd schema should not end the run, and the server checks arguments too
            return replace(made, validator=lambda arguments: arguments)
        return made


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools has more than {_MAX_PAGES} pages")


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[Link: {block.name} {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", None) or f"[Binary content, not shown: {block.resource.uri}]"
    return f"[Content of type {block.mime_type}, not shown]"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).rstrip(".")
