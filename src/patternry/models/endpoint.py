"""What all the requests to one address share, across runs, threads and event loops."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections import Counter, deque
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patternry.core.model import Model
    from patternry.models.http import Transport
    from patternry.models.refusals import Refusals

_MOST_IN_FLIGHT = 1000


@cache
def default_in_flight() -> int:
    """Each request holds a socket, so half of the process's open files are left for everything else."""
    try:
        return max(min(_MOST_IN_FLIGHT, os.sysconf("SC_OPEN_MAX") // 2), 16)
    except (AttributeError, ValueError):  # Windows
        return _MOST_IN_FLIGHT


class Gate:
    """Caps the requests in flight. A rate limit pauses them all and halves the cap, which each success raises by one.

    asyncio's own semaphore would not do: it belongs to one event loop.
    """

    def __init__(self) -> None:
        self._allowed = float("inf")
        self._closed_until = 0.0
        self.empty()

    def empty(self) -> None:
        self._lock = threading.Lock()
        self._in_flight = 0
        self._queue: deque[tuple[asyncio.Future[None], int]] = deque()

    def try_enter(self, cap: int) -> bool:
        with self._lock:
            if self._queue or self._in_flight >= min(cap, self._allowed) or self._closed_until > time.monotonic():
                return False
            self._in_flight += 1
            return True

    async def enter(self, cap: int) -> None:
        while True:
            await self._take_place(cap)
            pause = self._closed_until - time.monotonic()
            if pause <= 0:
                return
            self.leave(succeeded=False)
            await asyncio.sleep(pause)

    async def _take_place(self, cap: int) -> None:
        with self._lock:
            if not self._queue and self._in_flight < min(cap, self._allowed):
                self._in_flight += 1
                return
            waiter = asyncio.get_running_loop().create_future()
            self._queue.append((waiter, cap))
        try:
            await waiter
        except BaseException:
            with self._lock:
                if (waiter, cap) in self._queue:
                    self._queue.remove((waiter, cap))
                else:  # it was given a place just as it was cancelled
                    self._in_flight -= 1
                self._admit()
            raise

    def leave(self, *, succeeded: bool) -> None:
        with self._lock:
            self._in_flight -= 1
            self._allowed += succeeded
            self._admit()

    def slow_down(self, seconds: float) -> None:
        """Call it before `leave`."""
        with self._lock:
            now = time.monotonic()
            if now >= self._closed_until:  # a burst of refusals is one signal
                self._allowed = max(self._in_flight // 2, 1)
            self._closed_until = max(self._closed_until, now + seconds)

    def _admit(self) -> None:
        while self._queue and self._in_flight < min(self._queue[0][1], self._allowed):
            waiter, _ = self._queue.popleft()
            if not (loop := waiter.get_loop()).is_closed():
                self._in_flight += 1
                if loop is asyncio._get_running_loop():
                    _wake(waiter)
                else:
                    loop.call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Endpoint:
    def __init__(self) -> None:
        self.gate = Gate()
        self.transports: dict[str | None, Transport] = {}
        """Connection pools, by proxy."""
        self.refusals: dict[str, Refusals] = {}
        """By wire format and model."""
        self.served: Counter[str] = Counter()


_ENDPOINTS: dict[str, Endpoint] = {}
NAMED_MODELS: dict[tuple[str, str], tuple[object, Model]] = {}
"""The models behind names, each with the environment that it was made in."""


def _after_fork() -> None:
    """The parent's requests will never end in the child, so they must hold no places there."""
    for endpoint in _ENDPOINTS.values():
        endpoint.gate.empty()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def endpoint_at(url: str) -> Endpoint:
    return _ENDPOINTS.get(url) or _ENDPOINTS.setdefault(url, Endpoint())


def forget_endpoints(origin: str) -> None:
    """For a server that has stopped, since another may get its port."""
    NAMED_MODELS.clear()
    for url in list(_ENDPOINTS):
        if f"{url}/".startswith(f"{origin}/"):
            _ENDPOINTS.pop(url, None)
