"""Concurrency that replays: each branch has a scope of its own, and every visible order is journaled."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Generator, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from patternry.core.base.errors import ConfigError, PatternryError
from patternry.core.runtime.call_order import CallOrder
from patternry.core.runtime.run import Run
from patternry.core.runtime.scope import SCOPE, Scope, current_scope
from patternry.core.types.signals import Abandoned, Interrupt, LimitReached, Paused, Signal, Suspended

T = TypeVar("T")
_BRANCH: ContextVar[Handle[Any] | None] = ContextVar("patternry_branch", default=None)
_WAVE = 100  # branches that start in one turn of the event loop


class Handle(Generic[T]):
    """A running branch. Await it for its value, as often and from as many branches as you like."""

    def __init__(
        self,
        run: Run,
        key: str,
        work: Awaitable[T],
        closing: int | None,
        order: CallOrder | None = None,
        start: asyncio.Event | None = None,
    ) -> None:
        self.key = key
        self._run = run
        self._work = work
        self._value: T
        self._error: BaseException | None = None
        self._cancelled = False
        self._spawned: list[Handle[Any]] = []
        self._found = current_scope().found
        self._task = asyncio.create_task(self._main(closing, order, start))
        self._task.add_done_callback(self._ended)

    async def _main(self, closing: int | None, order: CallOrder | None, start: asyncio.Event | None) -> None:
        if start:
            await start.wait()
        SCOPE.set(scope := Scope(self.key, closing, order, self._found))
        _BRANCH.set(self)
        try:
            self._value = await self._work
        except (Exception, Signal) as error:
            self._error = error
        self._found = scope.found

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._error = asyncio.CancelledError()
            discard([self._work])

    def cancel(self) -> None:
        """Give the branch up, with those that it spawned. Awaiting it is then an error, even if it had finished."""
        if self._cancelled:
            return
        self._cancelled = True
        self._run.withdraw_requests(self.key)
        unfinished = not self._task.done() or isinstance(self._error, Interrupt)
        journal = self._run.journal
        if unfinished:
            journal.given_up.add(self.key)
            if not journal.broken and not journal.was_cancelled(self.key):
                journal.write("cancel", self.key, {})
        self._task.cancel()
        for handle in self._spawned:
            handle.cancel()

    def __await__(self) -> Generator[Any, None, T]:
        return self._result().__await__()

    async def _result(self) -> T:
        if not self._task.done():
            await asyncio.wait([self._task])
        # In a replay it may get to where it was cancelled before the code that cancels it does.
        if self._cancelled or (
            isinstance(self._error, Abandoned) and self._run.journal.past.fact("cancel", self.key) == {}
        ):
            raise PatternryError(f"Branch {self.key} was cancelled, so it has no result.")
        if self._error:
            raise self._error
        if scope := SCOPE.get():
            scope.found |= self._found
        return self._value


def discard(works: Iterable[object]) -> None:
    """Close coroutines that will never start, so that Python does not warn of them."""
    for work in works:
        if inspect.iscoroutine(work):
            work.close()


def _open(run: Run, works: Sequence[Awaitable[Any]]) -> tuple[str, int | None]:
    try:
        if not all(map(inspect.isawaitable, works)):
            raise ConfigError("Branches are awaitables, passed one by one: ctx.gather(*(ctx.ask(p) for p in prompts)).")
        scope = current_scope()
        key = scope.next_key()
        run.journal.expect_branches(key)
    except PatternryError:
        discard(works)
        raise
    return key, scope.closing


def spawn(run: Run, work: Awaitable[T]) -> Handle[T]:
    key, closing = _open(run, [work])
    return _below_current_branch(Handle(run, key, work, closing))


def _below_current_branch(handle: Handle[T]) -> Handle[T]:
    if (above := _BRANCH.get()) and above._run is handle._run:
        above._spawned.append(handle)
    return handle


async def gather(run: Run, works: Sequence[Awaitable[Any]], return_exceptions: bool) -> list[Any]:
    key, closing = _open(run, works)
    order, waves = CallOrder(), [asyncio.Event() for _ in range(0, len(works), _WAVE)]
    _start_in_turn(iter(waves))
    handles = [
        _below_current_branch(Handle(run, f"{key}.{n + 1}", work, closing, order, waves[n // _WAVE]))
        for n, work in enumerate(works)
    ]

    def ends_all(error: BaseException | None) -> bool:
        if error is None or isinstance(error, Interrupt):
            return False
        return not (return_exceptions and isinstance(error, Exception)) or getattr(error, "fatal", False)

    try:
        finished = _Finished(handles)
        recorded = await _recorded_winner(run, key, handles)
        failed = recorded if recorded and ends_all(recorded._error) else None
        while failed is None and (handle := await finished.next()):
            failed = handle if ends_all(handle._error) else None
        if failed and failed._error:
            run.journal.blame(failed._error)
            if failed is not recorded:
                run.journal.write("order", key, {"branch": failed.key})
            for handle in handles:
                handle.cancel()
            raise failed._error
    finally:
        await wind_up(handles)
    raise_interrupts(handles)
    scope = current_scope()
    scope.found = scope.found.union(*(handle._found for handle in handles))
    return [handle._error or handle._value for handle in handles]


def _start_in_turn(waves: Iterator[asyncio.Event]) -> None:
    """Thousands of branches that began at once would hold up every other run, and all be in memory together."""
    if wave := next(waves, None):
        wave.set()
        asyncio.get_running_loop().call_soon(_start_in_turn, waves)


async def as_completed(run: Run, handles: Sequence[Handle[T]]) -> AsyncIterator[Handle[T]]:
    key, _ = _open(run, ())
    left = {handle.key: handle for handle in handles}
    finished = _Finished(handles)
    for place in range(1, len(left) + 1):
        handle = await _recorded_winner(run, f"{key}.{place}", left.values())
        if handle is None:
            while (handle := await finished.next()) and (handle.key not in left or not _has_outcome(handle)):
                pass
            if handle is None:
                break
            run.journal.write("order", f"{key}.{place}", {"branch": handle.key})
        del left[handle.key]
        yield handle
    raise_interrupts(left.values())


def _has_outcome(handle: Handle[Any]) -> bool:
    return not handle._cancelled and not isinstance(handle._error, Interrupt)


async def _recorded_winner(run: Run, key: str, handles: Iterable[Handle[T]]) -> Handle[T] | None:
    """The branch that the journal saw finish first here, once it has finished again."""
    order = run.journal.past.fact("order", key)
    winner = next((handle for handle in handles if handle.key == order["branch"]), None) if order else None
    if winner:
        await asyncio.wait([winner._task])
    return winner if winner and _has_outcome(winner) else None


class _Finished(Generic[T]):
    """Handles in the order in which they end."""

    def __init__(self, handles: Sequence[Handle[T]]) -> None:
        self._left = len(handles)
        self._queue: asyncio.Queue[Handle[T]] = asyncio.Queue()
        for handle in handles:
            self._watch(handle)

    def _watch(self, handle: Handle[T]) -> None:
        handle._task.add_done_callback(lambda _: self._queue.put_nowait(handle))

    async def next(self) -> Handle[T] | None:
        if not self._left:
            return None
        self._left -= 1
        return await self._queue.get()


def strongest(interrupts: Iterable[BaseException | None]) -> Interrupt | None:
    """A handover, then a pause, so that no request is lost, then the outermost limit."""

    def rank(interrupt: Interrupt) -> float:
        if isinstance(interrupt, LimitReached):
            return interrupt.depth
        return -2 if isinstance(interrupt, Suspended) else -1 if isinstance(interrupt, Paused) else float("inf")

    return min((error for error in interrupts if isinstance(error, Interrupt)), key=rank, default=None)


def raise_interrupts(handles: Iterable[Handle[Any]]) -> None:
    if interrupt := strongest(handle._error for handle in handles if not handle._cancelled):
        raise interrupt


async def run_on(handles: list[Handle[Any]], interrupt: Interrupt) -> Interrupt:
    """Let spawned branches finish or be interrupted too, including those that they spawn meanwhile."""
    while running := [handle._task for handle in handles if not handle._task.done()]:
        await asyncio.wait(running)
    if isinstance(interrupt, Abandoned):
        return interrupt
    return strongest([interrupt, *(handle._error for handle in handles if not handle._cancelled)]) or interrupt


async def wind_up(handles: Sequence[Handle[Any]]) -> None:
    """End whatever still runs, and wait until it has, even if we are cancelled again meanwhile."""
    cancelled = None
    while running := [handle._task for handle in handles if not handle._task.done()]:
        for task in running:
            if not task.cancelling():
                task.cancel()
        try:
            await asyncio.wait(running)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
