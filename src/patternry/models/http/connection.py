"""A connection that belongs to no event loop while it is idle: a bare socket, with TLS in memory above it."""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import sys
from collections.abc import Awaitable
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from patternry.core.base.threads import in_thread
from patternry.models.http import readiness

_RECORD = 16_384  # the most that TLS gives in one read
_PATIENCE = 2.0  # seconds for an address that has others behind it, as IPv6 has IPv4
# Where Red Hat and SUSE keep their CAs. A Python that was built elsewhere, as uv's is, may not look there.
_BUNDLES = ("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem")


class Broken(Exception):
    """No whole reply came. `sent` says that the request may have reached the server."""

    def __init__(self, reason: str, *, sent: bool, passing: bool = True) -> None:
        super().__init__(reason)
        self.sent, self.passing = sent, passing


class Connection(Protocol):
    socket: socket.socket

    def seal(self, data: bytes) -> bytes:
        """`data` as it goes on the wire."""

    def receive(self) -> Awaitable[bytes]:
        """Empty once the other side has closed."""


class Plain:
    __slots__ = ("socket",)

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected

    def seal(self, data: bytes) -> bytes:
        return data

    def receive(self) -> Awaitable[bytes]:
        return readiness.receive(self.socket)


class Encrypted:
    """TLS over any connection, so that it also runs inside a proxy's own."""

    def __init__(self, below: Connection, host: str) -> None:
        self.socket, self._below = below.socket, below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        context = _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    async def shake_hands(self) -> Encrypted:
        while True:
            with suppress(ssl.SSLWantReadError):
                self._tls.do_handshake()
                return self
            await self._trade()

    def seal(self, data: bytes) -> bytes:
        self._tls.write(data)
        return self._below.seal(self._outgoing.read())

    async def receive(self) -> bytes:
        if not (self._incoming.pending or self._incoming.eof or self._tls.pending()):
            await self._trade()
        while True:
            try:
                return self._tls.read(_RECORD)
            except ssl.SSLWantReadError:
                pass
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # HTTP's own framing tells whether the reply is whole
                return b""
            await self._trade()

    async def _trade(self) -> None:
        """Send what TLS has to say, and wait for what it needs."""
        if self._outgoing.pending:
            await send(self._below, self._outgoing.read())
        if data := await self._below.receive():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()


async def send(connection: Connection, data: bytes) -> None:
    await asyncio.get_running_loop().sock_sendall(connection.socket, connection.seal(data))


@lru_cache(maxsize=8)
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context()  # OpenSSL reads those variables itself
    if sys.platform not in ("darwin", "win32"):
        context = ssl.create_default_context()
        if not ssl.get_default_verify_paths().cafile:
            for bundle in _BUNDLES:
                with suppress(OSError):
                    context.load_verify_locations(bundle)
        return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def connect(host: str, port: int) -> Plain:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await in_thread(lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    found.sort(key=lambda entry: entry[0] != socket.AF_INET)  # a broken IPv6 route is common, and slow to show
    for family, *_, address in found[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_PATIENCE):
                return await _connect_to(family, address)
    return await _connect_to(found[-1][0], found[-1][-1])


async def _connect_to(family: int, address: tuple[object, ...]) -> Plain:
    fresh = socket.socket(family, socket.SOCK_STREAM)
    try:
        fresh.setblocking(False)
        fresh.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fresh.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):  # routers forget a connection that is silent while a model thinks
            fresh.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        await asyncio.get_running_loop().sock_connect(fresh, address)
    except BaseException:
        fresh.close()
        raise
    return Plain(fresh)


def hang_up(connection: Connection) -> None:
    """Closing alone would tell the server nothing while a forked child still has the socket."""
    with connection.socket, suppress(OSError):
        connection.socket.shutdown(socket.SHUT_RDWR)


def is_quiet(connection: Connection) -> bool:
    """An idle connection with anything to read has been closed, or is out of step."""
    try:
        connection.socket.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
