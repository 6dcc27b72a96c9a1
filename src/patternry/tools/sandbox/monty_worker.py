"""A Monty process, driven from threads.

Monty's async interface wakes the event loop from threads of its own, which aborts a Python that exits just then.
"""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from patternry.core.base.threads import in_thread
from patternry.tools.sandbox.outcome import Capture

if TYPE_CHECKING:
    from pydantic_monty import MontySession

T = TypeVar("T")


class Worker:
    session: MontySession

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._pid: int | None = None

    async def do(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Cancelling it ends the process, which is the one way to get the thread back."""
        work = asyncio.ensure_future(in_thread(partial(function, *args, **kwargs)))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            if not work.done():
                self._kill()
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work])
            work.cancelled() or work.exception()
            raise

    def keep(self, _stream: str, text: str) -> None:
        """Takes what the code prints, and ends the process if that is a flood."""
        self._capture.add(text.encode())
        if self._capture.flooded:
            self._kill()

    def _kill(self) -> None:
        pid, self._pid = self._pid, None
        if pid:
            with suppress(ProcessLookupError):
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _open(self, stack: ExitStack, settings: dict[str, Any]) -> None:
        from pydantic_monty import Monty

        pool = stack.enter_context(Monty(min_processes=0, max_processes=1))
        self.session = stack.enter_context(pool.checkout(**settings))
        self._pid = self.session.worker_pid

    def _close(self, stack: ExitStack) -> None:
        self._pid = None
        stack.close()


@asynccontextmanager
async def started(capture: Capture, **settings: Any) -> AsyncIterator[Worker]:
    """`settings` are those of Monty's `checkout`."""
    worker, stack = Worker(capture), ExitStack()
    try:
        await worker.do(worker._open, stack, settings)
        yield worker
    finally:
        await worker.do(worker._close, stack)
