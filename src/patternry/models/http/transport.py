"""Requests to one address. Redirects are never followed, and cancelling drops the connection."""

from __future__ import annotations

import asyncio
import io
import math
import os
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from patternry.core.base.errors import ConfigError
from patternry.models.http.sessions import line_to
from patternry.models.http.trust import tls_context
from patternry.models.outcomes import Broken, Response

OnChunk = Callable[[bytes], Awaitable[bool]]
"""Returns whether the stream has said that it is over."""

MAX_REPLY_BYTES = 128 * 2**20
_CONNECT_SECONDS = 10.0
_PARTING_SECONDS = 1.0
_LARGE_BODY = 2**20  # aiohttp wants a larger one as a file, to send it in pieces
_HEADERS = {"user-agent": "patternry", "accept": "*/*", "accept-encoding": "identity"}
_FAULTS = (aiohttp.ClientError, HttpProcessingError, OSError)


class Transport:
    def __init__(self, url: str, headers: Mapping[str, str], proxy: str | None, seconds: float) -> None:
        """`seconds` is the longest silence."""
        address, self._proxy = _parsed(url), _parsed(proxy) if proxy else None
        self._url, self._server = address.with_user(None), str(address.origin())
        self._headers = _HEADERS | _basic_auth(address) | dict(headers)
        self._headers.pop("content-length", None)
        self._is_secure = any(hop and hop.scheme == "https" for hop in (address, self._proxy))
        self._tls: ssl.SSLContext | None = None
        # Connecting ends first, so that a failure tells whether anything was sent.
        self._seconds, self._connect_seconds = seconds, min(0.9 * seconds, _CONNECT_SECONDS)
        self._timeout = aiohttp.ClientTimeout(connect=self._connect_seconds, ceil_threshold=math.inf)

    async def post(self, body: bytes, on_chunk: OnChunk | None) -> Response:
        """With `on_chunk`, a successful event stream is handed over as it arrives. Raises `Broken`."""
        line = await line_to(self._server)
        line.requests += 1
        try:
            response = await self._send(line.session, body)
            try:
                is_stream = response.status == 200 and "event-stream" in response.headers.get("content-type", "")
                content = await self._read(response.content, on_chunk if is_stream else None)
            finally:
                response.close()  # one that was read to its end has given its connection back already
            return Response(response.status, response.headers.get, content)
        finally:
            line.requests -= 1

    async def _send(self, session: aiohttp.ClientSession, body: bytes) -> aiohttp.ClientResponse:
        if self._is_secure and not self._tls:
            self._tls = tls_context()
        try:
            # aiohttp's sock_read starts once the request is sent, which it never is if the server stops reading.
            async with asyncio.timeout(self._seconds):
                return await session.post(
                    self._url,
                    data=body if len(body) < _LARGE_BODY else io.BytesIO(body),
                    headers=self._headers,
                    allow_redirects=False,
                    proxy=self._proxy,
                    ssl=self._tls or True,
                    timeout=self._timeout,
                )
        except _FAULTS as error:
            self._tls = None  # the user may name other CAs, and try again
            raise self._broken(error) from None

    async def _read(self, content: aiohttp.StreamReader, on_chunk: OnChunk | None) -> bytes:
        pieces, size = [], 0
        while not content.at_eof():
            try:
                if not (piece := content.read_nowait()):
                    async with asyncio.timeout(self._seconds):
                        piece = await content.readany()
            except _FAULTS as error:
                raise self._broken(error) from None
            if (size := size + len(piece)) > MAX_REPLY_BYTES:
                raise Broken(f"its reply is over {MAX_REPLY_BYTES >> 20} MB", sent=True, passing=False)
            if on_chunk is None:
                pieces.append(piece)
            elif await on_chunk(piece):
                await _part(content)
                break
        return b"".join(pieces)

    def _broken(self, error: Exception) -> Broken:
        """In our own words, since aiohttp's may quote the address with its query."""
        match error:
            case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
                reason = f"its certificate is not trusted: {getattr(cause, 'verify_message', cause)}"
                return Broken(f"{reason} (SSL_CERT_FILE names the CAs to trust)", sent=False, passing=False)
            case aiohttp.ClientConnectorError():
                return Broken(_reason(error.os_error), sent=False)
            case aiohttp.ConnectionTimeoutError():
                return Broken(f"no connection within {self._connect_seconds:g} seconds", sent=False)
            case aiohttp.ClientHttpProxyError():
                return Broken(f"the proxy answered with status {error.status}", sent=False, passing=error.status >= 500)
            case TimeoutError():
                return Broken(f"it sent nothing for timeout={self._seconds:g} seconds", sent=True)
            case aiohttp.ClientResponseError() | HttpProcessingError():
                return Broken("its reply is not sound HTTP", sent=True)
            case _:
                return Broken("the connection closed before the reply was whole", sent=True)


async def _part(content: aiohttp.StreamReader) -> None:
    """All is said and paid for. A proper end only makes the connection fit to use again."""
    if not content.is_eof():
        with suppress(*_FAULTS):
            async with asyncio.timeout(_PARTING_SECONDS):
                await content.wait_eof()


def _parsed(url: str) -> URL:
    try:
        address = URL(url)
        (address.raw_host or "").encode("idna")
    except ValueError:
        raise ConfigError("The model's address or its proxy has no valid host name.") from None
    return address


def _basic_auth(address: URL) -> dict[str, str]:
    if address.user is None and address.password is None:
        return {}
    pair = f"{address.user or ''}:{address.password or ''}"
    return {"authorization": f"Basic {b64encode(pair.encode()).decode()}"}


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
