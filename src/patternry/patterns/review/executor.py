"""The executor's turn after a review: read the findings, acknowledge them, and only then change anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NoReturn

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable, read_object
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Message, Task, assistant, user
from patternry.core.types.tool import Tool
from patternry.patterns.common.actions import Actions
from patternry.patterns.common.attempts import gaps_in
from patternry.patterns.common.function import Function
from patternry.patterns.common.protocols import JsonProtocol
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.reasoning.react import ReAct
from patternry.patterns.review.access import as_react
from patternry.patterns.review.findings import Response, read_response
from patternry.patterns.review.ledger import Ledger
from patternry.tools.file_tools import files

_ATTEMPTS = 3
_READ_FILE = files["read_file"]


async def _ask_for_lines(ctx: Context, prompt: Task | Conversation, ids: Sequence[str]) -> str:
    """A small model keeps to the form only if decoding holds it."""
    form = object_schema(**{name: {"type": "string", "minLength": 3, "maxLength": 200} for name in ids})
    text = (await ctx.ask(prompt, schema=form if ctx.is_small() else None)).text
    try:
        filled = read_object(text)
    except Unreadable:
        return text
    lines = [f"ADDRESSED: {name} | {' '.join(str(filled[name]).split())}" for name in ids if filled.get(name)]
    return "\n".join(lines) or text


@dataclass(frozen=True)
class _Acknowledge(Agent):
    """Asks for the missing lines."""

    ids: Sequence[str]

    pattern = "acknowledge"

    async def solve(self, task: Task, ctx: Context) -> str:
        return await _ask_for_lines(ctx, task, self.ids)


@dataclass(frozen=True, kw_only=True)
class _Reader(ReAct):
    """A small model would read the file over and over, so it is asked for its lines as soon as it has seen them."""

    ids: Sequence[str]
    has_read: Callable[[str], bool]
    ask_for_lines: str
    ask_for_answer: str
    """Empty where the work is done with tools. Asked afresh, a small model would answer with another call."""

    pattern = "react"

    async def solve(self, task: Task, ctx: Context) -> str:
        if self.protocol != "auto" or ctx.native_tools():
            return await super().solve(task, ctx)
        tools = await ctx.tools(self.tools)
        dialogue, actions, seen = JsonProtocol(ctx, task, tools), Actions(ctx, tools), ""
        for _ in range(self.max_steps):
            turn = await dialogue.next_turn()
            if not turn.calls:
                return turn.answer
            await actions.perform(turn, dialogue.observe)
            if self.has_read(seen := f"{seen}\n{dialogue.conversation.messages[-1].text}"):
                return await self._respond(ctx, dialogue)
            if actions.repeats:
                break
        ctx.stop("limit", "The findings were not read.")

    async def _respond(self, ctx: Context, dialogue: JsonProtocol) -> str:
        dialogue.conversation.add(user(self.ask_for_lines))
        lines = await _ask_for_lines(ctx, dialogue.conversation, self.ids)
        if not self.ask_for_answer:
            return lines
        dialogue.conversation.add(assistant(lines), user(self.ask_for_answer))
        reply = await ctx.ask(dialogue.conversation, schema=dialogue.schema({}), read=dialogue.read)
        return f"{lines}\n{reply.value.answer}"


@dataclass(frozen=True, kw_only=True)
class Executor:
    ctx: Context
    agent: Agent
    task: Task
    lent: Sequence[Tool]
    ledger: Ledger
    path: str

    async def attempt(self) -> Response:
        return await self._work(Response(), self.task, self.lent)

    async def revise(self, previous: str | None) -> Response:
        """`previous` is its last answer, where that is the work and no file holds it."""
        ctx, response = self.ctx, Response()
        in_one_go = isinstance(self.agent, Function) or not self._can_change()
        text = self.task.text if previous is None else f"{self.task.text}\n\n{ctx.prompt('previous', answer=previous)}"
        brief = {"task": text, "then": ctx.prompt("then_answer" if in_one_go else "then_stop")}
        if isinstance(self.agent, Function):  # it has no other way to learn where the workspace is
            path = await ctx.step(lambda: str(ctx.workspace / self.path), name="locate")
            return await self._revise_by_function(self._prompt("acknowledge", response, **brief, path=path))

        request = self.task.with_text(self._prompt("acknowledge", response, **brief))
        history = await self._acknowledge(request, response, in_one_go)
        if in_one_go and response.answer.strip():
            return response
        task = Task(ctx.prompt("revise", path=self.path, task=self.task.text), history=history)
        return await self._work(response, task, self._with_reader(self.lent))

    async def _acknowledge(self, task: Task, response: Response, in_one_go: bool) -> list[Message]:
        """The executor's model, with only tools that read, until it has seen and answered every open finding."""
        loop = as_react(self.agent)
        own = [tool for tool in flatten(loop.tools) if isinstance(tool, Tool) and tool.read_only]
        reading = {tool.name: tool for tool in (*self.lent, *own, _READ_FILE) if tool.read_only}
        settings = {field.name: getattr(loop, field.name) for field in fields(ReAct)}
        settings.update(tools=list(reading.values()), output=None)
        agent: Agent
        reader = agent = _Reader(
            **settings,
            ids=self._unaddressed(response),
            has_read=self._has_read,
            ask_for_lines=self._prompt("unaddressed", response),
            ask_for_answer=self.ctx.prompt("revise_answer") if in_one_go else "",
        )
        seen = ""
        for _ in range(_ATTEMPTS):
            result = await self.ctx.run(agent, task, role="executor", tools=(), quiet=True, check=False)
            for step in result.state.get("steps", ()):
                if self._has_read(seen):
                    self._heard(response, step["thought"])
                if step["tool"] == _READ_FILE.name and self.path in as_text(step["arguments"]):
                    seen += step["observation"]
            if not self._has_read(seen):
                agent, again = reader, self.ctx.prompt("unread", path=self.path)
            elif missing := self._unaddressed(self._heard(response, result.text)):
                agent = _Acknowledge(missing, name=loop.label, model=loop.model, instructions=loop.instructions)
                again = self._prompt("unaddressed", response)
            else:
                if agent is not reader or result.status != "done":
                    response.answer = ""
                return result.messages
            task = Task(again, history=result.messages)
        self._give_up(
            f"acknowledge {', '.join(self._unaddressed(response))}" if self._has_read(seen) else f"read {self.path}"
        )

    async def _revise_by_function(self, text: str) -> Response:
        """A function has no tools to watch or to withhold, so only its lines can be checked."""
        response = await self._work(Response(), self.task.with_text(text), ())
        if missing := self._unaddressed(response):
            self._give_up(f"acknowledge {', '.join(missing)}")
        return response

    async def _work(self, response: Response, task: Task, tools: Sequence[Tool]) -> Response:
        result = await self.ctx.run(self.agent, task, role="executor", tools=tools, quiet=True)
        response.gaps = gaps_in(result, "The executor's work")
        return self._heard(response, result.text)

    def _heard(self, response: Response, text: str) -> Response:
        said = read_response(text)
        response.answer = said.answer
        response.addressed = said.addressed | response.addressed
        self.ledger.defer(said.deferrals)
        return response

    def _can_change(self) -> bool:
        if type(self.agent) not in (Direct, ReAct) or self.agent.output is not None:
            return True
        tools = flatten([self.agent.tools, self.lent]) if isinstance(self.agent, ReAct) else ()
        return not all(isinstance(tool, Tool) and tool.read_only for tool in tools)

    def _with_reader(self, tools: Sequence[Tool]) -> list[Tool]:
        return list({tool.name: tool for tool in (_READ_FILE, *tools)}.values())

    def _has_read(self, seen: str) -> bool:
        return all(
            f"\n{finding.id}:" in f"\n{seen}" or f"{finding.id} (came back" in seen for finding in self.ledger.open
        )

    def _unaddressed(self, response: Response) -> list[str]:
        return [finding.id for finding in self.ledger.open if finding.id not in response.addressed]

    def _prompt(self, step: str, response: Response, **values: str) -> str:
        ids = self._unaddressed(response)
        return self.ctx.prompt(step, **{"path": self.path, "ids": ", ".join(ids), "first": ids[0], **values})

    def _give_up(self, what: str) -> NoReturn:
        self.ctx.stop("needs_human", f"The executor did not {what}. Still open:\n{self.ledger.describe_open()}")
