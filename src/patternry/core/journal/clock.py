"""A run's working time."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """The seconds that a run has worked, over all its processes. It stands still while a person is being asked."""

    __slots__ = ("_origin", "_stopped_at", "_stops")

    def __init__(self, worked: float) -> None:
        self._origin = time.monotonic() - worked
        self._stopped_at = 0.0
        self._stops = 0

    def now(self) -> float:
        return (self._stopped_at if self._stops else time.monotonic()) - self._origin

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._stops:
            self._stopped_at = time.monotonic()
        self._stops += 1
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._origin += time.monotonic() - self._stopped_at
