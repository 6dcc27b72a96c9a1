"""One session with an MCP server, through the official SDK."""

from __future__ import annotations

import asyncio
import os
import shlex
import shutil
from contextlib import AsyncExitStack
from typing import Any, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from patternry.core.base.errors import OutcomeUnknown, ToolError
from patternry.tools.mcp_config import Server

_MAX_PAGES = 100
_MAX_EVENT = 32_000_000
_TIMEOUT = httpx2.Timeout(30, read=None)  # an event stream may be silent for as long as a run thinks
_NOT_STREAMABLE = (400, 404, 405)  # what the specification says that an older server answers
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)
_PLACE = "patternry.place"


class NotDelivered(Exception):
    """The session is over, and the call certainly did not run."""


class Session:
    """A task of its own holds it, because the SDK's contexts must end in the task that began them."""

    def __init__(self, server: Server, log: TextIO) -> None:
        self.is_over = False
        self._server, self._log = server, log
        self._uses_sse = server.type == "sse"
        self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._tools: list[types.Tool] = []
        self._posts: list[int] = []
        """The HTTP status of each message sent, or 0 while it has none. The SDK's errors leave it out."""
        self._calls = 0
        self._leave = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    @property
    def has_opened(self) -> bool:
        return self._ready.done()

    @property
    def is_busy(self) -> bool:
        return self._calls > 0

    async def list_again(self, seconds: float) -> None:
        """It is over if the server does not answer. One that is busy may answer late, so it is not asked."""
        if self.has_opened and not self.is_over and not self.is_busy:
            try:
                async with asyncio.timeout(seconds):
                    self._tools = await _list_tools(self._ready.result())
            except Exception:
                self.is_over = True

    async def tools(self, seconds: float) -> list[types.Tool]:
        """Wait until it is open, or raise `ConnectionError` with the reason."""
        waited: list[asyncio.Future[Any]] = [self._ready, self._task]
        await asyncio.wait(waited, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._ready.done():
            return self._tools
        self.is_over = True
        has_ended = self._task.done() and not self._task.cancelled()
        raise ConnectionError(self._task.result() if has_ended else f"it gave no answer in {seconds:g} seconds")

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self.is_over:
            raise NotDelivered("its session has ended")
        first = len(self._posts)
        self._calls += 1
        try:
            return await self._ready.result().call_tool(name, arguments)
        except Exception as error:
            raise await self._judged(error, first) from None
        finally:
            self._calls -= 1
            if self.is_over and not self._calls:
                self._leave.set()

    async def close(self) -> None:
        self.is_over = True
        self._leave.set()
        if not self._ready.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _judged(self, error: Exception, first: int) -> Exception:
        """What a failure says of its call, whose own message is among the posts from `first` on, if it was sent."""
        cause = _cause(error) + self._refusal()
        if isinstance(error, SessionNotFoundError):
            self.is_over = True
            return NotDelivered(cause)
        if _never_connected(error.__cause__):
            return NotDelivered(cause)
        if isinstance(error, ConnectionClosedError) and (self._uses_sse or self._server.command):
            await self.close()  # so that nothing more is sent while we look
            if self._uses_sse and all(400 <= status < 500 for status in self._posts[first:]):
                return NotDelivered(cause)
        failure = f"The MCP server {self._server.name!r} failed: {cause}."
        is_answer = isinstance(error, MCPError) and error.code not in _NO_ANSWER
        if is_answer and all(status < 500 for status in self._posts[first:]):
            return ToolError(failure)
        return OutcomeUnknown(f"{failure} The call may or may not have taken effect.")

    async def _hold(self) -> str:
        """Returns why the session ended."""
        reason = await self._open()
        may_be_older = self._server.type in ("", "auto") and self._posts and self._posts[-1] in _NOT_STREAMABLE
        if may_be_older and not self._ready.done():
            self._uses_sse = True
            await self._open()
        self.is_over = True
        return reason

    async def _open(self) -> str:
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                self._tools = await _list_tools(client)
                self._ready.set_result(client)
                await self._leave.wait()
        except Exception as error:
            return _cause(error) + self._refusal()
        return "it was closed"

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.url and self._uses_sse:
            return sse_client(server.url, httpx_client_factory=self._http_client, max_sse_event_size=_MAX_EVENT)
        if server.url:
            http = await stack.enter_async_context(self._http_client())
            return streamable_http_client(
                server.url, http_client=http, max_sse_event_size=_MAX_EVENT, keep_open_on_network_error=True
            )
        command, args = os.path.expanduser(server.command or ""), list(server.args)
        if not args and not shutil.which(command):  # a whole command line
            command, *args = shlex.split(command, posix=os.name == "posix")
        if os.sep not in command and not shutil.which(command, path=server.env.get("PATH")):
            raise FileNotFoundError(f"the program {command} is not installed, or not on the PATH")
        parameters = StdioServerParameters(command=command, args=args, env=server.env, cwd=server.cwd)
        return stdio_client(parameters, errlog=self._log)

    def _http_client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        hooks: dict[str, list[Any]] = {"request": [self._note_post], "response": [self._note_status]}
        return httpx2.AsyncClient(headers=self._server.headers, timeout=_TIMEOUT, event_hooks=hooks)

    async def _note_post(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            request.extensions[_PLACE] = len(self._posts)
            self._posts.append(0)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._posts[response.request.extensions[_PLACE]] = response.status_code
            if self._uses_sse and response.is_error:  # the SDK sends no more after that, and would wait for ever
                self.is_over = True
                self._leave.set()

    def _refusal(self) -> str:
        """It tells a wrong key from a wrong address."""
        status = self._posts[-1] if self._posts else 0
        return f" (HTTP {status} {httpx2.codes.get_reason_phrase(status)})" if status >= 400 else ""


async def _list_tools(client: Client) -> list[types.Tool]:
    """An empty cursor is a cursor, yet some servers end with one: they then refuse it, or begin again."""
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor, cache_mode="refresh")
        except MCPError as error:
            has_none = client.server_capabilities.tools is None or error.code == types.METHOD_NOT_FOUND
            if error.code in _NO_ANSWER or not (cursor == "" or (cursor is None and has_none)):
                raise
            return [*tools.values()]
        known = len(tools)
        tools |= {listed.name: listed for listed in page.tools}
        if page.next_cursor is None or (cursor == "" and len(tools) == known and (page.tools or not page.next_cursor)):
            return [*tools.values()]
        cursor = page.next_cursor
    raise ValueError(f"its list of tools has more than {_MAX_PAGES} pages")


def _never_connected(error: BaseException | None) -> bool:
    """A GET that cannot connect is the SDK's try at fetching the answer to a call that it did send."""
    return isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and error.request.method == "POST"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).rstrip(".")
