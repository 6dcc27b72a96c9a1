"""The line in which requests wait for their turn at an endpoint."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import threading
import time
from collections import OrderedDict
from weakref import WeakSet

from patternry.core.base.threads import running_loop
from patternry.core.runtime.scope import RUN_BEGAN

_FAIR_TURN = 4
_FIRST_PATIENCE, _MOST_PATIENCE = 1.0, 30.0  # seconds


class Gate:
    """Caps the requests in flight. A rate limit pauses them all and halves the cap, which each success raises by one.
    So does a stretch of time without any, since the requests that hold the places may hang.

    Older runs go first, so that a burst finishes some runs early instead of holding all of them half done. Every fourth
    place goes to whoever has waited longest, so that none starves. asyncio's semaphore belongs to one event loop.
    """

    def __init__(self) -> None:
        self._allowed = float("inf")
        self._closed_until = self._last_change = 0.0
        self._patience, self._is_probing = _FIRST_PATIENCE, False
        self.served = 0
        self._tickets, self._admitted = itertools.count(), 0
        self.empty()

    def empty(self) -> None:
        self._lock = threading.Lock()
        self._in_flight = 0
        self._watched: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
        self._caps: OrderedDict[asyncio.Future[None], int] = OrderedDict()
        """Of those who wait, as they came. One who has left this is skipped in `_by_age`."""
        self._by_age: list[tuple[float, int, asyncio.Future[None]]] = []

    @property
    def is_paused(self) -> bool:
        return self._closed_until > time.monotonic()

    @property
    def is_probing(self) -> bool:
        """Whether time alone has let a request in beside others that are still under way."""
        return self._is_probing and self._in_flight > 0

    def try_enter(self, cap: int) -> bool:
        with self._lock:
            if self._caps or not self._has_room(cap) or self.is_paused:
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
            heapq.heappush(self._by_age, (RUN_BEGAN.get(now), next(self._tickets), waiter))
            self._admit()
            self._watch(waiter.get_loop())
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
            if succeeded:
                self._allowed, self.served = self._allowed + 1, self.served + 1
                self._last_change, self._patience, self._is_probing = time.monotonic(), _FIRST_PATIENCE, False
            if self._caps:
                self._admit()

    def slow_down(self, seconds: float) -> None:
        """Call it before `leave`."""
        with self._lock:
            now = time.monotonic()
            if now >= self._closed_until:  # a burst of refusals is one signal
                self._allowed = max(self._in_flight // 2, 1)
            self._closed_until = max(self._closed_until, now + seconds)
            self._last_change = self._closed_until
            if self._is_probing:
                self._patience = min(2 * self._patience, _MOST_PATIENCE)

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._caps and self._allowed < float("inf") and loop not in self._watched:
            self._watched.add(loop)
            loop.call_later(_FIRST_PATIENCE / 4, self._probe, loop)

    def _probe(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            self._watched.discard(loop)
            if self._caps and (now := time.monotonic()) >= self._last_change + self._patience:
                self._allowed = max(self._allowed, self._in_flight + 1)
                self._last_change, self._is_probing = now, True
                self._admit()
            self._watch(loop)

    def _has_room(self, cap: int) -> bool:
        return self._in_flight < cap and self._in_flight < self._allowed

    def _admit(self) -> None:
        while self._caps and self._has_room(self._caps[waiter := self._whose_turn()]):
            del self._caps[waiter]
            self._admitted += 1
            if not (loop := waiter.get_loop()).is_closed():
                self._in_flight += 1
                if loop is running_loop():
                    _wake(waiter)
                else:
                    loop.call_soon_threadsafe(_wake, waiter)
        if not self._caps:
            self._by_age.clear()

    def _whose_turn(self) -> asyncio.Future[None]:
        if self._admitted % _FAIR_TURN == 0:
            return next(iter(self._caps))
        while self._by_age[0][-1] not in self._caps:
            heapq.heappop(self._by_age)
        return self._by_age[0][-1]


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
