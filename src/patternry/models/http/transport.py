"""Requests to one server, over a pool of connections that the whole process shares. Redirects are never followed."""

from __future__ import annotations

import asyncio
import os
import ssl
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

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
_TIED_TO_LOOP = os.name == "nt"  # there a socket serves only the event loop that first used it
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
        user = asyncio.get_running_loop() if _TIED_TO_LOOP else os.getpid()  # a fork must not share a connection
        head = self._head(url, headers)
        connection = self._reuse(user) or await self._open(min(seconds, _CONNECT_SECONDS))
        try:
            unsent = _offer(connection, b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
            del body  # a thousand runs that wait for their replies need not each hold a copy of their prompt
            data = await _next_bytes(connection, seconds, unsent)
            response, pieces = Response(), []
            while True:
                piece = response.feed(data)
                if not (on_chunk and piece and response.is_event_stream):
                    pieces.append(piece)
                elif await on_chunk(piece):
                    await _part(connection, response)
                    break
                if response.is_whole:
                    break
                data = await _next_bytes(connection, seconds)
        except asyncio.CancelledError:
            hang_up(connection)  # which tells the server to stop working on it
            raise
        except BaseException:
            connection.socket.close()
            raise
        if response.keeps_alive:
            self._idle.append((connection, time.monotonic(), user))
        else:
            connection.socket.close()
        response.body = b"".join(pieces)
        return response

    def _reuse(self, user: object) -> Connection | None:
        """The latest that still works. Other threads take from the same pool, hence no look before each pop."""
        expired = time.monotonic() - _IDLE_SECONDS
        try:
            while self._idle[0][1] < expired:
                self._idle.popleft()[0].socket.close()
            while True:
                connection, _, last_user = self._idle.pop()
                if last_user == user and is_quiet(connection):
                    return connection
                connection.socket.close()
        except IndexError:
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


def _offer(connection: Connection, request: bytes) -> bytes:
    """Send what the socket takes at once, which is usually all, and return the rest as it goes on the wire."""
    try:
        sealed = connection.seal(request)
        return sealed[connection.socket.send(sealed) :]
    except BlockingIOError:
        return sealed
    except ConnectionError:  # reading will tell more
        return b""
    except OSError as error:
        raise Broken(_reason(error), sent=True) from None


async def _next_bytes(connection: Connection, seconds: float, unsent: bytes = b"") -> bytes:
    try:
        async with asyncio.timeout(seconds):
            if unsent:
                with suppress(ConnectionError):  # it may have refused a large request early, and said why
                    await asyncio.get_running_loop().sock_sendall(connection.socket, unsent)
            return await connection.receive()
    except TimeoutError:
        raise Broken(f"it sent nothing for timeout={seconds:g} seconds", sent=True) from None
    except OSError as error:
        raise Broken(_reason(error), sent=True) from None


async def _part(connection: Connection, response: Response) -> None:
    """All is said and paid for. A proper end only makes the connection fit to use again."""
    if not response.is_whole:
        with suppress(Broken, OSError):
            async with asyncio.timeout(_PARTING_SECONDS):
                while not response.is_whole:
                    response.feed(await connection.receive())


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
