"""CodeAct (Wang et al. 2024, arXiv 2402.01030): the model acts by writing Python, in which its tools are functions."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, offer_evidence
from patternry.core.base.errors import ConfigError, ReplyError, require_count
from patternry.core.parsing.leaks import refuse_plan
from patternry.core.parsing.schemas import schema_of
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Task, assistant, user
from patternry.core.types.result import Output
from patternry.core.types.signals import LimitReached
from patternry.core.types.tool import ToolLike
from patternry.patterns.common.actions import is_miss
from patternry.patterns.common.worked_example import FAILED, worked_example
from patternry.patterns.reasoning.code_replies import Said, read_reply
from patternry.patterns.reasoning.code_runner import CodeBlock, CodeRunner
from patternry.tools.sandbox.confinement import Confinement

PROMPTS = {
    "system": """\
You work by writing Python. Reply with one ```python block and stop. It is run, and you are shown what it prints.
Variables last from block to block. There are no files, network or packages. You may import json, re, math and \
datetime.
When you know the answer, reply with it in plain words and no code.""",
    "functions": """\
These functions exist already. Do not import or define them. Call them, and print what you need:
{functions}

A call that fails raises RuntimeError.""",
    "parallel": 'To make slow calls at once: parallel([(function, {"argument": value}), ...]) returns their results.',
    "example": "Make one call in each block.\n\n"
    + worked_example(
        '{thought}\n```python\nprint({tool}({argument}="{value}"))\n```\nThe code printed:\n{result}', "{answer}"
    ),
    "lookup_failed": FAILED,
    "answer_format": "Give your final answer as JSON that matches this schema:\n{schema}",
    "output": "The code printed:\n{output}",
    "no_output": "The code ran and printed nothing. Print what you need to see.",
    "error": "The code failed:\n{output}",
    "one_block": "Only your first block was run.",
    "repeated": "You have run this exact code before, with the same outcome. Do something else, or answer now.",
    "closing": "No more code can be run. Give your best final answer now, from what you have found.",
}


@dataclass(frozen=True)
class CodeAct(Agent[Output]):
    """Write Python that calls the tools, so that loops and sums need no model call."""

    tools: ToolLike = ()
    max_steps: int = 8
    _: KW_ONLY
    max_calls: int = 1000
    """How many calls one block may make."""
    seconds: float = 30
    """How long one block may compute or sleep. Waiting for tools and people does not count."""
    memory_mb: int = 256
    max_output: int = 10_000
    """How much of what a block prints the model sees."""

    pattern = "code-act"
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        for name in ("max_steps", "max_calls", "memory_mb", "max_output"):
            require_count(name, getattr(self, name))
        if type(self.seconds) not in (int, float) or not 0 < self.seconds <= 86_400:
            raise ConfigError(f"seconds must be a number above 0 and at most 86400, not {self.seconds!r}.")

    async def solve(self, task: Task, ctx: Context) -> str:
        caps = Confinement(seconds=self.seconds, memory_mb=self.memory_mb, max_output=self.max_output)
        runner = CodeRunner(ctx, await ctx.tools(self.tools), caps, self.max_calls)
        answer_format = ctx.prompt("answer_format", schema=schema_of(self.output)) if self.output is not None else ""
        example = ctx.prompt("example") if runner.tools and ctx.is_small() else ""
        system = _joined(ctx.prompt("system"), example, _new_functions(ctx, runner), answer_format)
        conversation = ctx.conversation(task, system=system)
        blocks: list[dict[str, Any]] = []
        ctx.transcript = conversation.log
        ctx.note(blocks=blocks)

        async with ctx.closing(partial(_answer_now, ctx, conversation, runner)):
            for _ in range(self.max_steps):
                said = await _ask(ctx, conversation, runner)
                if not said.code:
                    return said.text
                await _run(ctx, conversation, runner, said, blocks)
            ctx.stop("limit", f"The limit max_steps={self.max_steps} was reached.")


async def _ask(ctx: Context, conversation: Conversation, runner: CodeRunner, schema: Any = None) -> Said:
    def read(text: str) -> Said:
        said = read_reply(text, runner.functions)
        if not said.code:
            refuse_plan(said.text, {name: tool.parameters for name, tool in runner.tools.items()})
        return said

    reply = await ctx.ask(conversation, schema=schema, read=read, quiet=True)
    said: Said = reply.value
    conversation.add(reply.message if said.text == reply.text.strip() else assistant(said.text))
    return said


async def _run(
    ctx: Context, conversation: Conversation, runner: CodeRunner, said: Said, blocks: list[dict[str, Any]]
) -> None:
    block, entry = CodeBlock(runner, said.code), {"code": said.code, "output": "", "status": "unfinished", "calls": 0}
    blocks.append(entry)
    ctx.note(blocks=blocks)
    try:
        ending = await block.run()
    except LimitReached:
        entry["output"] = block.so_far()
        conversation.add(user(ctx.prompt("output", output=entry["output"])))
        raise
    finally:
        entry["calls"] = block.calls
    entry |= {"output": ending.output, "status": "done" if ending.ok else "stopped" if ending.stopped else "failed"}
    ctx.note(blocks=blocks)
    if ending.ok and ending.output:
        offer_evidence(ctx, ending.output)
    seen = ctx.prompt("error" if not ending.ok else "output" if ending.output else "no_output", output=ending.output)
    remarks = [ctx.prompt("one_block")] * said.has_more_code + [ctx.prompt("repeated")] * (blocks[-2:-1] == [entry])
    error = "" if ending.ok else ending.output.partition("RuntimeError: ")[2]
    if any(is_miss(name, error) for name in runner.tools) and ctx.is_small():
        remarks.append(ctx.prompt("lookup_failed"))
    conversation.add(user(_joined(seen, *remarks, _new_functions(ctx, runner))))


async def _answer_now(ctx: Context, conversation: Conversation, runner: CodeRunner) -> str:
    conversation.add(user(ctx.prompt("closing")))
    conversation.log.pop()  # in a history it would forbid code in every later turn
    said = await _ask(ctx, conversation, runner, ctx.agent.output)
    if said.code:
        conversation.log.pop()
        raise ReplyError("The model wrote more code instead.")
    return said.text


def _new_functions(ctx: Context, runner: CodeRunner) -> str:
    functions = runner.declare()
    parallel = "" if ctx.is_small() else ctx.prompt("parallel")  # a small model would use it for every call
    return functions and _joined(ctx.prompt("functions", functions=functions), parallel)


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
