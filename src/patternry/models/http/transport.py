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

from patternry.models.http.connection import Broken, Connection, is_quiet
from patternry.models.http.parsing import Response
from patternry.models.http.route import Route

OnChunk = Callable[[bytes], Awaitable[None]]
Idle = deque[tuple[Connection, float, object]]
"""Connections, each with the time at which it fell idle and who may use it again."""

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 50.0  # under the minute after which many load balancers drop a connection without a word


class Transport:
    def __init__(self, url: str, timeout: float, proxy: str | None) -> None:
        self._route, self._timeout = Route(url, proxy), timeout
        self._head = lru_cache(maxsize=64)(self._route.head)
        self._idle: Idle = deque()
        weakref.finalize(self, _close_all, self._idle)

    async def post(
        self, url: str, headers: tuple[tuple[str, str], ...], body: bytes, on_chunk: OnChunk | None
    ) -> Response:
        """With `on_chunk`, a successful event stream is handed over as it arrives."""
        request = b"%bcontent-length: %d\r\n\r\n%b" % (self._head(url, headers), len(body), body)
        connection = self._reuse() or await self._open()
        try:
            response = await self._exchange(connection, request, on_chunk)
        except BaseException:
            connection.socket.close()  # which tells the server to stop working on it
            raise
        if response.keeps_alive:
            self._idle.append((connection, time.monotonic(), _user()))
        else:
            connection.socket.close()
        return response

    async def _exchange(self, connection: Connection, request: bytes, on_chunk: OnChunk | None) -> Response:
        response, pieces = Response(), []
        while not response.is_whole:
            piece, request = response.feed(await self._next(connection, request)), b""
            if piece and on_chunk and response.is_event_stream:
                await on_chunk(piece)
            else:
                pieces.append(piece)
        response.body = b"".join(pieces)
        return response

    async def _next(self, connection: Connection, request: bytes) -> bytes:
        try:
            async with asyncio.timeout(self._timeout):
                if not request:
                    await sleep(0)  # or a server that never pauses would hold up every other run
                else:
                    with suppress(ConnectionError):  # it may have refused a large request early, and said why
                        await connection.send(request)
                return await connection.receive()
        except TimeoutError:
            raise Broken(f"it sent nothing for timeout={self._timeout:g} seconds", sent=True) from None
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

    async def _open(self) -> Connection:
        seconds = min(self._timeout, _CONNECT_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                return await self._route.open()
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


def _close_all(idle: Idle) -> None:
    while idle:
        idle.pop()[0].socket.close()
