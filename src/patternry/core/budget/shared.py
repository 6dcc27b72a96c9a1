"""A budget that runs share through their store. As in the tree, a call reserves its worst case before it starts."""

from __future__ import annotations

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

import msgspec

from patternry.core.base.json_data import plain
from patternry.core.budget.tree import BudgetNode, Claim, Reservation
from patternry.core.journal.store import Entry, Store, entry_key, read_entry
from patternry.core.types.budget import Budget, current_period
from patternry.core.types.usage import Usage

T = TypeVar("T")
Settle = Callable[[Usage], Awaitable[None]]
_LONGEST_PAUSE = 0.25


class _Hold(msgspec.Struct):
    run: str
    life: str
    """Tells this process's stretch of the run from one that was killed."""
    usage: Usage
    worst: Usage = Usage()
    usd_per_output: float = 0.0


class Account(msgspec.Struct):
    """One period of a budget, as the store keeps it."""

    spent: Usage = Usage()
    per_tool: dict[str, int] = {}
    held: dict[str, _Hold] = {}
    budget: dict[str, object] = {}
    """As the latest run gave it."""
    longest_reply: int = 0

    def take_back(self, killed: Collection[str]) -> None:
        """Providers bill a killed call all the same, so it is charged its input and the longest reply so far."""
        for hold in (self.held.pop(name) for name in killed if name in self.held):
            worst, output = hold.worst, min(hold.worst.output_tokens, self.longest_reply)
            usd = worst.usd - (worst.output_tokens - output) * hold.usd_per_output
            self.spent += Usage(input_tokens=worst.input_tokens, output_tokens=output, usd=usd)


class SharedBudget:
    """One run's access to a budget."""

    def __init__(self, budget: Budget, store: Store, run_id: str, root: BudgetNode) -> None:
        self._budget, self._store, self._run_id, self._root = budget, store, run_id, root
        self._life = os.urandom(4).hex()
        root.is_limited, root.limits_money = True, root.limits_money or budget.limits.usd is not None

    async def reserve(self, claim: Claim) -> tuple[Reservation, Settle]:
        """Hold the most that a call can cost. The function gives that back, and charges what the call did cost."""
        name, pause = os.urandom(6).hex(), 0.005
        dead: set[str] = set()

        def hold(account: Account) -> Reservation | None:
            account.take_back(dead)
            outcome = self._node(account).try_reserve(claim)
            if isinstance(outcome, Reservation):
                rate = claim.price._worst_rates(outcome.worst.input_tokens)[1] if claim.price else 0.0
                account.held[name] = _Hold(self._run_id, self._life, outcome.held, outcome.worst, rate)
                return outcome
            waits_for.update(account.held)
            return None

        async def settle(usage: Usage) -> None:
            def charge(account: Account) -> bool:
                account.held.pop(name, None)
                account.spent += usage
                if usage.model_calls:
                    account.longest_reply = max(account.longest_reply, usage.output_tokens)
                return True

            await asyncio.shield(self._change(key, charge))

        while True:
            waits_for: dict[str, _Hold] = {}
            attempt = asyncio.create_task(self._change(key := self._key(), hold))
            try:
                if reservation := await asyncio.shield(attempt):
                    return reservation, settle
            except asyncio.CancelledError:  # the run may live on, and would wait for ever for what it held itself
                await asyncio.wait([attempt])
                if not attempt.exception() and attempt.result():
                    await settle(Usage())
                raise
            holders = {held.run for held in waits_for.values()}
            gone = {run for run in holders if not await self._store.is_owned(run)}
            dead = {key for key, held in waits_for.items() if held.run in gone}
            if not dead:
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def charge_tool(self, tool: str) -> str | None:
        """Raise if no tool may run. If only this one may not, return what to tell the model."""
        refusal = None

        def charge(account: Account) -> bool:
            nonlocal refusal
            refusal = self._node(account).check_tool(tool)
            account.spent += Usage(tool_calls=1)
            account.per_tool[tool] = account.per_tool.get(tool, 0) + 1
            return not refusal

        if self._budget.limits.tool_calls is not None or tool in self._budget.limits.per_tool:
            await self._change(self._key(), charge)
        return refusal

    def _key(self) -> str:
        return entry_key("budget", self._budget.name, current_period(self._budget))

    def _node(self, account: Account) -> BudgetNode:
        budget, held = self._budget, [held.usage for held in account.held.values()]
        owner = f" of the budget {budget.name!r}{f' for this {budget.per}' if budget.per else ''}"
        return self._root.beside(budget.limits, owner, account.spent, account.per_tool, held)

    async def _change(self, key: str, change: Callable[[Account], T]) -> T:
        """`change` is applied again whenever another run got in first. If it returns nothing, nothing is stored."""
        pause = 0.001
        while True:
            entry = await read_entry(self._store, key)
            account = msgspec.convert(entry.data or {}, Account)
            account.budget = plain(self._budget)
            own = {name: held.life for name, held in account.held.items() if held.run == self._run_id}
            account.take_back([name for name, life in own.items() if life != self._life])
            outcome = change(account)
            changed = Entry(key=key, data=msgspec.to_builtins(account), version=entry.version)
            if not outcome or await self._store.change_entries([changed]):
                return outcome
            await asyncio.sleep(pause * random.random())
            pause = min(2 * pause, _LONGEST_PAUSE)


async def reserve_everywhere(
    node: BudgetNode, shared: Sequence[SharedBudget], claim: Claim
) -> tuple[Reservation, Reservation, Settle]:
    """The reservation in the tree, the tightest of all, and what settles those in the shared budgets."""
    made: list[Reservation] = []
    settlers: list[Settle] = []

    async def settle(usage: Usage) -> None:
        for settler in settlers:
            await settler(usage)

    try:
        for budget in shared:
            reservation, settler = await budget.reserve(claim)
            made.append(reservation)
            settlers.append(settler)
            claim = msgspec.structs.replace(claim, cap=reservation.cap)
        own = await node.reserve(claim)
    except BaseException:
        await settle(Usage())
        raise
    metered = [reservation for reservation in (own, *reversed(made)) if reservation.worst.tokens] or [own]
    capped_by = next((reservation.capped_by for reservation in metered if reservation.capped_by), None)
    return own, msgspec.structs.replace(metered[0], capped_by=capped_by), settle
