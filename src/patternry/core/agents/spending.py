"""What a store's runs have spent, and how its budgets stand."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import msgspec

from patternry.core.agents.batch import is_batch_budget
from patternry.core.base.errors import RunNotFound, StoreError
from patternry.core.budget.shared import Account
from patternry.core.journal.recording import Recording, spent_by
from patternry.core.journal.store import Record, Store, entry_key
from patternry.core.types.budget import budget_from, current_period
from patternry.core.types.usage import Usage

Heading = Literal["day", "agent", "model", "user", "budget"]
HEADINGS: tuple[Heading, ...] = get_args(Heading)
_ALL = 2**31 - 1


@dataclass
class Spending:
    total: Usage = field(default_factory=Usage)
    by: dict[str, dict[str, Usage]] = field(default_factory=lambda: {name: defaultdict(Usage) for name in HEADINGS})
    unsettled: list[Usage] = field(default_factory=list)
    """The most that each call can have cost which is under way, or whose process was killed."""
    unreadable: list[str] = field(default_factory=list)
    budgets: list[dict[str, Any]] = field(default_factory=list)

    def add(self, usage: Usage, labels: dict[str, str]) -> None:
        self.total += usage
        for name, label in labels.items():
            self.by[name][label] += usage

    def tables(self, headings: Sequence[Heading] = HEADINGS) -> dict[Heading, dict[str, Usage]]:
        return {name: _in_order(name, self.by[name]) for name in headings}

    def to_dict(self, headings: Sequence[Heading] = HEADINGS) -> dict[str, Any]:
        tables = self.tables(headings)
        parts = {f"by_{name}": {key: _figures(usage) for key, usage in rows.items()} for name, rows in tables.items()}
        unsettled = {"calls": len(self.unsettled), "most_usd": sum(usage.usd for usage in self.unsettled)}
        left_out = {"unsettled": unsettled, "unreadable": self.unreadable}
        return {"total": _figures(self.total), **parts, "budgets": self.budgets, **left_out}


async def add_up(store: Store, first_day: str) -> Spending:
    spending = Spending(budgets=await _standings(store))
    for run in await store.runs(limit=_ALL):
        if run.status != "running" and day_of(run.updated) < first_day:
            continue
        try:
            charges = list(_charges(await store.read(run.run_id)))
        except RunNotFound:  # deleted meanwhile
            continue
        except StoreError:
            spending.unreadable.append(run.run_id)
            continue
        for record, labels in charges:
            if labels["day"] >= first_day and record.kind == "reserve":
                spending.unsettled.append(spent_by(record))
            elif labels["day"] >= first_day:
                spending.add(spent_by(record), labels)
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
            labels = {"day": day_of(record.at), "agent": data["agent"], "user": past.start.get("user", "")}
            yield record, labels | {"budget": budget} | ({"model": data["model"]} if "model" in data else {})


def day_of(at: float) -> str:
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
