"""`asyncio.timeout` for limits that are set on every step and seldom reached. All of a loop's share one timer."""

from __future__ import annotations

import asyncio
import math
import threading
from contextvars import Context
from time import monotonic
from typing import Any

_GRAIN = 0.005  # seconds between two looks, so that many deadlines in a row cost one pass


class Deadline:
    """Use it in a plain `with`, in `task`. Once `seconds` have passed, the block raises `TimeoutError`."""

    __slots__ = ("_cancels", "_waiting", "expired", "task", "when")

    def __init__(self, seconds: float | None, task: asyncio.Task[Any] | None) -> None:
        assert task
        self.when, self.expired, self.task = math.inf if seconds is None else monotonic() + seconds, False, task

    def __enter__(self) -> None:
        loop, alarm = self.task.get_loop(), _here.alarm
        if alarm is None or alarm.loop is not loop:
            alarm = _here.alarm = _Alarm(loop)
        self._cancels, self._waiting = self.task.cancelling(), alarm.waiting
        alarm.waiting.add(self)
        if self.when < alarm.when:
            alarm.set(self.when)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self._waiting.discard(self)
        if self.expired and self.task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
            raise TimeoutError from error


class _Alarm:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self.when = loop, math.inf
        self.waiting: set[Deadline] = set()
        self._timer: asyncio.TimerHandle | None = None

    def set(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self.when, self._timer = when, self.loop.call_later(when - monotonic(), self._ring, context=Context())

    def _ring(self) -> None:
        now, self.when = monotonic(), math.inf
        for deadline in [deadline for deadline in self.waiting if deadline.when <= now]:
            self.waiting.remove(deadline)
            deadline.expired = True
            deadline.task.cancel()
        if (earliest := min((deadline.when for deadline in self.waiting), default=math.inf)) < math.inf:
            self.set(max(earliest, now + _GRAIN))


class _PerThread(threading.local):
    alarm: _Alarm | None = None


_here = _PerThread()
