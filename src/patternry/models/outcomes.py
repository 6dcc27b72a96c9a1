"""How an HTTP request ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Response(NamedTuple):
    status: int
    header: Callable[[str], str | None]
    body: bytes
    """Empty if it was handed over as it arrived."""


class Broken(Exception):
    """No whole reply came. `sent` says that the request may have reached the server."""

    def __init__(self, reason: str, *, sent: bool, passing: bool = True) -> None:
        super().__init__(reason)
        self.sent, self.passing = sent, passing
