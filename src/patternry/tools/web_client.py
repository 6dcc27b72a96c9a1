"""The HTTP client of the web tools."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from patternry.core.errors import MissingExtra

try:
    from aiohttp import ClientConnectorError, ClientError, ClientResponse, ClientSession, ClientTimeout, TCPConnector
    from aiohttp.abc import AbstractResolver, ResolveResult
    from yarl import URL
except ImportError:
    raise MissingExtra("Searching and fetching the web", "tools") from None

if TYPE_CHECKING:
    from patternry.tools.web_tools import Web

__all__ = ["URL", "ClientError", "cause_of", "read_body", "session"]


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


def session(web: Web, *, pinned: Sequence[str] = ()) -> ClientSession:
    """Given `pinned` addresses and no proxy, it connects only to those, and ignores the environment's proxy."""
    return ClientSession(
        connector=TCPConnector(resolver=_Pinned(pinned) if pinned and not web.proxy else None),
        headers={"User-Agent": "Mozilla/5.0 (compatible; Patternry)"},
        proxy=web.proxy,
        timeout=ClientTimeout(),  # the caller limits the whole call
        trust_env=not pinned,
    )


async def read_body(response: ClientResponse, limit: int) -> tuple[bytes, bool]:
    """Up to `limit` bytes, counted after decompression, and whether that was all."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body[:limit]), len(body) <= limit


def cause_of(error: Exception) -> str:
    """Without the address, which may hold a password."""
    if isinstance(error, ClientConnectorError):
        return str(error.os_error.strerror or error.os_error)
    return str(getattr(error, "message", "") or type(error).__name__)
