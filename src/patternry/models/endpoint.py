"""What all the requests to one address share, across runs, threads and event loops."""

from __future__ import annotations

import os
from functools import cache

from patternry.models.gate import Gate
from patternry.models.refusals import Refusals

_MOST_IN_FLIGHT = 1000


@cache
def default_in_flight() -> int:
    """Each request holds a socket, so half of the process's open files are left for everything else."""
    try:
        return max(min(_MOST_IN_FLIGHT, os.sysconf("SC_OPEN_MAX") // 2), 16)
    except (AttributeError, ValueError):  # Windows
        return _MOST_IN_FLIGHT


class Endpoint:
    def __init__(self) -> None:
        self.gate = Gate()
        """Caps the requests to the address."""
        self.paces: dict[str, Gate] = {}
        """By model and key, since each has a rate limit of its own."""
        self.refusals: dict[str, Refusals] = {}
        """By wire format and model."""


_ENDPOINTS: dict[str, Endpoint] = {}


def _after_fork() -> None:
    """The parent's requests will never end in the child, so they must hold no places there."""
    for endpoint in _ENDPOINTS.values():
        for gate in (endpoint.gate, *endpoint.paces.values()):
            gate.empty()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def endpoint_at(url: str) -> Endpoint:
    return _ENDPOINTS.get(url) or _ENDPOINTS.setdefault(url, Endpoint())


def forget_endpoints(origin: str) -> None:
    """For a server that has stopped, since another may get its port."""
    for url in list(_ENDPOINTS):
        if f"{url}/".startswith(f"{origin}/"):
            _ENDPOINTS.pop(url, None)
