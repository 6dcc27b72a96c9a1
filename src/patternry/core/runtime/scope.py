"""Places in a run's tree. A step's key is its place, never the moment at which it happened to run."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar

from patternry.core.base.errors import ConfigError


class Scope:
    """A sequence of steps, run by one task: an agent's body, or one branch of it."""

    __slots__ = ("_count", "_loop", "_prefix", "closing", "task")

    def __init__(self, key: str, closing: int | None) -> None:
        self._prefix = f"{key}." if key else ""
        self._count = 0
        self._loop = asyncio.get_running_loop()  # kept, because Python 3.11 makes a system call to find it
        self.task = asyncio.current_task(self._loop)
        self.closing = closing
        """While a closing answer is being written, the depth of the limit that called for it."""

    @property
    def place(self) -> list[int]:
        """The latest step's key, in a form that sorts."""
        return [*map(int, self._prefix.split(".")[:-1]), self._count]

    def next_key(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"


SCOPE: ContextVar[Scope | None] = ContextVar("patternry_scope", default=None)
RUN_BEGAN: ContextVar[float] = ContextVar("patternry_run_began")
"""When this process took up the run, by `time.monotonic`."""


def current_scope() -> Scope:
    scope = SCOPE.get()
    if scope is None:
        raise ConfigError("A context cannot be used inside a tool or a step, or after its run has ended.")
    if scope.task is not asyncio.current_task(scope._loop):
        raise ConfigError(
            "Context calls cannot be raced with asyncio.gather, create_task or wait_for, because a resumed run could "
            "not tell them apart. Use ctx.gather or ctx.spawn."
        )
    return scope
