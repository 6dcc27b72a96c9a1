"""Bridges between blocking code and the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")


_Job = Callable[[], None]
_CALLER: contextvars.ContextVar[Callable[[_Job], None] | None] = contextvars.ContextVar(
    "patternry_caller", default=None
)
"""Hands a job to the thread that started the run, where that is not the event loop's own."""


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await in_thread(lambda: function(*args, **kwargs))
    return await value if inspect.isawaitable(value) else value


async def invoke_inline(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `invoke`, but on the thread that started the run."""
    post = _CALLER.get()
    value = await _handed_to(post, lambda: function(*args, **kwargs)) if post else function(*args, **kwargs)
    return await value if inspect.isawaitable(value) else value


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` on a daemon thread of its own: Python cannot stop a stuck one, and a pool would wait for it."""
    return await _handed_to(lambda job: threading.Thread(target=job, daemon=True, name="patternry-call").start(), work)


async def _handed_to(post: Callable[[_Job], None], work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        _CALLER.set(None)
        try:
            outcome.set_result(work())
        except (StopIteration, SystemExit) as error:  # the one cannot pass through a future, the other ends the loop
            outcome.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise
            outcome.set_exception(error)

    post(partial(contextvars.copy_context().run, run))
    return await asyncio.wrap_future(outcome)


class Background(Generic[T]):
    """A coroutine on a thread and an event loop of its own. It passes values and jobs back through `inbox`."""

    def __init__(self, work: Coroutine[Any, Any, T], inbox: SimpleQueue[Any]) -> None:
        self._outcome: Future[T] = Future()
        self._inbox, context = inbox, contextvars.copy_context()
        context.run(_CALLER.set, inbox.put)
        self._outcome.add_done_callback(lambda _: inbox.put(None))
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(work, context=context)
        self._thread = threading.Thread(target=self._run, daemon=True, name="patternry-run")
        self._thread.start()

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                value = runner.get_loop().run_until_complete(self._task)
        except BaseException as error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(value)

    def receive(self) -> Any:
        """The next value, or None at the end. Jobs are done meanwhile."""
        while callable(item := self._inbox.get()):
            item()
        return item

    def result(self) -> T:
        return self._outcome.result()

    def close(self) -> None:
        """Cancel it if it still runs, and wait until it has ended."""
        with suppress(RuntimeError):  # the loop has closed already
            self._loop.call_soon_threadsafe(self._task.cancel)
        if threading.current_thread() is not self._thread:
            self._thread.join()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from blocking code, even where a loop is running already, as in Jupyter."""
    if running_loop() is None:
        return asyncio.run(work)
    background = Background(work, SimpleQueue())
    try:
        background.receive()
        return background.result()
    finally:
        background.close()
