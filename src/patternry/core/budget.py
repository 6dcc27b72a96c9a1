"""The tree of limits. Spending rolls up, and a call reserves its worst case before it starts."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from patternry.core.errors import ConfigError, LimitReached
from patternry.core.journal import Clock
from patternry.core.limits import Limits
from patternry.core.model import Model
from patternry.core.recording import spent_by
from patternry.core.store import Record
from patternry.core.usage import Usage

DEFAULT_CAP = 4096
"""The output cap under a token or money limit, where neither the model nor the call sets one."""
_SMALLEST_CAP = 16
_CLOSING_INPUT = 60  # what a closing request adds to the conversation, in tokens
_CLOSING_OUTPUT = 128
_NOTHING = Usage()


@dataclass(frozen=True, slots=True)
class Reservation:
    worst: Usage
    cap: int | None
    capped_by: LimitReached | None = None
    """The limit that made the cap smaller than was asked for."""


class Budget:
    """One agent run's share of the tree."""

    def __init__(self, limits: Limits, parent: Budget | None, clock: Clock, earlier: Iterable[Record]) -> None:
        self.limits = limits
        self.depth: int = parent.depth + 1 if parent else 0
        self.parent = parent
        self.deadline: float | None = None
        self.closers = 0
        """How many agents at or below this one could write a closing answer. Something is held back for them."""
        self._clock = clock
        self._spent = _NOTHING
        self._parts: dict[tuple[str, str], Usage] = {}
        self._per_tool: Counter[str] = Counter()
        self._held_calls, self._held_tokens, self._held_usd = 0, 0, 0.0
        self._slowest_call = 0.0
        self._waiters: list[asyncio.Future[None]] = parent._waiters if parent else []
        self._above: tuple[Budget, ...] = (*parent._above, parent) if parent else ()
        # Charged up front, not as the replay reaches them: a live branch must see what its siblings spent.
        for record in earlier:
            data = record.data
            self._add(data["agent"], data.get("model", ""), spent_by(record), data.get("tool"))

    @property
    def chain(self) -> tuple[Budget, ...]:
        """Outermost first, so that the outermost breach wins."""
        return (*self._above, self)

    def usage(self) -> Usage:
        by_agent: dict[str, Usage] = {}
        by_model: dict[str, Usage] = {}
        for (agent, model), part in self._parts.items():
            by_agent[agent] = by_agent.get(agent, _NOTHING) + part
            if model:
                by_model[model] = by_model.get(model, _NOTHING) + part
        return msgspec.structs.replace(self._spent, by_agent=by_agent, by_model=by_model)

    def _add(self, agent: str, model: str, usage: Usage, tool: str | None = None) -> None:
        self._spent += usage
        self._parts[agent, model] = self._parts.get((agent, model), _NOTHING) + usage
        if tool:
            self._per_tool[tool] += 1

    def reached(self, name: str) -> LimitReached:
        return LimitReached(f"The limit {name}={getattr(self.limits, name)} was reached.", self.depth)

    def check_time(self) -> None:
        for budget in self.chain:
            if budget.deadline is not None and self._clock.now() >= budget.deadline:
                raise budget.reached("seconds")

    def check_tool(self, tool: str) -> str | None:
        """Raise if no tool may run. If only this one may not, return what to tell the model."""
        for budget in self.chain:
            limits = budget.limits
            if limits.tool_calls is not None and budget._spent.tool_calls >= limits.tool_calls:
                raise budget.reached("tool_calls")
            if tool in limits.per_tool and budget._per_tool[tool] >= limits.per_tool[tool]:
                return f"{tool} has reached its limit of {limits.per_tool[tool]} calls. Go on without it."
        return None

    def charge_tool(self, agent: str, tool: str) -> None:
        usage = Usage(tool_calls=1)
        for budget in self.chain:
            budget._add(agent, "", usage, tool)

    async def reserve(self, model: Model, input_tokens: int, cap: int | None, closing: int | None) -> Reservation:
        """Hold the most that a call can cost. `closing` is the depth from which held-back allowance is released."""
        while (reservation := self._try_reserve(model, input_tokens, cap, closing)) is None:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter
        self._hold(reservation.worst, 1)
        return reservation

    def settle(self, reservation: Reservation, agent: str, model: str, usage: Usage, seconds: float) -> None:
        self._hold(reservation.worst, -1)
        for budget in self.chain:
            budget._add(agent, model, usage)
            budget._slowest_call = max(budget._slowest_call, seconds)
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _hold(self, worst: Usage, sign: int) -> None:
        for budget in self.chain:
            budget._held_calls += sign
            budget._held_tokens += sign * worst.tokens
            budget._held_usd = budget._held_usd + sign * worst.usd if budget._held_calls else 0.0

    def _try_reserve(self, model: Model, size: int, cap: int | None, closing: int | None) -> Reservation | None:
        """None means that the call would fit, or fit better, once its siblings have settled."""
        wanted = granted = cap or DEFAULT_CAP
        metered = must_wait = False
        capped_by = None
        rates = (0.0, 0.0)
        for budget in self.chain:
            limits, spent = budget.limits, budget._spent
            holds_back = budget.closers > 0 and (closing is None or budget.depth < closing)
            if limits.model_calls is not None:
                if spent.model_calls + holds_back >= limits.model_calls:
                    raise budget.reached("model_calls")
                must_wait |= spent.model_calls + budget._held_calls + holds_back >= limits.model_calls
            # Time for this call and for a closing one, if each is as slow as the slowest so far.
            margin = 2 * budget._slowest_call * holds_back
            if budget.deadline is not None and self._clock.now() + margin >= budget.deadline:
                raise budget.reached("seconds")
            meters = []
            if limits.tokens is not None:
                meters.append(("tokens", limits.tokens - spent.tokens + 0.0, budget._held_tokens + 0.0, (1.0, 1.0)))
            if limits.usd is not None:
                rates = _rates(model, size)
                meters.append(("usd", limits.usd - spent.usd, budget._held_usd, rates))
            for name, left, held, meter_rates in meters:
                metered = True
                if _affordable(left, size, meter_rates, holds_back) < min(_SMALLEST_CAP, wanted):
                    raise budget.reached(name)
                affordable = _affordable(left - held, size, meter_rates, holds_back)
                must_wait |= affordable < wanted and budget._held_calls > 0
                if affordable < granted:
                    granted, capped_by = int(affordable), budget.reached(name)
        if must_wait:
            return None
        if not metered:
            return Reservation(_NOTHING, cap)
        worst = Usage(input_tokens=size, output_tokens=granted, usd=size * rates[0] + granted * rates[1])
        return Reservation(worst, granted, capped_by)


def _rates(model: Model, input_tokens: int) -> tuple[float, float]:
    price = model.pricing()
    if price is None:
        raise ConfigError(
            f"Limits(usd=...) needs a price for {model.name}, and none is known. Give the model one, in dollars per "
            "million tokens: price=Price(input=..., output=...). Or limit tokens instead."
        )
    return price.worst_rates(input_tokens)


def _affordable(left: float, size: int, rates: tuple[float, float], holds_back: bool) -> float:
    """How many output tokens `left` pays for. A closing call would read this request and its reply once more."""
    per_input, per_output = rates
    left -= size * per_input
    if holds_back:
        left -= (size + _CLOSING_INPUT) * per_input + _CLOSING_OUTPUT * per_output
        per_output += per_input
    if per_output == 0:
        return float("inf") if left >= 0 else 0
    return left / per_output - 1e-6  # rounding must never tip a sum over the limit
