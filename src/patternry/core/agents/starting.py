"""Spreads a burst of new runs over the event loop's turns.

Thousands that began in one turn would leave the first ones' replies unread for seconds, and all be in memory together.
"""

from __future__ import annotations

import asyncio
from collections import deque
from weakref import WeakKeyDictionary

_STARTS_A_TURN = 10


class _Line:
    def __init__(self) -> None:
        self.started = 0
        self.waiting: deque[asyncio.Future[None]] = deque()


_LINES: WeakKeyDictionary[asyncio.AbstractEventLoop, _Line] = WeakKeyDictionary()
"""Only of loops in whose present turn a run has started."""


async def turn_to_start() -> None:
    loop = asyncio.get_running_loop()
    if (line := _LINES.get(loop)) is None:
        line = _LINES[loop] = _Line()
        loop.call_soon(_next_turn, loop, line)
    if line.started < _STARTS_A_TURN:
        line.started += 1
    else:
        line.waiting.append(waiter := loop.create_future())
        await waiter


def _next_turn(loop: asyncio.AbstractEventLoop, line: _Line) -> None:
    line.started = 0
    while line.waiting and line.started < _STARTS_A_TURN:
        if not (waiter := line.waiting.popleft()).cancelled():
            waiter.set_result(None)
            line.started += 1
    if line.started:
        loop.call_soon(_next_turn, loop, line)
    else:
        del _LINES[loop]
