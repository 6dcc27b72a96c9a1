"""A web page as readable text."""

from __future__ import annotations

import asyncio
import re
import socket
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from urllib.parse import quote, urlsplit, urlunsplit

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.base.threads import in_thread
from patternry.tools.addresses import is_allowed
from patternry.tools.documents import declared_charset, html_source, html_text, is_pdf, pdf_pages
from patternry.tools.kit import require
from patternry.tools.text import NotText, decode
from patternry.tools.web_client import URL, ClientError, CookieJar, cause_of, read_body, session
from patternry.tools.web_settings import WebSettings

_MAX_REDIRECTS = 8
_MAX_TAGS = 30_000  # trafilatura's time grows faster than the page
_REDIRECTS = (301, 302, 303, 307, 308)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_IMPORTING = threading.Lock()


@dataclass(frozen=True)
class _Download:
    content_type: str
    body: bytes
    is_whole: bool


async def fetch_text(web: WebSettings, address: str) -> str:
    try:
        async with asyncio.timeout(web.seconds):
            address = address.strip().strip("<>")
            download = await _follow(web, _parse(address if _SCHEME.match(address) else f"https://{address}"))
            text = await in_thread(lambda: _readable(download))
    except TimeoutError:
        raise ToolError(f"The page took more than {web.seconds:g} seconds.") from None
    except NotText as error:
        too_large = "" if download.is_whole else f" Only its first {web.max_mb} MB were fetched."
        raise ToolError(f"Cannot read the page: {error}.{too_large}") from None
    text = text.strip() or "(The page has no text. It may need JavaScript.)"
    return text if download.is_whole else f"[Only the first {web.max_mb} MB were fetched.]\n{text}"


def _parse(address: str, base: URL | None = None) -> URL:
    """By the client's own parser, so that the host that is checked is the host that is reached."""
    try:
        # A signed link holds only if its escapes stay as they are, and the parser would tidy them.
        parts = urlsplit(address)
        place = URL(f"//{parts.netloc}").raw_authority if parts.netloc else ""
        path, query = _escaped(parts.path), _escaped(parts.query)
        url = URL(urlunsplit((parts.scheme, place, path, query, "")), encoded=True)
        url = base.join(url) if base else url
        host = url.raw_host
    except ValueError:
        raise ToolError(f"{address[:200]!r} is not a web address.") from None
    if url.scheme not in ("http", "https"):
        raise ToolError("Only http and https addresses can be fetched.")
    if not host:
        raise ToolError(f"{address[:200]!r} is not a web address.")
    return url


def _escaped(text: str) -> str:
    return quote(_STRAY_PERCENT.sub("%25", text), safe="%/:?@!$&'()*+,;=[]", errors="surrogateescape")


async def _follow(web: WebSettings, url: URL) -> _Download:
    cookies = CookieJar(unsafe=True, quote_cookie=False)  # some sites redirect until theirs comes back
    for _ in range(_MAX_REDIRECTS + 1):
        answer = await _get(web, url, await _checked_addresses(web, url), cookies)
        if isinstance(answer, _Download):
            return answer
        url = _parse(answer, url)
    raise ToolError(f"The page redirects more than {_MAX_REDIRECTS} times.")


async def _checked_addresses(web: WebSettings, url: URL) -> list[str]:
    if web.proxy and web.allow_private:
        return []  # there is nothing to check, and perhaps only the proxy can look names up
    host, port = url.raw_host or "", url.port or 0
    try:
        found = await in_thread(lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise ToolError(f"The host {host} was not found.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not web.allow_private and not all(is_allowed(host, port, address, web.allow) for address in addresses):
        raise ToolError(f"{host} is a private address, which fetch refuses unless the user allows it.")
    return addresses


async def _get(web: WebSettings, url: URL, addresses: Sequence[str], cookies: CookieJar) -> _Download | str:
    """The page, or where it redirects to. The name is pinned: looked up again, it could give another address."""
    try:
        async with (
            session(web.proxy, pinned=addresses, cookies=cookies) as client,
            client.get(url, allow_redirects=False) as response,
        ):
            if response.status in _REDIRECTS and (location := response.headers.get("location")):
                return location
            if response.status >= 300:
                raise ToolError(f"The server answered with status {response.status}.")
            body, is_whole = await read_body(response, web.max_mb * 1_000_000)
            return _Download(response.headers.get("content-type", ""), body, is_whole)
    except ConfigError:
        raise
    except (ClientError, ValueError) as error:
        raise ToolError(f"Cannot fetch from {url.raw_host}: {cause_of(error)}") from None


def _readable(download: _Download) -> str:
    body, kind = download.body, download.content_type.lower()
    charset = declared_charset(kind.encode(errors="replace"))
    if is_pdf(body):
        return "\n\n".join(pdf_pages(body))
    if kind.startswith(("image/", "audio/", "video/", "font/")) and "xml" not in kind:
        raise NotText(f"it is {kind.partition(';')[0]}, not text")
    if "html" not in kind and (kind or b"<html" not in body[:1024].lower()):
        return decode(body, charset)
    with _IMPORTING:  # threads that overlap in `catch_warnings` leave all warnings off for good
        trafilatura = _trafilatura()
    source = html_source(body, charset)
    if source.count("<") > 2 * _MAX_TAGS:
        return html_text(source)
    return trafilatura.extract(source, output_format="markdown", include_comments=False) or html_text(source)


@cache
def _trafilatura() -> ModuleType:
    with warnings.catch_warnings(action="ignore"):  # importing it warns of a SOCKS library that we do not use
        return require("trafilatura", "Fetching web pages")
