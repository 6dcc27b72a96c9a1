"""The signals that unwind a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from patternry.core.types.result import Status


class Signal(BaseException):
    """Control flow, not failure. It is no `Exception`, so that a broad `except` cannot swallow it."""


class Stop(Signal):
    """`ctx.stop`: ends the agent that raised it."""

    def __init__(self, status: Status, reason: str, text: str | None) -> None:
        self.status, self.reason, self.text = status, reason, text


class Halted(Signal):
    """A hook has blocked the run, which ends as `needs_human` whatever its patterns would do."""


class Interrupt(Signal):
    """A branch can go no further. Its siblings run on until they finish or are interrupted too."""


class Paused(Interrupt):
    """A person has to decide or answer."""


class LimitReached(Interrupt):
    """Unwinds to the agent, `depth` levels below the root, whose limit it is. `limit` is its field of `Limits`."""

    def __init__(self, reason: str, depth: int, limit: str) -> None:
        self.reason, self.depth, self.limit = reason, depth, limit

    @property
    def verdict(self) -> dict[str, Any]:
        """As the journal keeps it."""
        return {"reason": self.reason, "depth": self.depth, "limit": self.limit}

    @classmethod
    def of(cls, verdict: Mapping[str, Any]) -> LimitReached:
        return cls(verdict["reason"], verdict["depth"], verdict["limit"])


class Abandoned(Interrupt):
    """A replayed branch has reached the point where it was cancelled."""

    def __init__(self, step: str) -> None:
        self.step = step


class Suspended(Interrupt):
    """This process is handing the run over. Calls in flight finish, no other starts, and no ending is recorded."""
