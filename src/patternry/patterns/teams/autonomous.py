"""The goal-driven loop of AutoGPT and SuperAGI: think, criticise, use one tool, until the goals are met."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from functools import partial

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.leaks import refuse_leak
from patternry.core.parsing.replies import Unreadable
from patternry.core.runtime.toolsets import check_tools, flatten
from patternry.core.types.messages import Message, Task, user
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolLike, describe_tools, tool
from patternry.patterns.common.actions import Actions, Turn, is_miss
from patternry.patterns.common.worked_example import FAILED, worked_example
from patternry.patterns.teams.commands import Command, command_schema, read_command
from patternry.patterns.teams.transcript import MEMORY, SMALLEST_MEMORY

PROMPTS = {
    "system": """You work toward goals on your own, one tool at a time. Nobody will answer questions.

Tools, with the JSON Schema of their args:
{tools}

{evaluation}

Reply only with JSON in this form:
{"thoughts": {"text": "what is known", "reasoning": "which goals are met", "plan": "the next tool, or finish", \
"criticism": "what could be wrong", "speak": "a short update for the user"}, \
"tool": {"name": "its name", "description": "what for", "args": {}}}""",
    "system_briefly": "You work toward goals on your own, one tool at a time, replying in JSON. Args are plain values "
    "from a goal or from a result. As soon as the results meet all goals, use finish.\n\n"
    + worked_example(
        '{"thoughts": {"text": "{thought}"}, "tool": {"name": "{tool}", "args": {"{argument}": "{value}"}}}\n'
        "{tool} returned: {result}",
        '{"thoughts": {"text": "{thought}"}, "tool": {"name": "finish", "args": {"response": "{answer}"}}}',
    )
    + "\n\nYour tools:\n{tools}",
    "observation_briefly": "{tool} returned: {result}",
    "failed": FAILED,
    "evaluation": "Before each step, check the last result against the goals and criticise your own work. Every step "
    "has a cost, so never repeat one. As soon as all goals are met, use finish.",
    "think": "Work out a hard puzzle, given all of its facts. Rarely needed.",
    "constraints": "Constraints:\n{constraints}",
    "goals": "The time is {time}.\n\nGoals:\n{goals}",
    "observation": "The time is {time}. {tool} returned:\n{result}\n\n"
    "If a goal is still open, work on it. Otherwise your plan is to use the finish tool now, with the answer.",
    "repeated": "{result}\n\nYou have made this exact call before, and that was its result.",
    "closing": "No more tools can be used. In plain text, give your best final response from what you have done.",
}


@tool
def finish(response: str) -> str:
    """End the work. The response is your final answer to the user."""
    return response


@dataclass(frozen=True)
class Autonomous(Agent[Output]):
    """Pursue goals with tools, planning and criticising each step, until they are met."""

    tools: ToolLike = ()
    goals: Sequence[str] = ()
    """Standing goals, numbered after the task."""
    constraints: Sequence[str] = ()
    max_steps: int = 25
    _: KW_ONLY
    max_repeats: int = 3
    """How many steps in a row may do nothing but repeat earlier calls."""
    memory: int = MEMORY
    """The working memory in tokens, if the model's window is not smaller."""

    default_prompts = PROMPTS
    _memory_is_in_tokens = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        if any(isinstance(item, Tool) and item.name == finish.name for item in flatten(self.tools)):
            raise ConfigError("Autonomous has a finish tool of its own. Rename yours: tool(function, name=...).")
        for name, items in (("goals", self.goals), ("constraints", self.constraints)):
            if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
                raise ConfigError(f'{name} is a list of texts, such as ["Keep it short"], not {items!r}.')
        require_count("max_steps", self.max_steps)
        require_count("max_repeats", self.max_repeats)
        require_count("memory", self.memory, at_least=SMALLEST_MEMORY)

    async def solve(self, task: Task, ctx: Context) -> str:
        from patternry.tools import think

        tools = await ctx.tools(self.tools)
        tools = {**tools, finish.name: finish}
        tools.setdefault("think", tool(think["think"], description=ctx.prompt("think")))
        goals = [goal for goal in (task.text, *self.goals) if goal.strip()]
        mind, actions = _Mind(ctx, self, goals, tools, await ctx.step(current_time)), Actions(ctx, tools)

        async with ctx.closing(mind.answer_now):
            for _ in range(self.max_steps):
                command = await mind.next_command()
                if command.call.name == finish.name:
                    return _response(command)
                await actions.perform(Turn(calls=[command.call], thought=command.thoughts["text"]), mind.observe)
                if actions.repeats >= self.max_repeats:
                    ctx.stop("limit", f"The model repeated itself max_repeats={self.max_repeats} times.")
                mind.time = await ctx.step(current_time)
            ctx.stop("limit", f"The limit max_steps={self.max_steps} was reached.")


class _Mind:
    """The working memory. The goals always stay in it, and old steps give way to a summary."""

    def __init__(self, ctx: Context, agent: Autonomous, goals: list[str], tools: Mapping[str, Tool], time: str) -> None:
        self.time = time
        self._ctx, self._tools = ctx, tools
        self._is_small = ctx.is_small()
        self._results: list[Message] = []
        self._thoughts: list[dict[str, str]] = []
        listed = [f"{name}: {item.description} {as_text(item.parameters)}" for name, item in ctx.shown(tools).items()]
        system = ctx.prompt("system", tools=_numbered(listed), evaluation=ctx.prompt("evaluation"))
        has_own_prompts = agent.prompts.keys() & {"system", "evaluation", "observation"}
        self._is_brief = self._is_small and not has_own_prompts and not retraces_first_edition(ctx)
        if self._is_brief:
            system = ctx.prompt("system_briefly", tools=describe_tools(ctx.shown(tools)))
        request = ctx.prompt("goals", time=time, goals=_numbered(goals))
        if agent.constraints:
            request += f"\n\n{ctx.prompt('constraints', constraints=_numbered(agent.constraints))}"
        self._conversation = ctx.conversation(request, system=system)
        self._conversation.ceiling = agent.memory
        ctx.note(goals=goals, thoughts=self._thoughts)

    def observe(self, results: Sequence[Message]) -> None:
        self._results += results

    def _take_in_results(self) -> None:
        # The time goes in with each result: a change to the start of the prompt would undo the provider's cache.
        for result in self._results:
            step = "observation_briefly" if self._is_brief else "observation"
            text = self._ctx.prompt(step, time=self.time, tool=result.name, result=result.text)
            if self._is_brief and is_miss(result.name, result.text):
                text += f"\n{self._ctx.prompt('failed')}"
            self._conversation.add(user(text))
        self._results.clear()

    async def next_command(self) -> Command:
        self._take_in_results()
        shown = self._ctx.shown(self._tools)
        schema = command_schema(shown.values(), is_brief=self._is_brief) if self._is_small else None
        read = partial(_read, tools={**self._tools, **shown})
        reply = await self._ctx.ask(self._conversation, schema=schema, read=read, quiet=True)
        command: Command = reply.value
        self._conversation.add(reply.message)
        self._thoughts.append(command.thoughts)
        if command.thoughts["speak"]:
            self._ctx.emit("speak", command.thoughts["speak"])
        return command

    async def answer_now(self) -> str:
        self._take_in_results()
        self._conversation.add(user(self._ctx.prompt("closing")))
        schema = command_schema([finish], is_brief=self._is_brief) if self._is_small else None
        read = partial(_read_closing, tools=self._tools)
        return str((await self._ctx.ask(self._conversation, schema=schema, read=read, quiet=True)).value)


def _read_closing(text: str, tools: Mapping[str, Tool]) -> str:
    try:
        command = read_command(text, tools)
    except Unreadable:
        return text
    is_answer = command.call.name == finish.name  # one more command is none
    return refuse_leak(_response(command)) if is_answer else ""


def _read(text: str, tools: Mapping[str, Tool]) -> Command:
    command = read_command(text, tools)
    if command.call.name == finish.name and not refuse_leak(_response(command)):
        raise Unreadable('finish needs your final answer, in args as "response"')
    return command


def _response(command: Command) -> str:
    response = command.call.arguments.get("response")
    return "" if response is None else as_text(response).strip()


def _numbered(items: Sequence[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def current_time() -> str:
    return f"{datetime.now().astimezone():%A %Y-%m-%d %H:%M %Z}"
