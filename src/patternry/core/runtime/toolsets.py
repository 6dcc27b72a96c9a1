"""Turns what an agent lists as tools into the tools of this run."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

from patternry.core.base.errors import ConfigError
from patternry.core.runtime.registry import named_tools
from patternry.core.runtime.run import Run
from patternry.core.types.tool import Tool, ToolFinder, ToolLike, ToolSource, tool

_RECORDED = ("name", "description", "parameters", "read_only", "poll", "cache", "untrusted", "outbound", "hidden")


@dataclass(frozen=True)
class MappedSource(ToolSource):
    source: ToolSource
    change: Callable[[Tool], Tool | None]
    """Gives the tool to offer in place of this one, if any."""

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Sequence[Tool]]:
        async with self.source.connect() as tools:
            yield list(filter(None, map(self.change, tools)))


async def open_tools(run: Run, items: ToolLike, place: str) -> dict[str, Tool]:
    tools: list[Tool] = []
    for index, item in enumerate(flatten(items)):
        tools += [item] if isinstance(item, Tool) else await _connect(run, item, f"{place}/{index}")
    run.answer_checks += {item.answer_check for item in tools if item.answer_check}.difference(run.answer_checks)
    return by_name(tools)


async def _connect(run: Run, source: ToolSource, key: str) -> list[Tool]:
    if run.journal.offline:
        return [Tool(function=_never, **fields) for fields in run.pin("tools", key, lambda: {"tools": []})["tools"]]
    async with run.connecting:
        if id(source) not in run.connected:
            run.connected[id(source)] = source, list(await run.hold(source.connect()))
    tools = run.connected[id(source)][1]
    listed = run.pin("tools", key, lambda: {"tools": [{name: getattr(t, name) for name in _RECORDED} for t in tools]})
    places = {entry["name"]: place for place, entry in enumerate(listed["tools"])}
    return sorted(tools, key=lambda tool: places.get(tool.name, len(places)))  # a server may list them in any order


def as_offered(tools: dict[str, Tool], *, first_edition: bool) -> dict[str, Tool]:
    """Without a tool that stands for one which the program has left out, replaced or given a guard of its own."""
    offered = (t._first_edition(t) if first_edition and t._first_edition else t for t in tools.values())
    return {tool.name: tool for tool in offered if tool and not _gets_round(tool, tools)}


def _gets_round(tool: Tool, tools: dict[str, Tool]) -> bool:
    if not (original := tool._stands_for):
        return False
    given = tools.get(original.name)
    is_original = given and (given.function, given.validator) == (original.function, original.validator)
    return not (is_original and given and given.parameters == original.parameters and given.approval == tool.approval)


def _never(**_: Any) -> NoReturn:
    raise AssertionError("An offline replay calls no tool.")


_tool_of = lru_cache(maxsize=1024)(tool)


def flatten(items: ToolLike) -> Iterator[Tool | ToolSource]:
    """Whatever a `tools` field holds, as tools and sources. Text names a tool of the toolbox."""
    if isinstance(items, Tool | ToolSource):
        yield items
    elif isinstance(items, str):
        yield from flatten(named_tools(items))
    elif hasattr(items, "as_tool"):
        yield items.as_tool()
    elif isinstance(items, dict):
        yield from (tool(function, name=name) for name, function in items.items())
    elif isinstance(items, Iterable):
        for item in items:
            yield from flatten(item)
    elif callable(items):
        yield _tool_of(items) if inspect.isfunction(items) else tool(items)
    else:
        raise ConfigError(f"{items!r} is no tool. Pass a function, a Tool, an agent or a toolbox name.")


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for item in tools:
        if (other := named.setdefault(item.name, item)) is item:
            continue
        if item._stands_for or other._stands_for:  # programs had their own edit_file before `files` had one
            named[item.name] = other if item._stands_for else item
        elif isinstance(item, ToolFinder) and isinstance(other, ToolFinder):
            raise ConfigError("An agent's searchable sets share one search, so give them the same results.")
        else:
            raise ConfigError(f"Two tools are named {item.name!r}. Rename one: tool(function, name=...).")
    return named


def check_tools(items: ToolLike) -> None:
    """Refuse a wrong `tools` field when the agent is made, not in mid-run."""
    if isinstance(items, Iterator):
        raise ConfigError("Give tools as a list: an iterator would be empty on the second run.")
    by_name(item for item in flatten(items) if isinstance(item, Tool))
