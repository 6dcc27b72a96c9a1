"""Searchable tools, for patterns that have to know their tools before the model's first word."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from patternry.core.agents.context import Context
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import FIND_TOOLS, Tool, ToolFinder

PROMPTS = {
    "find_tools": "Searches many more tools. If you lack one, plan only such searches: you will then plan again."
}


def can_search(tools: Mapping[str, Tool]) -> bool:
    return isinstance(tools.get(FIND_TOOLS), ToolFinder)


async def find_tools(ctx: Context, tools: Mapping[str, Tool], query: str) -> None:
    """An ordinary call, which costs no model call. What it finds is then among `ctx.shown(tools)`."""
    if can_search(tools):
        await ctx.call(ToolCall(name=FIND_TOOLS, arguments={"query": query}), tools)


def for_planner(ctx: Context, tools: Mapping[str, Tool], *, may_search: bool) -> dict[str, Tool]:
    shown = ctx.shown(tools)
    if can_search(tools):
        finder = shown.pop(FIND_TOOLS)
        shown |= {FIND_TOOLS: replace(finder, description=ctx.prompt("find_tools"))} if may_search else {}
    return shown
