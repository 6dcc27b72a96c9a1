"""One model call: the baseline that every other pattern has to beat."""

from __future__ import annotations

from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.messages import Task
from patternry.core.types.result import Output


@dataclass(frozen=True)
class Direct(Agent[Output]):
    """Answer in a single call, with no tools."""

    async def solve(self, task: Task, ctx: Context) -> str:
        return (await ctx.ask(task, output=self.output, final=True)).text
