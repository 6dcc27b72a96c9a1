"""The agent that a pattern works with when it is given none."""

from __future__ import annotations

from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.agent_spec import RUNTIME_PROMPTS
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.reasoning.react import ReAct


def helper_of(ctx: Context, brief: str = "", *, has_tools: bool, **settings: Any) -> Agent:
    """A loop over tools, or else one call. It has the pattern's instructions and then its own `brief`."""
    instructions = "\n\n".join(filter(None, (ctx.agent.instructions, brief)))
    prompts = {step: text for step, text in ctx.agent.prompts.items() if step in RUNTIME_PROMPTS}
    return (ReAct if has_tools else Direct)(instructions=instructions, **{"prompts": prompts, **settings})


async def default_worker(ctx: Context, brief: str = "", **settings: Any) -> Agent:
    """It uses the tools that were lent to the pattern."""
    return helper_of(ctx, brief, has_tools=bool(await ctx.tools()), **settings)
