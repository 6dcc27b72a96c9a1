"""The tree of limits. Spending rolls up, and a call reserves its worst case before it starts."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.budget.counting import Counting
from patternry.core.journal.clock import Clock
from patternry.core.journal.recording import spent_by
from patternry.core.journal.store import Record
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.model import Model
from patternry.core.types.signals import LimitReached
from patternry.core.types.usage import Price, Usage

DEFAULT_CAP = 4096
"""The output cap under a token or money limit, where neither the model nor the call sets one."""
SMALLEST_CAP = 16
CLOSING_CAP = 128
"""The least output that is held back for a closing answer."""
_CLOSING_SHARE = 0.1  # of a limit, if that buys more: a reasoning model thinks before it answers
_CLOSING_INPUT = 60  # what a closing request adds to the conversation, in tokens
_NOTHING = Usage()
_ONE_TOOL_CALL = Usage(tool_calls=1)

Rates = tuple[float, float]
"""What an input and an output token cost."""


class Claim(msgspec.Struct, frozen=True):
    """A call that is about to be made. `closing` is the depth from which held-back allowance is released."""

    model: str
    price: Price | None
    estimate: int
    cap: int | None
    least_cap: int
    closing: int | None
    fees: float = 0.0
    """What it may cost beside its tokens."""


class Reservation(msgspec.Struct, frozen=True):
    worst: Usage
    cap: int | None
    capped_by: LimitReached | None = None
    """The limit that made the cap smaller than was asked for."""
    held: Usage = _NOTHING
    """What siblings must leave free: more than `worst`, until the model has shown how it counts input."""


def required_price(model: Model) -> Price:
    if (price := model.pricing()) is None and (price := model.list_price()) is None:
        raise ConfigError(
            f"Limits(usd=...) needs a price for {model.name}, and none is known. Give the model one, in dollars "
            "per million tokens: price=Price(input=..., output=...). Or limit tokens instead."
        )
    return price


class BudgetNode:
    """One agent run's share of the tree."""

    def __init__(self, limits: Limits, parent: BudgetNode | None, clock: Clock, earlier: Iterable[Record]) -> None:
        self.limits = limits
        self.depth: int = parent.depth + 1 if parent else 0
        self.parent = parent
        self.owner = ""
        """Whose limits they are, in words, if they are no agent's."""
        self.deadline: float | None = None
        self.closers = 0
        """How many agents at or below this one could write a closing answer. Something is held back for them."""
        self.own_closers = 0
        self._clock = clock
        self._spent = _NOTHING
        self._totals: dict[tuple[str, str], Usage] = {}
        self._per_tool: dict[str, int] = {}
        self._held_calls, self._held_tokens, self._held_usd = 0, 0, 0.0
        self._slowest_call = 0.0
        self._line, self._settled = asyncio.Lock(), asyncio.Event()
        self._latest_claim: Claim | None = None
        self._counting: defaultdict[str, Counting] = parent._counting if parent else defaultdict(Counting)
        self._above: tuple[BudgetNode, ...] = (*parent._above, parent) if parent else ()
        self.is_limited: bool = (limits is not NO_LIMITS and limits != NO_LIMITS) or bool(parent and parent.is_limited)
        """Whether anything at or above it has a limit. If not, there is nothing to check or to reserve."""
        self.limits_money: bool = limits.usd is not None or bool(parent and parent.limits_money)
        # Charged up front, not as the replay reaches them: a live branch must see what its siblings spent.
        for record in earlier:
            data = record.data
            self.add(data["agent"], data.get("model", ""), spent_by(record), data.get("tool"))

    @property
    def chain(self) -> tuple[BudgetNode, ...]:
        """Outermost first, so that the outermost breach wins."""
        return (*self._above, self)

    def beside(
        self, limits: Limits, owner: str, spent: Usage, per_tool: dict[str, int], held: list[Usage]
    ) -> BudgetNode:
        """A shared budget as it now stands. It ends the agent that this node's own limits would."""
        node = BudgetNode(limits, None, self._clock, ())
        node.depth, node.owner, node._counting, node._spent, node._per_tool = (
            self.depth,
            owner,
            self._counting,
            spent,
            per_tool,
        )
        for usage in held:
            node._hold(usage, 1)
        return node

    def usage(self) -> Usage:
        by_agent: dict[str, Usage] = {}
        by_model: dict[str, Usage] = {}
        for (agent, model), part in self._totals.items():
            by_agent[agent] = by_agent[agent] + part if agent in by_agent else part
            if model:
                by_model[model] = by_model[model] + part if model in by_model else part
        return msgspec.structs.replace(sum(by_agent.values(), _NOTHING), by_agent=by_agent, by_model=by_model)

    def add(self, agent: str, model: str, usage: Usage, tool: str | None = None) -> None:
        self._totals[agent, model] = self._totals.get((agent, model), _NOTHING) + usage
        if self.is_limited:
            self._spent += usage
            if tool:
                self._per_tool[tool] = self._per_tool.get(tool, 0) + 1

    def reached(self, name: str) -> LimitReached:
        return LimitReached(f"The limit {name}={getattr(self.limits, name)}{self.owner} was reached.", self.depth, name)

    def check_time(self) -> None:
        for budget in self.chain if self.is_limited else ():
            if budget.deadline is not None and self._clock.now() >= budget.deadline:
                raise budget.reached("seconds")

    def check_tool(self, tool: str) -> str | None:
        """Raise if no tool may run. If only this one may not, return what to tell the model."""
        for budget in self.chain if self.is_limited else ():
            limits = budget.limits
            if limits.tool_calls is not None and budget._spent.tool_calls >= limits.tool_calls:
                raise budget.reached("tool_calls")
            if tool in limits.per_tool and budget._per_tool.get(tool, 0) >= limits.per_tool[tool]:
                return f"{tool} has reached its limit of {limits.per_tool[tool]} calls. Go on without it."
        return None

    def misspelt_tools(self, tools: Collection[str]) -> Iterator[tuple[str, str]]:
        """Caps that nearly name one of `tools`. It is only a guess: another agent may have a tool of that name."""
        capped = {name for budget in self.chain for name in budget.limits.per_tool}
        for name in capped.difference(tools):
            from difflib import get_close_matches

            for likely in get_close_matches(name, set(tools) - capped, n=1, cutoff=0.8):
                yield name, likely

    def charge_tool(self, agent: str, tool: str) -> None:
        for budget in self.chain:
            budget.add(agent, "", _ONE_TOOL_CALL, tool)

    def price_of(self, model: Model) -> Price | None:
        return required_price(model) if self.limits_money else model.pricing()

    def calibrate(self, claim: Claim, input_tokens: int) -> None:
        self._counting[claim.model].observe(claim.estimate, input_tokens)

    async def reserve(self, claim: Claim) -> Reservation:
        """Hold the most that a call can cost, waiting in line while siblings hold what it needs."""
        self._latest_claim = claim
        if not self.is_limited:
            return Reservation(_NOTHING, claim.cap)
        outcome = self.try_reserve(claim)
        while isinstance(outcome, BudgetNode):
            full = outcome
            async with full._line:  # only the first in line looks again, so a thousand waiting calls cost as one
                while (outcome := self.try_reserve(claim)) is full:
                    full._settled.clear()
                    await full._settled.wait()
        self._hold(outcome.held, 1)
        return outcome

    def settle(self, reservation: Reservation, agent: str, model: str, usage: Usage, seconds: float) -> None:
        if self.is_limited:
            self._hold(reservation.held, -1)
        for budget in self.chain:
            budget.add(agent, model, usage)
            if budget.is_limited:
                budget._slowest_call = max(budget._slowest_call, seconds)
                budget._settled.set()

    def _hold(self, held: Usage, sign: int) -> None:
        for budget in self.chain:
            budget._held_calls += sign
            budget._held_tokens += sign * held.tokens
            budget._held_usd = budget._held_usd + sign * held.usd if budget._held_calls else 0.0

    def try_reserve(self, claim: Claim) -> Reservation | BudgetNode:
        """A budget is the answer if the call would fit it, or fit it better, once its siblings have settled."""
        wanted = granted = claim.cap or DEFAULT_CAP
        full = capped_by = None
        metered = False
        counting = self._counting[claim.model]
        size, doubt = counting.size(claim.estimate), counting.doubt(claim.estimate)
        for budget in self.chain:
            limits, spent = budget.limits, budget._spent
            holds_back = budget.closers > 0 and (claim.closing is None or budget.depth < claim.closing)
            if limits.model_calls is not None:
                if spent.model_calls + holds_back >= limits.model_calls:
                    raise budget.reached("model_calls")
                if spent.model_calls + budget._held_calls + holds_back >= limits.model_calls:
                    full = budget
            # Time for this call and for a closing one, if each is as slow as the slowest so far.
            margin = 2 * budget._slowest_call * holds_back
            if budget.deadline is not None and self._clock.now() + margin >= budget.deadline:
                raise budget.reached("seconds")
            for name, limit, used, held in (
                ("tokens", limits.tokens, spent.tokens, budget._held_tokens),
                ("usd", limits.usd, spent.usd, budget._held_usd),
            ):
                if limit is None:
                    continue
                metered = True
                per_input, per_output = _rates(name, claim, size + doubt)
                left = limit - used - size * per_input - (claim.fees if name == "usd" else 0)
                if holds_back:
                    closing, per_reread = self._closing_cost(budget, name, limit, claim)
                    left, per_output = left - closing, per_output + per_reread
                if (affordable := _tokens(left, per_output)) < min(claim.least_cap, wanted):
                    raise budget.reached(name)
                if doubt:  # up to half of the output gives way to it, but it never refuses a call
                    certain = _tokens(left - doubt * per_input, per_output)
                    affordable = max(certain, affordable / 2, min(claim.least_cap, wanted))
                if budget._held_calls and _tokens(left - held - doubt * per_input, per_output) < wanted:
                    full = budget
                if affordable < granted:
                    granted, capped_by = int(affordable), budget.reached(name)
        if full:
            return full
        if not metered:
            return Reservation(_NOTHING, claim.cap)
        return Reservation(_worst(claim, size, granted), granted, capped_by, _worst(claim, size + doubt, granted))

    def _closing_cost(self, limited: BudgetNode, name: str, limit: float, claim: Claim) -> tuple[float, float]:
        """What to hold back under a limit, and what the closing call pays to read each token of this call's reply.

        The outermost agent that can close will, on its own model and with its own conversation.
        """
        closer = next((budget for budget in self.chain[limited.depth :] if budget.own_closers), self)
        like = closer._latest_claim or claim
        size = self._counting[like.model].size(like.estimate + _CLOSING_INPUT)
        per_input, per_output = _rates(name, like, size)
        output = min(max(CLOSING_CAP * per_output, _CLOSING_SHARE * limit), (like.cap or DEFAULT_CAP) * per_output)
        return size * per_input + output + (like.fees if name == "usd" else 0), per_input


def _rates(meter: str, claim: Claim, size: int) -> Rates:
    if meter == "tokens":
        return 1.0, 1.0
    return claim.price._worst_rates(size) if claim.price else (0.0, 0.0)


def _worst(claim: Claim, size: int, cap: int) -> Usage:
    per_input, per_output = _rates("usd", claim, size)
    return Usage(input_tokens=size, output_tokens=cap, usd=size * per_input + cap * per_output + claim.fees)


def _tokens(left: float, per_token: float) -> float:
    """How many tokens `left` pays for."""
    if per_token == 0:
        return float("inf") if left >= 0 else 0
    return left if per_token == 1 else left / per_token - 1e-6  # rounding must never tip a sum over the limit
