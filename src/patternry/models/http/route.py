"""The way to a server: directly, or through a proxy."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, quote, unquote, urlsplit

from patternry.core.base.errors import ConfigError
from patternry.models.http.connection import Broken, Connection, Encrypted, connect, send
from patternry.models.http.parsing import Response

_PORTS = {"http": 80, "https": 443}


class Route:
    def __init__(self, url: str, proxy: str | None) -> None:
        self._server = urlsplit(url)
        self._proxy = _checked_proxy(proxy)
        self.proxy_place = _authority(self._proxy, always_port=True) if self._proxy else None

    def head(self, url: str, headers: tuple[tuple[str, str], ...]) -> bytes:
        """A POST's lines, up to its length."""
        parts, host = urlsplit(url), _authority(self._server, always_port=False)
        target = quote(f"{parts.path or '/'}?{parts.query}".removesuffix("?"), safe="%/:?#[]@!$&'()*+,;=")
        fields = {"host": host, "user-agent": "patternry", "accept": "*/*", "accept-encoding": "identity"}
        fields |= _credentials(self._server, "authorization") | dict(headers)
        if self._proxy and self._server.scheme == "http":
            target, fields = f"http://{host}{target}", fields | _credentials(self._proxy, "proxy-authorization")
        fields.pop("content-length", None)
        return _lines(f"POST {target}", fields)

    async def open(self) -> Connection:
        first = self._proxy or self._server
        connection: Connection = await connect(_host(first), first.port or _PORTS[first.scheme])
        try:
            if first.scheme == "https":
                connection = await Encrypted(connection, _host(first)).shake_hands()
            if self._proxy and self._server.scheme == "https":
                await self._tunnel(connection, self._proxy)
                connection = await Encrypted(connection, _host(self._server)).shake_hands()
        except BaseException:
            connection.socket.close()
            raise
        return connection

    async def _tunnel(self, connection: Connection, proxy: SplitResult) -> None:
        place, answer = _authority(self._server, always_port=True), Response()
        fields = {"host": place} | _credentials(proxy, "proxy-authorization")
        await send(connection, _lines(f"CONNECT {place}", fields) + b"\r\n")
        try:
            while not answer.status:
                answer.feed(await connection.receive())
        except Broken as broken:
            raise Broken(f"at the proxy, {broken}", sent=False) from None
        if answer.status >= 300:
            raise Broken(f"the proxy answered with status {answer.status}", sent=False, passing=answer.status >= 500)


def usual_proxy(url: str) -> tuple[str | None, str]:
    """The environment's proxy for an address, and the variable that names it."""
    server = urlsplit(url)
    host = server.hostname or ""
    if host in ("localhost", "::1", "0.0.0.0") or host.startswith("127."):
        return None, ""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    kind = server.scheme if proxies.get(server.scheme) else "all"
    if not proxies.get(kind) or proxy_bypass(_authority(server, always_port=True)):
        return None, ""
    for network in proxies.get("no", "").split(","):  # urllib knows no networks, which clusters list there
        with suppress(ValueError):
            if ip_address(host) in ip_network(network.strip(), strict=False):
                return None, ""
    return proxies[kind], f"{kind.upper()}_PROXY"


def _checked_proxy(address: str | None) -> SplitResult | None:
    if not address:
        return None
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme in _PORTS and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise ConfigError("The proxy must be an http:// or https:// address. Check proxy=, HTTPS_PROXY and ALL_PROXY.")


def _host(address: SplitResult) -> str:
    host = address.hostname or ""
    try:
        return host.encode("idna").decode()
    except UnicodeError:
        raise ConfigError(f"{host!r} is no host name.") from None


def _authority(address: SplitResult, *, always_port: bool) -> str:
    host = f"[{host}]" if ":" in (host := _host(address)) else host
    return f"{host}:{address.port or _PORTS[address.scheme]}" if address.port or always_port else host


def _credentials(address: SplitResult, header: str) -> dict[str, str]:
    if address.username is None:
        return {}
    pair = f"{unquote(address.username)}:{unquote(address.password or '')}"
    return {header: f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _lines(start: str, fields: Mapping[str, str]) -> bytes:
    for name, value in fields.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"The header {name!r} must be one line of ASCII text.")
    return "".join([f"{start} HTTP/1.1\r\n", *(f"{name}: {value}\r\n" for name, value in fields.items())]).encode()
