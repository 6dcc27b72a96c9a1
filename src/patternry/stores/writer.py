"""The thread that does a store's writing, so that no event loop waits on a disk and concurrent runs share commits."""

from __future__ import annotations

import asyncio
import atexit
import os
import queue
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from patternry.core.journal.recording import searched_text
from patternry.core.journal.store import Lease, Record, RunSummary, require_next
from patternry.stores import rows

T = TypeVar("T")
_LINGER = 1.0  # seconds that an unused connection stays open
_LARGEST_GROUP = 500


class Append(NamedTuple):
    lease: RowLease
    batch: rows.Batch
    listing: rows.Listing | None


class _Job(NamedTuple):
    work: Append | Callable[[], Any]
    outcome: asyncio.Future[Any] | None

    @property
    def is_cancelled(self) -> bool:
        if isinstance(self.work, Append) and self.work.lease.is_cancelled:
            return True
        return self.outcome is None or self.outcome.cancelled()


class RowLease(Lease):
    def __init__(self, writer: Writer, run_id: str) -> None:
        self.run_id = run_id
        self.number: int | None = None
        """The run's row."""
        self.epoch = 0
        self.records = []
        self._writer = writer
        self._summary: RunSummary | None = None
        self._appended, self._text = 0, ""
        self._holder = asyncio.current_task()
        self._cancellations = self._holder.cancelling() if self._holder else 0

    @property
    def is_cancelled(self) -> bool:
        """A run's writes are shielded from its cancellation, so only the task that claimed it can tell."""
        return self._holder is not None and self._holder.cancelling() > self._cancellations

    async def append(self, records: Sequence[Record]) -> None:
        if not records:
            return
        require_next(self.run_id, records, len(self.records) + self._appended)
        before = self._summary or RunSummary(run_id=self.run_id).after(self.records)
        after = before.after(records)
        changed = after is not before or records[0].seq == 0
        if changed and not self._text:
            self._text = searched_text(self.records or records)
        await self._writer.submit(
            Append(self, rows.pack(records), rows.listing(after, self._text) if changed else None)
        )
        self._summary = after
        self._appended += len(records)

    async def release(self) -> None:
        await self._writer.submit(lambda: self._writer.release(self))


class Writer(ABC):
    """Jobs run in order, and run even if their caller is cancelled. The thread ends when no run is held."""

    def __init__(self) -> None:
        self._start_afresh()
        _WRITERS.add(self)

    def _start_afresh(self) -> None:
        self.held: dict[str, RowLease] = {}
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._in_hand: Sequence[_Job] = ()
        self._running = False
        self._starting = threading.Lock()
        self._working = threading.Lock()

    @abstractmethod
    def commit(self, appends: Sequence[Append]) -> Sequence[Exception | None]:
        """Store a group in one transaction, and give the outcome of each."""

    @abstractmethod
    def release(self, lease: RowLease) -> None:
        """Give a run up, if this lease holds it. Never raises."""

    @abstractmethod
    def disconnect(self) -> None:
        """Close the connection. The next job opens another."""

    def tend(self) -> None:  # noqa: B027 - optional
        """Called now and then while runs are held and nothing is written."""

    def is_cancelled(self) -> bool:
        """Whether all who asked for the work in hand have been cancelled."""
        return all(job.is_cancelled for job in self._in_hand)

    async def claim(self, run_id: str, take: Callable[[RowLease], None]) -> RowLease:
        lease = RowLease(self, run_id)
        try:
            await self.submit(lambda: take(lease))
        except BaseException:
            self._queue(_Job(lambda: self.release(lease), None))
            raise
        return lease

    def submit(self, work: Append | Callable[[], T]) -> asyncio.Future[T]:
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue(_Job(work, outcome))
        return outcome

    def close(self) -> None:
        if self._working.acquire(timeout=5):
            try:
                self.disconnect()
            finally:
                self._working.release()

    def _queue(self, job: _Job) -> None:
        with self._starting:
            self._jobs.put(job)
            if not self._running:
                threading.Thread(target=self._serve, daemon=True, name="patternry-store").start()
                self._running = True

    def _serve(self) -> None:
        while True:
            try:
                jobs = [self._jobs.get(timeout=_LINGER)]
            except queue.Empty:
                with self._working, suppress(Exception):
                    self.tend() if self.held else self.disconnect()
                with self._starting:
                    if not self.held and self._jobs.empty():
                        self._running = False
                        return
                continue
            while len(jobs) < _LARGEST_GROUP and not self._jobs.empty():
                jobs.append(self._jobs.get())
            with self._working:
                self._perform(jobs)

    def _perform(self, jobs: Sequence[_Job]) -> None:
        for are_appends, stretch in groupby(jobs, key=lambda job: isinstance(job.work, Append)):
            group = list(stretch)
            if are_appends:
                self._in_hand = group
                outcomes = _outcome(self.commit, [job.work for job in group])
                _report(group, [outcomes] * len(group) if isinstance(outcomes, Exception) else outcomes)
            else:
                _report(group, [self._do(job) for job in group])
        self._in_hand = ()

    def _do(self, job: _Job) -> Any:
        self._in_hand = [job]
        return _outcome(job.work)


def _outcome(work: Any, *args: Any) -> Any:
    try:
        return work(*args)
    except Exception as error:
        return error


def _report(jobs: Sequence[_Job], outcomes: Sequence[Any]) -> None:
    """Wake each event loop once, however many of its runs were waiting."""
    by_loop: dict[asyncio.AbstractEventLoop, list[tuple[asyncio.Future[Any], Any]]] = {}
    for job, outcome in zip(jobs, outcomes, strict=True):
        if job.outcome:
            by_loop.setdefault(job.outcome.get_loop(), []).append((job.outcome, outcome))
    for loop, settled in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_settle, settled)


def _settle(settled: Sequence[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, outcome in settled:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(type(outcome)(*outcome.args) if len(settled) > 1 else outcome)  # each run gets its own
        else:
            future.set_result(outcome)


_WRITERS: weakref.WeakSet[Writer] = weakref.WeakSet()
_paused: list[Writer] = []


@atexit.register
def _close_all() -> None:
    for writer in list(_WRITERS):
        writer.close()


def _before_fork() -> None:
    """A connection that two processes share corrupts a database."""
    for writer in list(_WRITERS):
        writer._working.acquire()
        _paused.append(writer)
        writer.disconnect()


def _after_fork(in_child: bool) -> None:
    while _paused:
        writer = _paused.pop()
        writer._start_afresh() if in_child else writer._working.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
