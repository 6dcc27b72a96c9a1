"""Requests to one server, over a pool of connections that the whole process shares. Redirects are never followed."""

from __future__ import annotations

import asyncio
import os
import ssl
import time
import weakref
from asyncio import sleep
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

from patternry.core.deadlines import Deadline
from patternry.models.http.connection import Broken, Connection, hang_up, is_quiet
from patternry.models.http.parsing import Response
from patternry.models.http.route import Route

OnChunk = Callable[[bytes], Awaitable[bool]]
"""Returns whether the stream has said that it is over."""
Idle = deque[tuple[Connection, float, object]]
"""Connections, each with the time at which it fell idle and who may use it again."""

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 50.0  # under the minute after which many load balancers drop a connection without a word
_PARTING_SECONDS = 1.0
_POOLS: dict[int, Idle] = {}


class Transport:
    def __init__(self, url: str, proxy: str | None, *, most_idle: int) -> None:
        self.route, self._most_idle = Route(url, proxy), most_idle
        self._head = lru_cache(maxsize=64)(self.route.head)
        self._idle: Idle = deque()
        _POOLS[id(self._idle)] = self._idle
        weakref.finalize(self, _close_all, self._idle)

    async def post(
        self, url: str, headers: tuple[tuple[str, str], ...], body: bytes, seconds: float, on_chunk: OnChunk | None
    ) -> Response:
        """`seconds` is the longest silence. With `on_chunk`, a successful event stream is handed over as it arrives."""
        request = b"%bcontent-length: %d\r\n\r\n%b" % (self._head(url, headers), len(body), body)
        connection = self._reuse() or await self._open(min(seconds, _CONNECT_SECONDS))
        try:
            response = await self._exchange(connection, request, seconds, on_chunk)
        except asyncio.CancelledError:
            hang_up(connection)  # which tells the server to stop working on it
            raise
        except BaseException:
            connection.socket.close()
            raise
        if response.keeps_alive:
            self._idle.append((connection, time.monotonic(), _user()))
        else:
            connection.socket.close()
        return response

    async def _exchange(
        self, connection: Connection, request: bytes, seconds: float, on_chunk: OnChunk | None
    ) -> Response:
        response, pieces = Response(), []
        while not response.is_whole:
            piece, request = response.feed(await self._next(connection, request, seconds)), b""
            if not (piece and on_chunk and response.is_event_stream):
                pieces.append(piece)
            elif await on_chunk(piece):
                await self._part(connection, response)
                break
        response.body = b"".join(pieces)
        return response

    async def _part(self, connection: Connection, response: Response) -> None:
        """All is said and paid for. A proper end only makes the connection fit to use again."""
        if not response.is_whole:
            with suppress(Broken, OSError):
                async with asyncio.timeout(_PARTING_SECONDS):
                    while not response.is_whole:
                        await sleep(0)
                        response.feed(await connection.receive())

    async def _next(self, connection: Connection, request: bytes, seconds: float) -> bytes:
        try:
            with Deadline(seconds):
                if not request:
                    await sleep(0)  # or a server that never pauses would hold up every other run
                else:
                    with suppress(ConnectionError):  # it may have refused a large request early, and said why
                        await connection.send(request)
                return await connection.receive()
        except TimeoutError:
            raise Broken(f"it sent nothing for timeout={seconds:g} seconds", sent=True) from None
        except OSError as error:
            raise Broken(_reason(error), sent=True) from None

    def _reuse(self) -> Connection | None:
        """The latest that still works. Other threads take from the same pool, hence no look before each pop."""
        expired = time.monotonic() - _IDLE_SECONDS
        with suppress(IndexError):
            while self._idle[0][1] < expired:
                self._idle.popleft()[0].socket.close()
            while True:
                connection, _, user = self._idle.pop()
                if user == _user() and is_quiet(connection):
                    return connection
                connection.socket.close()
        return None

    async def _open(self, seconds: float) -> Connection:
        _make_room(self._most_idle)
        try:
            async with asyncio.timeout(seconds):
                return await self.route.open()
        except TimeoutError:
            raise Broken(f"no connection within {seconds:g} seconds", sent=False) from None
        except ssl.SSLCertVerificationError as error:
            reason = f"its certificate is not trusted: {getattr(error, 'verify_message', error)}"
            raise Broken(f"{reason} (SSL_CERT_FILE names the CAs to trust)", sent=False, passing=False) from None
        except OSError as error:
            raise Broken(_reason(error), sent=False) from None


def _user() -> object:
    """A forked child must not share its parent's connections, and on Windows a socket is tied to one event loop."""
    return asyncio.get_running_loop() if os.name == "nt" else os.getpid()


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)


def _make_room(most_idle: int) -> None:
    """Close stale and surplus connections, so that a burst at one server leaves open files for the next."""
    pools, expired = list(_POOLS.values()), time.monotonic() - _IDLE_SECONDS
    for idle in pools:
        with suppress(IndexError):
            while idle[0][1] < expired:
                idle.popleft()[0].socket.close()
    if sum(map(len, pools)) > most_idle:
        with suppress(IndexError):
            max(pools, key=len).popleft()[0].socket.close()


def _close_all(idle: Idle) -> None:
    del _POOLS[id(idle)]
    while idle:
        idle.pop()[0].socket.close()
