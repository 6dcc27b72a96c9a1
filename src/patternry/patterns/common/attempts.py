"""Running a worker on a task, for the patterns that then judge its work or build on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.types.messages import Task
from patternry.core.types.result import Escalation, Result
from patternry.core.types.tool import Tool
from patternry.patterns.common.defaults import helper_of
from patternry.patterns.common.endings import Gap
from patternry.patterns.common.function import Worker, as_agent

_LONGEST_OBSERVATION = 1000


def worker_or_default(
    ctx: Context, worker: Worker | None, name: str, tools: Mapping[str, Tool], output: Any = None
) -> Agent:
    """By default a loop over the tools or, with none, one call. It has the pattern's instructions."""
    if worker is not None:
        return as_agent(worker)
    return helper_of(ctx, has_tools=bool(tools), name=name, output=output)


async def attempt(ctx: Context, worker: Agent, task: Task, role: str, tools: Mapping[str, Tool]) -> Result:
    """A worker that fails or reaches a limit of its own gives a result like any other. A person's turn is passed up."""
    result = await ctx.run(worker, task, role=role, tools=list(tools.values()), quiet=True, candidate=True, check=False)
    if result.status == "needs_human":
        raise Escalation(result)
    return result


def gaps_in(result: Result, part: str) -> list[Gap]:
    return [] if result.status == "done" else [Gap(part, result.status, result.reason)]


def trajectory(result: Result, task: Task) -> str:
    """What the worker did about `task`: its calls, what they returned, and its answer."""
    lines = []
    for turn in result.messages[len(task.messages) :]:
        if turn.text:
            lines.append(turn.text if turn.role == "assistant" else f"> {shorten(turn.text, _LONGEST_OBSERVATION)}")
        lines += [f"{call.name}({as_text(call.arguments)})" for call in turn.calls]
    return "\n".join(lines) or "(no answer)"
