"""The `think` entry. It is an agent, so that its model call is limited and journaled like any other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.messages import Task
from patternry.core.types.tool import Tool
from patternry.tools.kit import ToolKit

_PROMPT = "The overall goal: {goal}\n\nDo only this part of it, briefly: {task}"


@dataclass(frozen=True)
class Thinker(Agent):
    """One model call that sees its caller's task and one sub-task, and nothing of the steps so far."""

    default_prompts = {"think": _PROMPT}

    async def solve(self, task: Task, ctx: Context) -> str:
        goal = ctx.parent_task or task
        return (await ctx.ask(goal.with_text(ctx.prompt("think", goal=goal.text, task=task.text)))).text


@dataclass(frozen=True, kw_only=True, repr=False)
class Think(ToolKit):
    model: Any = None
    """A name or a model. It defaults to the caller's."""
    prompt: str = _PROMPT

    entry = "think"
    main_setting = "model"

    def __post_init__(self) -> None:
        super().__post_init__()
        self["think"]  # the agent checks the model and the prompt

    def _make_tools(self) -> Iterator[Tool]:
        prompts = {} if self.prompt == _PROMPT else {"think": self.prompt}
        description = "Think one sub-task through with a fresh mind. Include the facts that it needs."
        yield Thinker(name="think", description=description, model=self.model, prompts=prompts).as_tool(read_only=True)


think = Think()
