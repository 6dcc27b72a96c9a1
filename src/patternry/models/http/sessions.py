"""Each event loop's connections, which aiohttp cannot share with another loop. They close when their loop ends."""

from __future__ import annotations

import asyncio
import atexit
import os
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakSet

import aiohttp

from patternry.models.endpoint import default_in_flight

_IDLE_SECONDS = 50.0  # under the minute after which many load balancers drop a connection without a word
_LONGEST_HEADER = 2**16
_TURNS_TO_CLOSE = 4  # of the loop, for a TLS transport to see its socket's end and let go of it


class _Response(aiohttp.ClientResponse):
    def close(self) -> None:
        """Hang up at once. An orderly close would first send the rest of the request, and wait for TLS's farewell."""
        if self.connection and (transport := self.connection.transport) and not transport.is_closing():
            transport.abort()
        super().close()


@dataclass(slots=True)
class Line:
    """The connections to one server."""

    session: aiohttp.ClientSession
    requests: int = 0
    """Under way."""


class _Pool:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.lines: dict[str, Line] = {}
        self.sockets: WeakSet[socket.socket] = WeakSet()
        self.lifetime = self._until_the_loop_ends()
        self._making_room = asyncio.Lock()

    async def _until_the_loop_ends(self) -> AsyncGenerator[None]:
        """A loop has no hook for its end, but it closes the generators that are still open."""
        try:
            yield
        finally:
            _POOLS.pop(self.loop, None)
            for line in [*self.lines.values()]:
                await line.session.close()
            for leftover in [*self.sockets]:
                with suppress(OSError):
                    leftover.close() if self.loop.is_closed() else leftover.shutdown(socket.SHUT_RDWR)
            for _ in range(_TURNS_TO_CLOSE):
                if any(leftover.fileno() >= 0 for leftover in self.sockets):
                    await asyncio.sleep(0)

    async def line_to(self, server: str) -> Line:
        if len(self.lines) > (server in self.lines) and len(self.sockets) > default_in_flight() // 2:
            await self._close_idle_lines(but=server)
        if server not in self.lines:
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=self._socket)
            session = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                response_class=_Response,
                max_field_size=_LONGEST_HEADER,
            )
            self.lines[server] = Line(session)
        return self.lines[server]

    async def _close_idle_lines(self, *, but: str) -> None:
        """So that a burst at one server leaves open files for the next."""
        async with self._making_room:
            while idle := next((name for name, line in self.lines.items() if not line.requests and name != but), None):
                await self.lines.pop(idle).session.close()

    def _socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        fresh = socket.socket(*address[:3])
        fresh.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):  # routers forget a connection that is silent while a model thinks
            fresh.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        self.sockets.add(fresh)
        return fresh


_POOLS: dict[asyncio.AbstractEventLoop, _Pool] = {}
_PARENTS_POOLS: list[_Pool] = []
"""Kept after a fork, since collecting one would run its closing on the parent's loop."""


async def line_to(server: str) -> Line:
    loop = asyncio.get_running_loop()
    if (pool := _POOLS.get(loop)) is None:
        pool = _POOLS[loop] = _Pool(loop)
        await anext(pool.lifetime)
        for other in [*_POOLS]:  # a loop that is closed by hand leaves its generators open
            if other.is_closed() and (abandoned := _POOLS.pop(other, None)):
                await abandoned.lifetime.aclose()
    return await pool.line_to(server)


@atexit.register
def _close_remaining() -> None:
    async def close(pool: _Pool) -> None:
        await pool.lifetime.aclose()

    for loop, pool in [*_POOLS.items()]:
        with suppress(RuntimeError, TimeoutError):  # its own thread is closing it, or is stuck
            if loop.is_closed():
                asyncio.run(close(pool))
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(close(pool), loop).result(timeout=1)
            else:
                loop.run_until_complete(close(pool))


def _after_fork() -> None:
    """While a child holds a copy of a socket, the parent's hanging up tells the server nothing."""
    while _POOLS:
        _PARENTS_POOLS.append(pool := _POOLS.popitem()[1])
        pool.loop.set_exception_handler(lambda *_: None)  # its sessions are the parent's to close
        for copy in [*pool.sockets]:
            copy.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
