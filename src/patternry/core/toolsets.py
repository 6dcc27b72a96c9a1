"""Turns what an agent lists as tools into the tools of this run."""

from __future__ import annotations

from typing import Any, NoReturn

from patternry.core.run import Run
from patternry.core.tool import Tool, ToolLike, ToolSource, by_name, flatten

_RECORDED = ("name", "description", "parameters", "read_only", "poll")


async def open_tools(run: Run, items: ToolLike, place: str) -> dict[str, Tool]:
    tools: list[Tool] = []
    for index, item in enumerate(flatten(items)):
        tools += [item] if isinstance(item, Tool) else await _connect(run, item, f"{place}/{index}")
    return by_name(tools)


async def _connect(run: Run, source: ToolSource, key: str) -> list[Tool]:
    if run.journal.offline:
        return [Tool(function=_never, **fields) for fields in run.pin("tools", key, lambda: {"tools": []})["tools"]]
    async with run.connecting:
        if id(source) not in run.connected:
            run.connected[id(source)] = source, list(await run.hold(source.connect()))
    tools = run.connected[id(source)][1]
    run.pin("tools", key, lambda: {"tools": [{name: getattr(tool, name) for name in _RECORDED} for tool in tools]})
    return tools


def _never(**_: Any) -> NoReturn:
    raise AssertionError("An offline replay calls no tool.")
