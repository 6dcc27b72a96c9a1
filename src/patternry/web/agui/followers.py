"""Stops a run when its last AG-UI client hangs up, which is the only way to stop one that the protocol has."""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import suppress

from patternry.core.base.errors import PatternryError
from patternry.web.guards import Refusal
from patternry.web.manager import Manager


class Followers:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._counts: Counter[str] = Counter()
        self._stops: dict[str, asyncio.Task[None]] = {}

    async def join(self, run_id: str) -> None:
        """Returns once a stop that is under way has ended. `leave` must follow."""
        self._counts[run_id] += 1
        if stop := self._stops.get(run_id):
            await asyncio.wait([stop])

    def leave(self, run_id: str, *, hung_up: bool) -> None:
        self._counts -= Counter([run_id])
        if hung_up and run_id not in self._counts and run_id not in self._stops and not self._manager.stopping:
            self._stops[run_id] = asyncio.create_task(self._stop(run_id))

    async def _stop(self, run_id: str) -> None:
        manager = self._manager
        try:
            with suppress(PatternryError, Refusal):  # it never began, or another process has it
                if run_id in manager.live or (await manager.store.summary(run_id)).status == "running":
                    await manager.cancel(run_id)
        finally:
            del self._stops[run_id]
