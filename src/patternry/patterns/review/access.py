"""What the agents of a review may touch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ToolError
from patternry.core.base.threads import invoke, invoke_inline
from patternry.core.runtime.toolsets import MappedSource, flatten
from patternry.core.types.tool import Tool, ToolContext, ToolLike, ToolSource
from patternry.patterns.common.workers import rebuilt
from patternry.patterns.reasoning.react import ReAct
from patternry.patterns.review.changes import is_context_file
from patternry.tools.file_tools import Files
from patternry.tools.workspace import Skip, Workspace

Screen = Callable[[Tool], Tool | None]
"""Gives the tool to offer in place of this one, if any."""


class _Blind(Workspace):
    """The workspace without the findings, the journal and git's history, which all tell of earlier iterations."""

    def locate(self, path: str) -> Path:
        place = super().locate(path)
        if is_private(place):
            raise ToolError(f"{path} is not part of the work under review.")
        return place

    def walk(self, path: str = ".", skip: Skip | None = None) -> Iterator[tuple[str, os.stat_result]]:
        return (entry for entry in super().walk(path, skip) if not is_private(Path(entry[0])))


def is_private(place: Path) -> bool:
    return is_context_file(place.name) or any(part.casefold() in (".git", ".patternry") for part in place.parts)


@dataclass(frozen=True, kw_only=True, repr=False)
class _CriticFiles(Files):
    _shows_markup = True  # it is the work

    def _open(self, context: ToolContext) -> Workspace:
        return _Blind(context.workspace)


CRITIC_FILES = _CriticFiles(read_only=True)


def screened_tools(tools: ToolLike, screen: Screen) -> list[Tool | ToolSource]:
    """An agent that serves as a tool stays: it is its own tools that are screened."""
    offered = (
        MappedSource(item, screen) if isinstance(item, ToolSource) else item if item.agent else screen(item)
        for item in flatten(tools)
    )
    return [item for item in offered if item is not None]


def screened(agent: Agent, screen: Screen) -> Agent:
    """`agent` with `screen` applied to its tools and to those of every agent within it."""

    def change(inner: Any) -> Any:
        has_tools = any(field.name == "tools" for field in fields(inner))
        return replace(inner, tools=screened_tools(inner.tools, screen)) if has_tools else inner

    return rebuilt(agent, change)


def intercepted(tool: Tool, around: Callable[..., Any]) -> Tool:
    """`around` gets the arguments and a function that makes the call."""

    @wraps(tool.function)
    async def function(**arguments: Any) -> Any:
        return await around(arguments, lambda: (invoke_inline if tool.inline else invoke)(tool.function, **arguments))

    return replace(tool, function=function)


def as_react(agent: Agent) -> ReAct:
    """An agent with the same model and instructions that can use the tools it is lent."""
    if isinstance(agent, ReAct):
        return agent
    return ReAct(name=agent.label, instructions=agent.instructions, model=agent.model, limits=agent.limits)
