"""A run's events, kept so that a watcher can join late or reconnect."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, ClassVar

import msgspec
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from patternry.core.base.json_data import plain
from patternry.core.types.events import Event

MAX_BYTES = 16 * 2**20
_PORTION = 32 * 2**10
QUIET_SECONDS = 15.0
KEEP_ALIVE = b": still here\n\n"


def frame(event: dict[str, Any], event_id: str | None = None) -> bytes:
    """One server-sent event. JSON holds no line break, so no text can end it early."""
    head = f"id: {event_id}\n".encode() if event_id else b""
    return head + b"data: " + msgspec.json.encode(plain(event)) + b"\n\n"


def in_portions(frames: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, a little at a time: whatever is handed to a client that has stopped reading stays in memory."""
    portion = b""
    for whole in frames:
        for start in range(0, len(whole), _PORTION):
            portion += whole[start : start + _PORTION]
            if len(portion) >= _PORTION:
                yield portion
                portion = b""
    if portion:
        yield portion


class EventStream(StreamingResponse):
    """`on_close` is called however the response ends, even if the client left before the first byte."""

    DOCUMENTED: ClassVar[dict[int | str, dict[str, Any]]] = {200: {"content": {"text/event-stream": {}}}}

    def __init__(self, frames: AsyncIterator[bytes], on_close: Callable[[], object] = lambda: None) -> None:
        super().__init__(frames, media_type="text/event-stream", headers={"x-accel-buffering": "no"})
        self._on_close = on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_close()


class Feed:
    """The events of one stretch of a run, from its start or resumption to its next stop."""

    def __init__(self) -> None:
        self.size = 0
        self.closed = False
        self._name = os.urandom(4).hex()
        self._frames: list[bytes] = []
        self._dropped = 0
        self._grown = asyncio.Event()

    def add(self, event: dict[str, Any]) -> None:
        self._frames.append(frame(event, f"{self._name}-{self._dropped + len(self._frames) + 1}"))
        self.size += len(self._frames[-1])
        if self.size > MAX_BYTES:
            half = len(self._frames) // 2
            self.size -= sum(map(len, self._frames[:half]))
            self._frames, self._dropped = self._frames[half:], self._dropped + half
        self._grown.set()

    def close(self) -> None:
        self.closed = True
        self._grown.set()

    def _batch(self, start: int) -> list[bytes]:
        end, size = start, 0
        while end < len(self._frames) and size < _PORTION:
            size += len(self._frames[end])
            end += 1
        return self._frames[start:end]

    async def events(self) -> AsyncIterator[Event | None]:
        """Those that are kept and those to come, with None after each quiet spell."""
        unread = b""
        async for portion in self.follow():
            *frames, unread = (unread + portion).split(b"\n\n")
            for whole in frames:
                data = whole.partition(b"data: ")[2]
                yield msgspec.convert({"run_id": ""} | msgspec.json.decode(data), Event) if data else None

    async def follow(self, last_id: str = "") -> AsyncIterator[bytes]:
        """What came after `last_id`. If that is no longer known, a `reset` event and then all that is kept."""
        name, _, count = last_id.partition("-")
        is_ours = name == self._name and count.isdecimal() and len(count) < 12
        seen = int(count) if is_ours else -1 if last_id else 0
        while True:
            total = self._dropped + len(self._frames)
            if not self._dropped <= seen <= total:
                seen = self._dropped
                yield frame({"kind": "reset"})
            elif seen < total:
                batch = self._batch(seen - self._dropped)
                seen += len(batch)
                for portion in in_portions(batch):
                    yield portion
            elif self.closed:
                return
            else:
                self._grown.clear()
                try:
                    async with asyncio.timeout(QUIET_SECONDS):
                        await self._grown.wait()
                except TimeoutError:
                    yield KEEP_ALIVE
