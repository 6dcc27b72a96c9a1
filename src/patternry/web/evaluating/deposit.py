"""An evaluation's runs are in no store, so its whole budget is charged to the server's, and the rest given back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import plain
from patternry.core.budget.shared import Account
from patternry.core.journal.store import Entry, Store, entry_key, read_entry
from patternry.core.types.budget import Budget, current_period
from patternry.core.types.limits import Limits
from patternry.core.types.usage import Usage
from patternry.evals.allowance import METERS


class Deposit(msgspec.Struct):
    key: str
    amount: Usage
    spent_before: Usage


async def pay(store: Store, budget: Budget, limits: Limits, spent: Usage) -> Deposit:
    if budget.limits.per_tool:
        raise ConfigError(f"The server's budget {budget.name!r} limits single tools, which a comparison cannot share.")
    amount = Usage(
        model_calls=limits.model_calls or 0,
        tool_calls=limits.tool_calls or 0,
        input_tokens=limits.tokens or 0,
        usd=limits.usd or 0.0,
    )

    def charge(account: Account) -> None:
        used = sum((hold.usage + Usage(model_calls=1) for hold in account.held.values()), account.spent)
        for meter in METERS:
            if (most := getattr(budget.limits, meter)) is None:
                continue
            left, wanted = max(most - getattr(used, meter), 0), getattr(limits, meter)
            if wanted is None or wanted > left:
                room = f"The server's budget {budget.name!r} has {meter}={left:.10g} left"
                raise ConfigError(f"{room}. Give this a limit that fits in it.")
        account.spent, account.budget = account.spent + amount, plain(budget)

    await _change(store, key := entry_key("budget", budget.name, current_period(budget)), charge)
    return Deposit(key, amount, spent)


async def settle(store: Store, deposit: Deposit, spent: Usage) -> None:
    def correct(account: Account) -> None:
        account.spent = _less(account.spent + spent, deposit.amount + deposit.spent_before)

    await _change(store, deposit.key, correct)


def _less(usage: Usage, other: Usage) -> Usage:
    names = [name for name in Usage.__struct_fields__ if not name.startswith("by_")]
    left: dict[str, Any] = {name: max(getattr(usage, name) - getattr(other, name), 0) for name in names}
    return Usage(**left)


async def _change(store: Store, key: str, change: Callable[[Account], None]) -> None:
    while True:
        entry = await read_entry(store, key)
        change(account := msgspec.convert(entry.data or {}, Account))
        if await store.change_entries([Entry(key=key, data=msgspec.to_builtins(account), version=entry.version)]):
            return
