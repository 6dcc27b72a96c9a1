"""`patternry spend`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from datetime import date
from typing import Any

from patternry.cli.common import DEFAULT_STORE, JsonOption, StoreOption, describe_usage, one_line, print_json, say
from patternry.core.agents.spending import HEADINGS, Heading, add_up
from patternry.core.runtime.registry import resolve_store
from patternry.core.types.usage import Usage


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
    spending = asyncio.run(add_up(resolve_store(store), since.isoformat() if since else ""))
    tables = spending.tables(by or HEADINGS)
    calls, most = len(spending.unsettled), sum(usage.usd for usage in spending.unsettled)
    if as_json:
        print_json(spending.to_dict(by or HEADINGS))
    else:
        _print_tables(spending.total, tables, spending.budgets if "budget" in tables else [])
        if unpriced := spending.total.unpriced_calls:
            say(f"Calls with no known price, which USD leaves out: {unpriced:,}.", "yellow")
        if calls:
            say(f"Calls under way or killed, which are left out: {calls:,}, for at most ${most:.4f}.", "yellow")
    if spending.unreadable:
        say(f"Left out, because they cannot be read: {one_line(', '.join(spending.unreadable), 300)}", "red")
    return 1 if spending.unreadable else 0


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
