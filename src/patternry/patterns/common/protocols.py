"""The three ways in which ReAct talks to a model about tools."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ReplyError
from patternry.core.base.json_data import as_text
from patternry.core.parsing.schemas import schema_of
from patternry.core.types.messages import Message, Task, assistant, user
from patternry.core.types.tool import Tool, describe_tools
from patternry.patterns.common.actions import Turn, is_miss
from patternry.patterns.common.worked_example import FAILED, worked_example
from patternry.patterns.common.written_calls import read_json_turn, read_text_turn, turn_schema

PROMPTS = {
    "json_protocol": 'Work one step at a time. Reply {"thought": TEXT, "tool": NAME, "arguments": {...}} to use a '
    "tool, and its result comes back. Arguments are plain values from the task or from a result. When a result holds "
    'the answer, or no tool fits, reply {"thought": TEXT, "answer": TEXT}.\n\n'
    + worked_example(
        '{"thought": "{thought}", "tool": "{tool}", "arguments": {"{argument}": "{value}"}}\n{tool} returned: {result}',
        '{"thought": "{thought}", "answer": "{answer}"}',
    )
    + "\n\nYour tools:\n{tools}",
    "text_protocol": """\
You have these tools:
{tools}

Begin every reply with "Thought:". To use a tool, write these three lines and then stop:
Thought: what you need next
Action: the tool's name
Action Input: its arguments as JSON

An Observation comes back. When you know the answer, write:
Thought: why you are sure
Final Answer: the answer""",
    "json_result": "{tool} returned: {result}",
    "json_failed": FAILED,
    "text_result": "Observation: {result}",
    "answer_format": "Give your final answer as JSON that matches this schema:\n{schema}",
    "repeated": "{result}\n\nYou have made this exact call before, and that was its result. Answer now.",
    "closing": "No more tools can be used. Give your best final answer now, from what you have found.",
}


class NativeProtocol:
    """The provider's own tool calling."""

    def __init__(self, ctx: Context, task: Task, tools: Mapping[str, Tool]) -> None:
        self.ctx, self.tools = ctx, tools
        self.conversation = ctx.conversation(task, system="\n\n".join(self.explanations()))
        ctx.transcript = self.conversation.log

    def explanations(self) -> list[str]:
        output = self.ctx.agent.output
        return [] if output is None else [self.ctx.prompt("answer_format", schema=schema_of(output))]

    async def next_turn(self) -> Turn:
        reply = await self.ctx.ask(self.conversation, tools=self.tools, final=self.ctx.agent.pattern == "react")
        self.conversation.add(reply.message)
        return Turn(calls=reply.calls, thought=reply.text) if reply.calls else Turn(answer=reply.text)

    def observe(self, results: Sequence[Message]) -> None:
        self.conversation.add(*results)

    def _cue_answer(self) -> None:
        self.conversation.add(user(self.ctx.prompt("closing")))
        if not retraces_first_edition(self.ctx):
            self.conversation.log.pop()  # in a history it would forbid tools in every later turn

    async def answer_now(self) -> str:
        self._cue_answer()
        reply = await self.ctx.ask(self.conversation, schema=self.ctx.agent.output)
        self.conversation.add(reply.message)
        return reply.text


class TextProtocol(NativeProtocol):
    """The paper's own form. It needs nothing from a server but text."""

    form: ClassVar[str] = "text"

    def explanations(self) -> list[str]:
        listed = describe_tools(self.ctx.shown(self.tools))
        return [self.ctx.prompt(f"{self.form}_protocol", tools=listed), *super().explanations()]

    def schema(self, tools: Mapping[str, Tool]) -> dict[str, Any] | None:
        return None

    def read(self, text: str) -> Turn:
        return read_text_turn(text, {**self.tools, **self.ctx.shown(self.tools)})

    def write(self, turn: Turn) -> str:
        call = turn.calls[0]
        thought = f"Thought: {turn.thought}\n" if turn.thought else ""
        return f"{thought}Action: {call.name}\nAction Input: {as_text(call.arguments)}"

    async def next_turn(self) -> Turn:
        return await self._ask(self.ctx.shown(self.tools))

    async def _ask(self, offered: Mapping[str, Tool]) -> Turn:
        reply = await self.ctx.ask(self.conversation, schema=self.schema(offered), read=self.read, quiet=True)
        turn: Turn = reply.value
        if turn.calls and reply.finish == "length":
            turn = Turn(calls=[replace(turn.calls[0], problem="Your reply was cut off, so nothing ran. Be briefer.")])
        # Written out again from what was read, which keeps invented results out of the history.
        self.conversation.add(assistant(self.write(turn) if turn.calls else turn.answer))
        return turn

    def observe(self, results: Sequence[Message]) -> None:
        self.conversation.add(*(user(self.shown(result)) for result in results))

    def shown(self, result: Message) -> str:
        return self.ctx.prompt(f"{self.form}_result", tool=result.name, result=result.text)

    async def answer_now(self) -> str:
        self._cue_answer()
        turn = await self._ask({})
        if turn.calls:
            raise ReplyError("The model asked for another tool instead.")
        return turn.answer


class JsonProtocol(TextProtocol):
    """Decoding is constrained to a valid call or an answer, which even very small models manage."""

    form = "json"

    def schema(self, tools: Mapping[str, Tool]) -> dict[str, Any]:
        return turn_schema(tools, self.ctx.agent.output, thinks=not retraces_first_edition(self.ctx))

    def read(self, text: str) -> Turn:
        return read_json_turn(text, {**self.tools, **self.ctx.shown(self.tools)})

    def write(self, turn: Turn) -> str:
        # Spaced as models write it, so that a local server can reuse what it has just generated.
        thought = {"thought": turn.thought} if turn.thought and not retraces_first_edition(self.ctx, skip=-1) else {}
        call = {"tool": turn.calls[0].name, "arguments": turn.calls[0].arguments}
        return json.dumps(thought | call, ensure_ascii=False)

    def shown(self, result: Message) -> str:
        is_hinted = is_miss(result.name, result.text) and not retraces_first_edition(self.ctx, skip=-1)
        return super().shown(result) + (f"\n{self.ctx.prompt('json_failed')}" if is_hinted else "")


PROTOCOLS = {"native": NativeProtocol, "json": JsonProtocol, "text": TextProtocol}
