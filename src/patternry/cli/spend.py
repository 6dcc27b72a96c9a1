"""`patternry spend`."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, get_args

import msgspec

from patternry.cli.common import DEFAULT_STORE, JsonOption, StoreOption, describe_usage, one_line, print_json, say
from patternry.core.agents.batch import is_batch_budget
from patternry.core.base.errors import RunNotFound, StoreError
from patternry.core.budget.shared import Account
from patternry.core.journal.recording import Recording, spent_by
from patternry.core.journal.store import Record, Store, entry_key
from patternry.core.runtime.registry import resolve_store
from patternry.core.types.budget import budget_from, current_period
from patternry.core.types.usage import Usage

Heading = Literal["day", "agent", "model", "user", "budget"]
_HEADINGS: tuple[Heading, ...] = get_args(Heading)
_ALL = 2**31 - 1


@dataclass
class _Spending:
    total: Usage = field(default_factory=Usage)
    by: dict[str, dict[str, Usage]] = field(default_factory=lambda: {name: defaultdict(Usage) for name in _HEADINGS})
    unsettled: list[Usage] = field(default_factory=list)
    """The most that each call can have cost which is under way, or whose process was killed."""
    unreadable: list[str] = field(default_factory=list)

    def add(self, record: Record, labels: dict[str, str]) -> None:
        usage = spent_by(record)
        if record.kind == "reserve":
            self.unsettled.append(usage)
            return
        self.total += usage
        for name, label in labels.items():
            self.by[name][label] += usage


def spend(
    *,
    by: list[Heading] | None = None,
    since: date | None = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> int:
    """Show the money and tokens that stored runs have used, and how each budget stands.

    Args:
        by: Show only this table. May be repeated.
        since: Count only calls from this day on, such as 2026-03-01. Days are in UTC.
    """
    opened = resolve_store(store)
    spending = asyncio.run(_add_up(opened, since.isoformat() if since else ""))
    tables = {name: _in_order(name, spending.by[name]) for name in by or _HEADINGS}
    budgets = asyncio.run(_standings(opened))
    calls, most = len(spending.unsettled), sum(usage.usd for usage in spending.unsettled)
    if as_json:
        parts = {f"by_{name}": {key: _figures(usage) for key, usage in rows.items()} for name, rows in tables.items()}
        left_out = {"unsettled": {"calls": calls, "most_usd": most}, "unreadable": spending.unreadable}
        print_json({"total": _figures(spending.total), **parts, "budgets": budgets, **left_out})
    else:
        _print_tables(spending.total, tables, budgets if "budget" in tables else [])
        if unpriced := spending.total.unpriced_calls:
            say(f"Calls with no known price, which USD leaves out: {unpriced:,}.", "yellow")
        if calls:
            say(f"Calls under way or killed, which are left out: {calls:,}, for at most ${most:.4f}.", "yellow")
    if spending.unreadable:
        say(f"Left out, because they cannot be read: {one_line(', '.join(spending.unreadable), 300)}", "red")
    return 1 if spending.unreadable else 0


async def _add_up(store: Store, first_day: str) -> _Spending:
    spending = _Spending()
    for run in await store.runs(limit=_ALL):
        if run.status != "running" and _day(run.updated) < first_day:
            continue
        try:
            charges = list(_charges(await store.read(run.run_id)))
        except RunNotFound:  # deleted meanwhile
            continue
        except StoreError:
            spending.unreadable.append(run.run_id)
            continue
        for record, labels in charges:
            if labels["day"] >= first_day:
                spending.add(record, labels)
    return spending


def _charges(records: Sequence[Record]) -> Iterator[tuple[Record, dict[str, str]]]:
    """A run's own: the steps that a fork kept were paid for by its original."""
    past, budget = Recording(records), ""
    charged = {record.seq for record in past.charges[""] if record.seq > past.forked_at}
    for record in records:
        data = record.data
        if record.kind in ("start", "resume"):
            budget = data.get("budget", {}).get("name", "")
        elif record.seq in charged:
            labels = {"day": _day(record.at), "agent": data["agent"], "user": past.start.get("user", "")}
            yield record, labels | {"budget": budget} | ({"model": data["model"]} if "model" in data else {})


def _day(at: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


def _in_order(heading: str, rows: dict[str, Usage]) -> dict[str, Usage]:
    by_name = sorted(rows.items(), key=lambda row: row[0])
    return dict(by_name if heading == "day" else sorted(by_name, key=lambda row: (-row[1].usd, -row[1].tokens)))


async def _standings(store: Store) -> list[dict[str, Any]]:
    """Of each budget in its current period, under the limits that it was last given."""
    found = {}
    for entry in await store.entries(entry_key("budget", "")):  # a budget's periods come oldest first
        account = msgspec.convert(entry.data, Account)
        budget = budget_from(account.budget)
        period = current_period(budget)
        if entry.key != entry_key("budget", budget.name, period):
            account = Account()
        held = sum((hold.usage + Usage(model_calls=1) for hold in account.held.values()), Usage())
        limits = {
            name: {"limit": limit, "spent": getattr(account.spent, name), "reserved": getattr(held, name)}
            for name in ("usd", "tokens", "model_calls", "tool_calls")
            if (limit := getattr(budget.limits, name)) is not None
        }
        for tool, limit in budget.limits.per_tool.items():
            limits[f"per_tool.{tool}"] = {"limit": limit, "spent": account.per_tool.get(tool, 0), "reserved": 0}
        for meter in limits.values():
            meter["left"] = max(meter["limit"] - meter["spent"] - meter["reserved"], 0)
        found[budget.name, budget.per] = {"name": budget.name, "per": budget.per, "period": period, "limits": limits}
    return [standing for (name, _), standing in found.items() if not is_batch_budget(name)]


def _figures(usage: Usage) -> dict[str, object]:
    return {name: value for name, value in usage.to_dict().items() if not name.startswith("by_")}


def _print_tables(total: Usage, tables: dict[Heading, dict[str, Usage]], budgets: list[dict[str, Any]]) -> None:
    print(describe_usage(total))
    for heading, rows in tables.items():
        if any(rows):
            _print_table(
                (heading.upper(), "CALLS", "TOKENS IN", "TOKENS OUT", "USD"),
                *(
                    (name or "(none)", u.model_calls, u.input_tokens, u.output_tokens, u.usd)
                    for name, u in rows.items()
                ),
            )
    figures = ("limit", "spent", "reserved", "left")
    meters = [
        (budget["name"], budget["period"], name, *(float(meter[f]) if name == "usd" else meter[f] for f in figures))
        for budget in budgets
        for name, meter in budget["limits"].items()
    ]
    if meters:
        _print_table(("BUDGET", "PERIOD", "OF", *map(str.upper, figures)), *meters)
    sys.stdout.flush()


def _print_table(*rows: Sequence[object]) -> None:
    def shown(cell: object) -> str:
        return one_line(cell, 60) if isinstance(cell, str) else format(cell, ",.4f" if isinstance(cell, float) else ",")

    lines = [list(map(shown, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if isinstance(cell, str) else ">" for cell in rows[-1]]
    print()
    for line in lines:
        print(*(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)), sep="  ")
