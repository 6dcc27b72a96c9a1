"""Reflection, after Self-Refine (Madaan et al. 2023, arXiv 2303.17651): draft, critique, revise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.attempts import attempt, gaps_in, worker_or_default
from patternry.patterns.common.endings import Gap, end_if_incomplete, end_unaccepted
from patternry.patterns.common.first_verdicts import reading_as_recorded
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.verdicts import CRITIQUE, read_critique

PROMPTS = {
    "critique": """\
Task:
{task}

{earlier}Draft to review:
{draft}

Approve the draft if it does the task fully and correctly. Taste is no reason to refuse it. \
Otherwise say exactly what to change. Reply as JSON: \
{"critique": "brief", "verdict": "approve" or "revise"}""",
    "revise": """\
{earlier}Write a better answer that deals with the critique. Give only the answer to this task:
{task}""",
}


@dataclass
class Draft:
    text: str
    critique: str = ""
    approved: bool = False


@dataclass(frozen=True)
class Reflection(Agent[Output]):
    """Write a draft, then revise it until a critic approves."""

    writer: Worker | None = None
    critic: Worker | None = None
    rounds: int = 3
    """The most critiques. Each one that does not approve is followed by a revision."""

    roles = ("writer", "critic")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("rounds", self.rounds, at_least=0)
        for worker in (self.writer, self.critic):
            if worker is not None:
                as_agent(worker)

    async def solve(self, task: Task, ctx: Context) -> str:
        drafts: list[Draft] = []
        while True:
            text, gaps = await self._write(task, ctx, drafts)
            drafts.append(draft := Draft(text))
            ctx.draft(text)
            ctx.note(drafts=drafts)
            if len(drafts) <= self.rounds:
                draft.critique, draft.approved = await self._critique(task, ctx, drafts)
            elif self.rounds:
                reason = f"No draft was approved in rounds={self.rounds}, and the last revision has not been reviewed."
                await end_unaccepted(ctx, text, f"{reason} The last critique: {drafts[-2].critique}")
            if draft.approved or not self.rounds:
                await end_if_incomplete(ctx, text, gaps)
                return text

    async def _write(self, task: Task, ctx: Context, earlier: Sequence[Draft]) -> tuple[str, list[Gap]]:
        if earlier:
            task = task.with_text(ctx.prompt("revise", task=task.text, earlier=with_critiques(earlier)))
        tools = await ctx.tools()
        writer = worker_or_default(ctx, self.writer, "writer", tools, self.output)
        result = await attempt(ctx, writer, task, "writer", tools)
        if result.status == "failed" or (result.status != "done" and not result.text):
            ctx.stop(result.status, result.reason)
        return result.text, gaps_in(result, "The draft")

    async def _critique(self, task: Task, ctx: Context, drafts: Sequence[Draft]) -> tuple[str, bool]:
        prompt = ctx.prompt("critique", task=task.text, earlier=with_critiques(drafts[:-1]), draft=drafts[-1].text)
        if self.critic is None:
            text = (await ctx.ask(prompt, role="critic", schema=CRITIQUE, quiet=True)).text
        else:
            critic = as_agent(self.critic)
            text = (await ctx.run(critic, task.with_text(prompt), role="critic", tools=(), quiet=True)).text
        with reading_as_recorded(ctx):
            return read_critique(text)


def with_critiques(drafts: Sequence[Draft]) -> str:
    return "".join(f"Draft {n}:\n{draft.text}\nCritique: {draft.critique}\n\n" for n, draft in enumerate(drafts, 1))
