"""Which proxy, if any, stands before a server."""

from __future__ import annotations

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

from patternry.core.base.errors import ConfigError

_PORTS = {"http": 80, "https": 443}
_NAMES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
PROXY_VARIABLES = (*_NAMES, *map(str.upper, _NAMES))


def usual_proxy(url: str) -> tuple[str | None, str]:
    """The environment's proxy for an address, and the variable that names it."""
    server = urlsplit(url)
    host = server.hostname or ""
    if host in ("localhost", "::1", "0.0.0.0") or host.startswith("127."):
        return None, ""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    kind = server.scheme if proxies.get(server.scheme) else "all"
    if not proxies.get(kind) or proxy_bypass(host_and_port(server)):
        return None, ""
    for network in proxies.get("no", "").split(","):  # urllib knows no networks, which clusters list there
        with suppress(ValueError):
            if ip_address(host) in ip_network(network.strip(), strict=False):
                return None, ""
    return proxies[kind], f"{kind.upper()}_PROXY"


def checked_proxy(address: str) -> str:
    """The address with its scheme, which people often leave out."""
    with suppress(ValueError):
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme in _PORTS and proxy.hostname and proxy.port != 0:
            return proxy.geturl()
    raise ConfigError("The proxy must be an http:// or https:// address. Check proxy=, HTTPS_PROXY and ALL_PROXY.")


def host_and_port(address: SplitResult) -> str:
    host = address.hostname or ""
    return f"{f'[{host}]' if ':' in host else host}:{address.port or _PORTS[address.scheme]}"
