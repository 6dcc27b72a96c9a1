"""A person, where an agent is expected."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, earlier_turns
from patternry.core.base.text import shorten
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.teams.transcript import since_last_turn

_REMINDER = 2000
"""Characters of a session's earlier turns. Each question is stored, so it must not grow with them."""


@dataclass(frozen=True)
class Human(Agent[Output]):
    """A person, who answers questions and gives opinions."""

    async def solve(self, task: Task, ctx: Context) -> str:
        heard = [turn for turn in since_last_turn(task.history, self.label) if turn.role in ("user", "assistant")]
        known = earlier_turns(ctx)
        old = len(list(takewhile(lambda turn: turn.digest in known, heard)))
        lines = [f"{turn.name}: {turn.text}" if turn.name else turn.text for turn in heard]
        reminder = shorten("\n\n".join(filter(None, lines[:old])), _REMINDER)
        return await ctx.ask_human("\n\n".join(filter(None, (self.instructions, reminder, *lines[old:], task.text))))
