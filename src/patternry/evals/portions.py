"""Dividing one budget among runs in other processes, which cannot reserve against it call by call."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from patternry.evals.allowance import METERS, Allowance

_HEADROOM = 4  # times the dearest run so far, because a call must find room for its worst case


@dataclass(frozen=True, eq=False)
class Portion:
    """The most that one run may spend, by meter."""

    amounts: dict[str, float]
    is_all: bool


class Portions:
    """What is spent and what is handed out never add up to more than the budget."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self._held: list[Portion] = []
        self._line, self._returned = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def take(self, among: int) -> AsyncIterator[Portion]:
        """Enough for one of `among` runs at once. Alone, or if that much is not left, it waits and takes all."""
        async with self._line:
            while (portion := self._available(among)) is None:
                self._returned.clear()
                await self._returned.wait()
            self._held.append(portion)
        try:
            yield portion
        finally:
            self._held.remove(portion)
            self._returned.set()

    def _available(self, among: int) -> Portion | None:
        limits, spent, dearest = self.allowance.budget.limits, self.allowance.spent, self.allowance.dearest
        left = {m: max(limit - getattr(spent, m), 0) for m in METERS if (limit := getattr(limits, m)) is not None}
        if not left:
            return Portion({}, is_all=True)
        if dearest and among > 1:
            wanted = {m: max(_HEADROOM * dearest[m], left[m] / (2 * among)) for m in left}
            if all(wanted[m] + sum(held.amounts[m] for held in self._held) <= left[m] for m in left):
                return Portion({m: amount if m == "usd" else int(amount) for m, amount in wanted.items()}, is_all=False)
        return None if self._held else Portion(left, is_all=True)
