"""A person, where an agent is expected."""

from __future__ import annotations

from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.teams.transcript import since_last_turn


@dataclass(frozen=True)
class Human(Agent[Output]):
    """A person, who answers questions and gives opinions."""

    async def solve(self, task: Task, ctx: Context) -> str:
        news = [
            f"{message.name}: {message.text}" if message.name else message.text
            for message in since_last_turn(task.history, self.label)
            if message.role in ("user", "assistant")
        ]
        return await ctx.ask_human("\n\n".join(filter(None, (self.instructions, *news, task.text))))
