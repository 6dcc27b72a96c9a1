"""Requests that run together share one context window, so each waits until there is room for it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager


class Room:
    """First come, first served, from any thread or event loop. A request of any size gets in when it is alone."""

    def __init__(self, tokens: int, slots: int) -> None:
        self._tokens, self._slots = tokens, slots
        self._lock = threading.Lock()
        self._line: dict[Future[None], int] = {}
        """Those inside and then those who wait, with their sizes."""

    @asynccontextmanager
    async def taken(self, tokens: int) -> AsyncIterator[None]:
        turn: Future[None] = Future()
        try:
            with self._lock:
                self._line[turn] = tokens
                self._admit()
            await asyncio.wrap_future(turn)
            yield
        finally:
            with self._lock:
                del self._line[turn]
                self._admit()

    def _admit(self) -> None:
        used = 0
        for place, (turn, tokens) in enumerate(self._line.items()):
            used += tokens
            if place and (place >= self._slots or used > self._tokens):
                return
            if not turn.done() and turn.set_running_or_notify_cancel():
                turn.set_result(None)
