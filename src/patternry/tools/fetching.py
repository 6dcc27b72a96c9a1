"""A web page as readable text."""

from __future__ import annotations

import asyncio
import socket
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from patternry.core.errors import ToolError
from patternry.core.threads import in_thread
from patternry.http_client import (
    ClientBuilder,
    ConnectError,
    ConnectTimeoutError,
    ProxyBuilder,
    PyreqwestError,
    Response,
    Url,
)
from patternry.tools.addresses import is_allowed
from patternry.tools.documents import declared_charset, html_source, html_text, is_pdf, pdf_pages
from patternry.tools.kit import require
from patternry.tools.text import NotText, decode

if TYPE_CHECKING:
    from patternry.tools.web_tools import Web

__all__ = ["PyreqwestError", "cause_of", "client_builder", "fetch_text", "read_body"]

_MAX_REDIRECTS = 8
_MAX_TAGS = 30_000  # trafilatura's time grows faster than the page
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class _Download:
    content_type: str
    body: bytes
    is_whole: bool


def client_builder(web: Web) -> ClientBuilder:
    builder = ClientBuilder().user_agent("Mozilla/5.0 (compatible; Patternry)").follow_redirects(False)
    return builder.proxy(ProxyBuilder.all(web.proxy)) if web.proxy else builder


async def read_body(response: Response, limit: int) -> tuple[bytes, bool]:
    """Up to `limit` bytes, counted after decompression, and whether that was all."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.body_reader.read_chunk()) is not None:
        body += chunk
    return bytes(body[:limit]), len(body) <= limit


def cause_of(error: PyreqwestError) -> str:
    causes = (getattr(error, "details", None) or {}).get("causes") or [{}]
    return str(causes[-1].get("message") or getattr(error, "message", error))


async def fetch_text(web: Web, address: str) -> str:
    try:
        async with asyncio.timeout(web.seconds):
            address = address.strip().strip("<>")
            download = await _follow(web, _parse(address if "://" in address else f"https://{address}"))
            text = await in_thread(lambda: _readable(download))
    except TimeoutError:
        raise ToolError(f"The page took more than {web.seconds:g} seconds.") from None
    except NotText as error:
        too_large = "" if download.is_whole else f" Only its first {web.max_mb} MB were fetched."
        raise ToolError(f"Cannot read the page: {error}.{too_large}") from None
    text = text.strip() or "(The page has no text. It may need JavaScript.)"
    return text if download.is_whole else f"[Only the first {web.max_mb} MB were fetched.]\n{text}"


def _parse(address: str, base: Url | None = None) -> Url:
    """By the client's own parser, so that the host that is checked is the host that is reached."""
    try:
        url = base.join(address) if base else Url(address)
    except ValueError:
        raise ToolError(f"{address[:200]!r} is not a web address.") from None
    if url.scheme not in ("http", "https"):
        raise ToolError("Only http and https addresses can be fetched.")
    return url


async def _follow(web: Web, url: Url) -> _Download:
    for _ in range(_MAX_REDIRECTS + 1):
        answer = await _get(web, url, await _checked_addresses(web, url))
        if isinstance(answer, _Download):
            return answer
        url = _parse(answer, url)
    raise ToolError(f"The page redirects more than {_MAX_REDIRECTS} times.")


async def _checked_addresses(web: Web, url: Url) -> list[str]:
    host, port = url.host_str or "", url.port_or_known_default or 0
    try:
        found = await in_thread(lambda: socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise ToolError(f"The host {host} was not found.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not web.allow_private and not all(is_allowed(host, port, address, web.allow) for address in addresses):
        raise ToolError(f"{host} is a private address, which fetch refuses unless the user allows it.")
    return addresses


async def _get(web: Web, url: Url, addresses: Sequence[str]) -> _Download | str:
    """The page, or where it redirects to. The name is pinned: looked up again, it could give another address."""
    for left, address in zip(reversed(range(len(addresses))), addresses, strict=True):
        builder = client_builder(web) if web.proxy else client_builder(web).no_proxy()
        builder = builder.resolve(url.host_str or "", address, 0).connect_timeout(timedelta(seconds=web.seconds / 3))
        try:
            async with await in_thread(builder.build) as client, client.get(url).build_streamed() as response:
                if response.status in _REDIRECTS and (location := response.get_header("location")):
                    return location
                if response.status >= 300:
                    raise ToolError(f"The server answered with status {response.status}.")
                body, is_whole = await read_body(response, web.max_mb * 1_000_000)
                return _Download(response.get_header("content-type") or "", body, is_whole)
        except PyreqwestError as error:
            if not left or not isinstance(error, ConnectError | ConnectTimeoutError):
                raise ToolError(f"Cannot fetch from {url.host_str}: {cause_of(error)}") from None
    raise ToolError(f"The host {url.host_str} has no address.")


def _readable(download: _Download) -> str:
    body, kind = download.body, download.content_type.lower()
    charset = declared_charset(kind.encode())
    if is_pdf(body):
        return "\n\n".join(pdf_pages(body))
    if kind.startswith(("image/", "audio/", "video/", "font/")) and "xml" not in kind:
        raise NotText(f"it is {kind.partition(';')[0]}, not text")
    if "html" not in kind and (kind or b"<html" not in body[:1024].lower()):
        return decode(body, charset)
    with warnings.catch_warnings(action="ignore"):  # importing it warns of a SOCKS library that we do not use
        trafilatura = require("trafilatura", "Fetching web pages")
    source = html_source(body, charset)
    if source.count("<") > 2 * _MAX_TAGS:
        return html_text(source)
    return trafilatura.extract(source, output_format="markdown", include_comments=False) or html_text(source)
