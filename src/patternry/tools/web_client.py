"""The HTTP client of the web tools."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from urllib.request import getproxies, proxy_bypass

from patternry.core.base.errors import ConfigError, MissingExtra

try:
    from aiohttp import (
        ClientConnectorError,
        ClientError,
        ClientPayloadError,
        ClientProxyConnectionError,
        ClientResponse,
        ClientSession,
        ClientTimeout,
        CookieJar,
        TCPConnector,
    )
    from aiohttp.abc import AbstractResolver, ResolveResult
    from yarl import URL
except ImportError:
    raise MissingExtra("Searching and fetching the web", "tools") from None

__all__ = ["URL", "ClientError", "CookieJar", "cause_of", "read_body", "session", "usual_proxy"]

_MAX_HEADER_BYTES = 65_536  # large sites' security policies are well over the client's default of 8 kB
_MAX_HEADERS = 256


class _Pinned(AbstractResolver):
    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address, port=port, family=_family(address), proto=0, flags=0)
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


def _family(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def usual_proxy(address: str) -> str | None:
    """The environment's proxy. The client's own `trust_env` would also send the passwords in ~/.netrc."""
    url = URL(address)
    host = url.host or ""
    if host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.") or proxy_bypass(f"{host}:{url.port}"):
        return None
    proxy = getproxies().get(url.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def session(proxy: str | None, *, pinned: Sequence[str] = (), cookies: CookieJar | None = None) -> ClientSession:
    """Given `pinned` addresses and no proxy, it connects only to those."""
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise ConfigError("web: the proxy must be an http:// or https:// address. Check proxy and HTTPS_PROXY.")
    return ClientSession(
        connector=TCPConnector(resolver=_Pinned(pinned) if pinned and not proxy else None),
        headers={"User-Agent": "Mozilla/5.0 (compatible; Patternry)"},
        proxy=proxy,
        cookie_jar=cookies,
        timeout=ClientTimeout(),  # the caller limits the whole call
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
        max_headers=_MAX_HEADERS,
    )


async def read_body(response: ClientResponse, limit: int) -> tuple[bytes, bool]:
    """Up to `limit` bytes, counted after decompression, and whether that was all."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body[:limit]), len(body) <= limit


def cause_of(error: Exception) -> str:
    """Without the address, which may hold a password."""
    if isinstance(error, ClientProxyConnectionError):
        return f"its proxy, {error.host}:{error.port}, cannot be reached"
    if isinstance(error, ClientPayloadError):
        return "the reply is cut off or damaged"
    if isinstance(error, ClientConnectorError):
        return str(error.os_error.strerror or error.os_error)
    return str(getattr(error, "message", "") or type(error).__name__)
