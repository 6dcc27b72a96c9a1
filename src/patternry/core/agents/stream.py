"""A run as a stream of events, for `for` and for `async for`."""

from __future__ import annotations

import asyncio
import queue
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Generic, Self

from patternry.core.agents.driving import result_behind
from patternry.core.agents.options import StoreLike
from patternry.core.agents.sending import asend
from patternry.core.base.errors import ConfigError, RunEnded
from patternry.core.base.threads import Background, block_on
from patternry.core.types.events import Event, Listener
from patternry.core.types.result import Output, Result

Start = Callable[[Listener], Coroutine[Any, Any, Result]]


class _Launch:
    """Apart from the stream, so that the run holds no reference to it and dropping it still cancels."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self.result: Result | None = None
        self.run_id: str | None = None

    async def __call__(self, listener: Listener) -> Result:
        def hear(event: Event) -> None:
            self.run_id = event.run_id
            listener(event)

        try:
            self.result = await self._start(hear)
        except BaseException as error:
            self.result = result_behind(error)
            raise
        return self.result


class Stream(Generic[Output]):
    """The run starts with the first event asked for. Closing the stream cancels it, and so does dropping it."""

    def __init__(self, start: Start, store: StoreLike | None = None) -> None:
        self._start, self._store = _Launch(start), store
        self._sync: Generator[Event] | None = None
        self._async: AsyncGenerator[Event] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        self._sync = self._sync or _blocking_events(self._start)
        return next(self._sync)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._async = self._async or _events(self._start)
        return await anext(self._async)

    @property
    def result(self) -> Result[Output] | None:
        """Set once the run has ended, also if closing the stream cancelled it."""
        return self._start.result

    def send(self, text: str) -> None:
        """Add a message to the run, as `patternry.send` does."""
        block_on(self.asend(text))

    async def asend(self, text: str) -> None:
        if self._start.run_id is None:
            raise ConfigError("The run starts with the first event that is asked for. Send after that.")
        if self.result and self.result.status != "waiting":
            raise RunEnded(f"Run {self.result.run_id!r} has ended, so the message was not sent.")
        await asend(self._start.run_id, text, store=self._store)

    def close(self) -> None:
        if self._sync:
            self._sync.close()

    async def aclose(self) -> None:
        if self._async:
            await self._async.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _last(result: Result) -> Event:
    return Event(kind="result", run_id=result.run_id, result=result)


async def _events(start: Start) -> AsyncGenerator[Event]:
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    task = asyncio.create_task(start(events.put_nowait))
    task.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        yield _last(task.result())
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _blocking_events(start: Start) -> Generator[Event]:
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    background = Background(start(events.put), events)
    try:
        while event := background.receive():
            yield event
        yield _last(background.result())
    finally:
        background.close()
