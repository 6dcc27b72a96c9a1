"""Which network addresses a model may reach."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Older Pythons count some of these as global. The last is a cloud's own service, at a public-looking address.
_NOT_PUBLIC = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def _destination(text: str) -> IPv4Address | IPv6Address:
    """Where a packet ends up: several kinds of IPv6 address only wrap an IPv4 one."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def is_public(text: str) -> bool:
    address = _destination(text)
    if address.is_multicast or any(address in block for block in _NOT_PUBLIC):
        return False
    return address.is_global and (address.version == 4 or address in _UNICAST)


def is_allowed(host: str, port: int, address: str, exceptions: Sequence[str]) -> bool:
    """Whether `host`, which resolved to `address`, is public or is excepted as HOST, HOST:PORT or a network."""
    for entry in exceptions:
        if entry.lower() in (host, f"{host}:{port}"):
            return True
        with suppress(ValueError):
            if _destination(address) in ip_network(entry, strict=False):
                return True
    return is_public(address)
