"""Connections that outlast a run. Each run has an event loop of its own, so they live on another, in a thread."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import wraps
from queue import SimpleQueue
from typing import Any

import msgspec

from patternry.core.base.errors import OutcomeUnknown, ToolError
from patternry.core.base.threads import Background
from patternry.core.steps.value_call import Captioned
from patternry.core.types.tool import Tool
from patternry.tools.mcp_config import Server
from patternry.tools.mcp_connection import Connection
from patternry.tools.mcp_session import Session

log = logging.getLogger("patternry")


class KeptConnection(Connection):
    """Unlike a run's own, it starts a program again that has ended."""

    restarts = 0

    async def check(self, seconds: float) -> None:
        """Before each run, so that its first call does not go to a server that has died or hung meanwhile."""
        self._seconds = seconds
        await self._sessions[-1].list_again(seconds)
        self._log.truncate(0)
        await self._renew()

    async def _session(self) -> Session:
        await self._renew()
        return await super()._session()

    async def _renew(self) -> None:
        if not self._sessions[-1].is_over:
            return
        if self._server.command and self._sessions[-1].has_opened:
            self.restarts += 1
            log.warning("The MCP server %r had stopped, and is being started again.", self.name)
        self._sessions.append(Session(self._server, self._log))
        for old in [session for session in self._sessions[:-1] if not session.is_busy]:
            await old.close()
            self._sessions = [session for session in self._sessions if session is not old]


class _Use:
    """One run's use of a connection."""

    def __init__(self, connection: KeptConnection) -> None:
        self._connection, self._restarts = connection, connection.restarts

    async def call(self, function: Callable[..., Awaitable[Any]], /, **arguments: Any) -> Any:
        try:
            value = await function(**arguments)
        except ToolError as error:
            error.args = ("\n".join([*self._news(), str(error)]),)
            raise
        if not isinstance(value, str):
            return [*self._news(), *value]
        text = "\n".join([*self._news(), value])
        return Captioned.of(value.data, text) if isinstance(value, Captioned) else text

    def _news(self) -> list[str]:
        known, self._restarts = self._restarts, self._connection.restarts
        news = f"[The MCP server {self._connection.name!r} was started again. What it held in memory is gone.]"
        return [news] * (known != self._restarts)


def _through(caller: Callable[..., Awaitable[Any]], tool: Tool) -> Tool:
    @wraps(tool.function)
    async def function(**arguments: Any) -> Any:
        return await caller(tool.function, **arguments)

    return replace(tool, function=function)


class Keeper:
    def __init__(self) -> None:
        self._connections: dict[bytes, KeptConnection] = {}
        loop: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = Background(self._hold(loop), SimpleQueue())
        self._loop, self._is_closed = loop.result(), False

    async def tools(self, servers: Sequence[Server], seconds: float) -> list[tuple[Connection, Tool]]:
        """Their functions can be called from any event loop."""
        found = await self._there(self._tools, servers, seconds)
        return [(each, _through(self._there, made)) for each, made in found]

    def close(self) -> None:
        self._is_closed = True
        self._thread.close()

    async def _hold(self, loop: Future[asyncio.AbstractEventLoop]) -> None:
        loop.set_result(asyncio.get_running_loop())
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    async def _there(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._is_closed:
            raise ToolError("The MCP server was disconnected when stay_connected ended, so the call did not run.")
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(function(*args, **kwargs), self._loop))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise OutcomeUnknown(
                "The MCP server was disconnected. The call may or may not have taken effect."
            ) from None

    async def _tools(self, servers: Sequence[Server], seconds: float) -> list[tuple[Connection, Tool]]:
        connections = await asyncio.gather(*(self._checked(server, seconds) for server in servers))
        found: list[tuple[Connection, Tool]] = []
        for connection in connections:
            tools, use = await connection.tools(), _Use(connection)
            found += [(connection, _through(use.call, made)) for made in tools]
        return found

    async def _checked(self, server: Server, seconds: float) -> KeptConnection:
        key = msgspec.json.encode(server, order="sorted")
        if key not in self._connections:
            self._connections[key] = KeptConnection(server, seconds)
        await self._connections[key].check(seconds)
        return self._connections[key]
