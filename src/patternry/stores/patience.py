"""Waiting for a store that is locked or away: for a bounded time, aloud, and not for someone who has left."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

_SILENCE = 2.0
_GRACE = 1.0  # for a cancelled run to record how it ended


class Patience:
    def __init__(self, seconds: float, is_cancelled: Callable[[], bool], since: float | None = None) -> None:
        self._seconds, self._is_cancelled = seconds, is_cancelled
        self._since = self._last_wanted = time.monotonic()
        self._deadline = (since or self._since) + seconds
        self._has_spoken = False

    def pause(self, seconds: float, reason: str) -> bool:
        """Whether to try again."""
        now = time.monotonic()
        if not self._is_cancelled():
            self._last_wanted = now
        if now > min(self._deadline, self._last_wanted + _GRACE):
            return False
        if now - self._since > _SILENCE and not self._has_spoken:
            self._has_spoken = True
            logging.getLogger("patternry").warning("%s. Waiting for up to %g seconds.", reason, self._seconds)
        time.sleep(seconds)
        return True
