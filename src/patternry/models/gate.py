"""The line in which requests wait for their turn at an endpoint."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import threading
import time

from patternry.core.scope import RUN_BEGAN

_MOST_HEAD_START = 60.0  # seconds; so that a run which never ends cannot keep newer ones waiting for ever


class Gate:
    """Caps the requests in flight. A rate limit pauses them all and halves the cap, which each success raises by one.

    Older runs go first, so that a burst finishes some runs early instead of holding all of them half done. asyncio's
    own semaphore would not do: it belongs to one event loop.
    """

    def __init__(self) -> None:
        self._allowed = float("inf")
        self._closed_until = 0.0
        self._tickets = itertools.count()
        self.empty()

    def empty(self) -> None:
        self._lock = threading.Lock()
        self._in_flight = 0
        self._caps: dict[asyncio.Future[None], int] = {}
        """Of those who wait. One who gives up leaves this, and is skipped in the line."""
        self._line: list[tuple[float, int, asyncio.Future[None]]] = []

    def try_enter(self, cap: int) -> bool:
        with self._lock:
            if self._caps or not self._has_room(cap) or self._closed_until > time.monotonic():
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
        waiter, now = asyncio.get_running_loop().create_future(), time.monotonic()
        with self._lock:
            self._caps[waiter] = cap
            heapq.heappush(self._line, (max(RUN_BEGAN.get(now), now - _MOST_HEAD_START), next(self._tickets), waiter))
            self._admit()
        try:
            await waiter
        except BaseException:
            with self._lock:
                if self._caps.pop(waiter, None) is None:  # it was given a place just as it was cancelled
                    self._in_flight -= 1
                self._admit()
            raise

    def leave(self, *, succeeded: bool) -> None:
        with self._lock:
            self._in_flight -= 1
            self._allowed += succeeded
            if self._line:
                self._admit()

    def slow_down(self, seconds: float) -> None:
        """Call it before `leave`."""
        with self._lock:
            now = time.monotonic()
            if now >= self._closed_until:  # a burst of refusals is one signal
                self._allowed = max(self._in_flight // 2, 1)
            self._closed_until = max(self._closed_until, now + seconds)

    def _has_room(self, cap: int) -> bool:
        return self._in_flight < cap and self._in_flight < self._allowed

    def _admit(self) -> None:
        while self._line:
            waiter = self._line[0][-1]
            if (cap := self._caps.get(waiter)) and not self._has_room(cap):
                return
            heapq.heappop(self._line)
            if self._caps.pop(waiter, None) and not (loop := waiter.get_loop()).is_closed():
                self._in_flight += 1
                if loop is asyncio._get_running_loop():
                    _wake(waiter)
                else:
                    loop.call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
