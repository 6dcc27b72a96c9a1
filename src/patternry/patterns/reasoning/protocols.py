"""The ways in which ReAct talks to a model about tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from patternry.core.context import Context
from patternry.core.messages import Message, Task, user
from patternry.core.shapes import schema_of
from patternry.core.tool import Tool
from patternry.patterns.reasoning.actions import Turn

PROMPTS = {
    "answer_format": "Give your final answer as JSON that matches this schema:\n{schema}",
    "repeated": "{result}\n\nYou have made this exact call before, and that was its result. Answer now.",
    "closing": "No more tools can be used. Give your best final answer now, from what you have found.",
}


class NativeProtocol:
    """The provider's own tool calling."""

    def __init__(self, ctx: Context, task: Task, tools: Mapping[str, Tool]) -> None:
        self.ctx, self.tools = ctx, tools
        output = ctx.agent.output
        system = "" if output is None else ctx.prompt("answer_format", schema=schema_of(output))
        self.conversation = ctx.conversation(task, system=system)
        ctx.transcript = self.conversation.log

    async def next_turn(self) -> Turn:
        reply = await self.ctx.ask(self.conversation, tools=self.tools)
        self.conversation.add(reply.message)
        return Turn(calls=reply.calls, thought=reply.text) if reply.calls else Turn(answer=reply.text)

    def observe(self, results: Sequence[Message]) -> None:
        self.conversation.add(*results)

    async def answer_now(self) -> str:
        self.conversation.add(user(self.ctx.prompt("closing")))
        return (await self.ctx.ask(self.conversation, schema=self.ctx.agent.output)).text


PROTOCOLS = {"native": NativeProtocol}
