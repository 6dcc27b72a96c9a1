"""Places in a run's tree. A step's key is its place, never the moment at which it happened to run."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar

from patternry.core.base.errors import ConfigError
from patternry.core.journal.recording import place_in_tree
from patternry.core.runtime.call_order import CallOrder


class Scope:
    """A sequence of steps, run by one task: an agent's body, or one branch of it."""

    def __init__(
        self, key: str, closing: int | None, order: CallOrder | None = None, found: frozenset[str] = frozenset()
    ) -> None:
        self.key, self.taken = key, 0
        self.task = asyncio.current_task()
        self.order = order
        """Shared by the branches of one `gather`. Tool calls that begin such branches are one turn."""
        self.closing = closing
        """While a closing answer is being written, the depth of the limit that called for it."""
        self.found = found
        """Hidden tools that are shown here. A branch's finds count once it is awaited, as they do in a replay."""

    @property
    def place(self) -> list[int]:
        """The latest step's key, in a form that sorts."""
        return [*place_in_tree(self.key), self.taken]

    @property
    def coming_key(self) -> str:
        return f"{self.key}.{self.taken + 1}".removeprefix(".")

    def next_key(self) -> str:
        key, self.taken = self.coming_key, self.taken + 1
        return key


SCOPE: ContextVar[Scope | None] = ContextVar("patternry_scope", default=None)
RUN_BEGAN: ContextVar[float] = ContextVar("patternry_run_began")
"""When this process took up the run, by `time.monotonic`."""


def current_scope() -> Scope:
    scope = SCOPE.get()
    if scope is None:
        raise ConfigError("A context cannot be used inside a tool or a step, or after its run has ended.")
    if scope.task is not asyncio.current_task():
        raise ConfigError(
            "Context calls cannot be raced with asyncio.gather, create_task or wait_for, because a resumed run could "
            "not tell them apart. Use ctx.gather or ctx.spawn."
        )
    return scope
