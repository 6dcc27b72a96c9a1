"""ReAct (Yao et al. 2022, arXiv 2210.03629): think, act, observe, until there is an answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import ToolLike
from patternry.patterns.common.actions import Actions
from patternry.patterns.common.protocols import PROMPTS, PROTOCOLS


@dataclass(frozen=True)
class ReAct(Agent[Output]):
    """Call tools in a loop, each step chosen from what the last one showed."""

    tools: ToolLike = ()
    max_steps: int = 8
    protocol: Literal["auto", "native", "json", "text"] = "auto"
    max_repeats: int = 3
    """How many steps in a row may do nothing but repeat earlier calls."""

    pattern = "react"
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        require_count("max_steps", self.max_steps)
        require_count("max_repeats", self.max_repeats)
        if self.protocol not in ("auto", *PROTOCOLS):
            raise ConfigError(unknown_name("protocol", self.protocol, ("auto", *PROTOCOLS)))

    async def solve(self, task: Task, ctx: Context) -> str:
        tools = await ctx.tools(self.tools)
        best = "json" if tools and not ctx.native_tools() else "native"
        protocol = PROTOCOLS[best if self.protocol == "auto" else self.protocol]
        dialogue, actions = protocol(ctx, task, tools), Actions(ctx, tools)

        async with ctx.closing(dialogue.answer_now):
            for _ in range(self.max_steps):
                turn = await dialogue.next_turn()
                if not turn.calls:
                    return turn.answer
                await actions.perform(turn, dialogue.observe)
                if actions.repeats >= self.max_repeats:
                    ctx.stop("limit", f"The model repeated itself max_repeats={self.max_repeats} times.")
            ctx.stop("limit", f"The limit max_steps={self.max_steps} was reached.")
