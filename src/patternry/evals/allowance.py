"""One budget for many runs."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from patternry.core.budget.tree import BudgetNode
from patternry.core.journal.clock import Clock
from patternry.core.journal.store import Record
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.signals import LimitReached
from patternry.core.types.usage import Usage

METERS = ("model_calls", "tool_calls", "tokens", "usd")


def limits_met(records: Iterable[Record], depth: int) -> Iterator[LimitReached]:
    """Those at this depth of a run's tree that stopped a step, or cut a reply short."""
    for record in records:
        verdict = record.data if record.kind == "limit" else record.data.get("capped")
        if verdict and verdict["depth"] == depth:
            yield LimitReached.of(verdict)


class Allowance:
    """The top of every run's tree of limits, so calls reserve against it as they do against a parent agent's."""

    def __init__(self, limits: Limits | None) -> None:
        self.limits = limits or NO_LIMITS
        self.budget = BudgetNode(self.limits, None, Clock(0.0), ())
        self._started, self._seconds_kept = time.monotonic(), 0.0
        self.dearest: dict[str, float] | None = None
        self._started_agents: set[str] = set()
        self._finished_agents: set[str] = set()

    @property
    def spent(self) -> Usage:
        return self.budget.usage() + Usage()

    @property
    def seconds_left(self) -> float | None:
        if self.limits.seconds is None:
            return None
        return self.limits.seconds - self._seconds_kept - (time.monotonic() - self._started)

    def require_not_met(self, records: Iterable[Record]) -> None:
        """A run that this budget cut short says nothing about its agent, even if its pattern made an answer of it."""
        for limit in limits_met(records, self.budget.depth):
            raise limit

    def explain(self, limit: LimitReached) -> str:
        """The reason with the user's own figure, not with what `keep_back` left of it."""
        if limit.limit not in METERS:
            return limit.reason
        return f"The limit {limit.limit}={getattr(self.limits, limit.limit)} was reached."

    def note_spent(self, usage: Usage) -> None:
        """By a run in another process, which could reserve nothing here."""
        self.budget.add("", "", usage + Usage())

    def note_started(self, agent: str) -> None:
        self._started_agents.add(agent)

    def note_finished(self, agent: str, usage: Usage) -> None:
        self._finished_agents.add(agent)
        self.dearest = {meter: max(getattr(usage, meter), (self.dearest or {}).get(meter, 0)) for meter in METERS}

    def covers(self, runs: int) -> bool:
        """Whether this many runs are likely to finish. Starting more would spend the rest on halves of runs."""
        limits = {meter: limit for meter in METERS if (limit := getattr(self.budget.limits, meter)) is not None}
        is_unknown = len(self._started_agents) > len(self._finished_agents)  # an agent's first run may be the dearest
        if not limits or is_unknown or self.dearest is None:
            return not limits
        spent = self.spent
        return all(getattr(spent, meter) + runs * self.dearest[meter] <= limit for meter, limit in limits.items())

    def keep_back(self, usage: Usage, seconds: float) -> None:
        """Put this much out of reach, until the next call."""
        lowered: dict[str, Any] = {
            meter: max(0, limit - getattr(usage, meter))
            for meter in METERS
            if (limit := getattr(self.limits, meter)) is not None
        }
        self.budget.limits, self._seconds_kept = replace(self.limits, **lowered), seconds
